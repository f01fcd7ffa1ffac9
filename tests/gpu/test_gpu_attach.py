"""Attaching to real jobs that were started without gpud, and leaving them again."""

import os
import shutil
import time
from pathlib import Path

import pytest
from harness import BUILD, ROOT, children, wait_until
from jobs import FRAMEWORKS, ask, finish_job, launch, trace_graph_launches, wait_for_release

ROUNDS = int(os.environ.get("GPUD_ROUNDS", "50"))
USER = 61001
PROMPT_RELEASES = 32


def trace_two_seconds(node, job, pid, label, ranges=True, **options):
    assert node.process(pid)["reach"] == "attach"
    ask(job, "gap")
    time.sleep(0.5)
    usual_ms = ask(job, "gap")
    asked_ns = time.time_ns()
    session = node.ctl("start", pid, "--duration", "2s", **options).stdout.strip()
    gap_ms = ask(job, "gap")
    wait_until(lambda: node.listing("sessions")[-1]["state"] == "complete", "the session ends")

    [(kernels, in_ranges, first_ns)] = node.sql(
        "SELECT count(*), sum(range_name IS 'step'), min(start_ns) FROM kernels",
        *("--session", session),
        **options,
    )
    assert kernels > 100, node.diagnostics("--session", session)
    assert not ranges or in_ranges > 0.9 * kernels
    assert node.sql("SELECT * FROM losses", "--session", session) == []
    print(
        f"\n{label}: {kernels} kernels, {in_ranges} in ranges; the first "
        f"{(first_ns - asked_ns) / 1e6:.0f} ms after the command; a thread held under "
        f"{node.holds_ms()[-1]} ms; longest step {gap_ms:.1f} ms, usually {usual_ms:.1f} ms"
    )
    wait_for_release(node, pid)
    finish_job(job)


def test_c(node, workload):
    node.start_daemon()
    job = launch(node, workload, "launches")
    trace_two_seconds(node, job, job.pid, "C")


@pytest.mark.parametrize("mode", ["eager", "compile", "graphs", "nccl", "jax", "cupy", "triton"])
def test_frameworks(node, torch, mode):
    node.start_daemon()
    job = launch(node, "python3", FRAMEWORKS, mode)
    trace_two_seconds(node, job, job.pid, mode, ranges=mode not in ("jax", "cupy", "triton"))


def test_a_container_is_given_the_library_and_cupti(node, workload, any_cupti):
    node.start_daemon()
    (root := node.directory / "root").mkdir()
    shutil.copy(workload, root / "job")
    job = launch(node, ROOT / "tests/workloads/contain.sh", root, "/job", "launches")
    [pid] = children(job.pid)
    trace_two_seconds(node, job, pid, "C in a container")
    assert "from the daemon's" in node.diagnostics()
    assert node.sql("SELECT pid, inner_pid FROM processes") == [(pid, 1)]


def test_an_ordinary_user_through_the_system_daemon(node, workload):
    if os.geteuid() != 0:
        pytest.skip("acting as another user needs root")
    node.start_daemon()
    shutil.copytree(BUILD / "bin", node.directory / "bin")
    node.build = node.directory
    job = launch(node, shutil.copy(workload, node.directory), "launches", user=USER)
    trace_two_seconds(node, job, job.pid, "C, as a user", user=USER)


def memory_mib(node, pid):
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return round(resident / 2**20, 1), node.process(pid)["gpu_bytes"] / 2**20


def rounds(node, workload, options, after_each):
    """Returns host and GPU memory by the number of rounds done, for each fifth of them."""
    node.start_daemon()
    job = launch(node, workload, "replay", 4, "capture")
    memory = {0: memory_mib(node, job.pid)}
    releases = 0
    losses = []
    for number in range(1, ROUNDS + 1):
        assert trace_graph_launches(node, job, options=options, losses=losses) == 8
        releases += after_each(job)
        if number % (ROUNDS // 5) == 0:
            memory[number] = memory_mib(node, job.pid)
    finish_job(job)
    print(f"\n{ROUNDS} rounds, {releases} releases; host and GPU MiB by round:", memory)
    print("rounds that reported a loss:", losses)
    assert losses == []
    return memory


def test_rounds_on_four_threads_with_captures_leave_memory_flat(node, workload):
    """Until releases are rationed each one leaks, and from then on CUPTI keeps its buffers."""
    if ROUNDS * 4 // 5 <= PROMPT_RELEASES:
        pytest.skip("GPUD_ROUNDS is too few to get past the prompt releases")

    def release_unless_rationed(job):
        if "leaks" in (node.process(job.pid)["note"] or ""):
            return False
        wait_for_release(node, job.pid)
        return True

    memory = rounds(node, workload, [], release_unless_rationed)
    (host_early, gpu_early), *_, (host, gpu) = (memory[n] for n in memory if n > PROMPT_RELEASES)
    assert gpu <= gpu_early + 2 and host <= host_early + 2


def test_a_release_in_every_round_leaks_only_cuptis_stream(node, workload):
    def release(job):
        wait_for_release(node, job.pid)
        return True

    _, (_, gpu_early), *_, (_, gpu) = rounds(node, workload, ["--always-release"], release).values()
    assert gpu - gpu_early <= 2 + 0.7 * ROUNDS * 4 / 5


def test_torch_profiler_works_after_a_stop_and_is_then_named(node, torch):
    node.start_daemon()
    job = launch(node, "python3", FRAMEWORKS, "eager")
    node.ctl("start", job.pid)
    node.ctl("stop", job.pid)
    wait_for_release(node, job.pid)
    assert "holds CUPTI" not in node.ctl("doctor", job.pid).stdout
    assert ask(job, "profile") > 50

    assert "torch.profiler holds CUPTI" in node.ctl("doctor", job.pid, status=1).stdout
    node.ctl("start", job.pid)
    assert "torch.profiler" in node.ctl("stop", job.pid).stderr
    assert ask(job, "profile") > 50
    finish_job(job)


def test_jaxs_profiler_works_before_and_after(node, torch):
    node.start_daemon()
    job = launch(node, "python3", FRAMEWORKS, "jax")
    for _ in range(2):
        assert ask(job, "profile") > 0
        assert "holds CUPTI" not in node.ctl("doctor", job.pid).stdout
        node.ctl("start", job.pid)
        wait_until(lambda: node.value("SELECT count(*) FROM kernels"), "kernels show", 5)
        node.ctl("stop", job.pid)
        wait_for_release(node, job.pid)
    finish_job(job)


@pytest.mark.parametrize("mode", ["eager", "jax"])
def test_a_profiler_that_starts_in_mid_session_takes_nothing_in_silence(node, torch, mode):
    node.start_daemon()
    job = launch(node, "python3", FRAMEWORKS, mode)
    node.ctl("start", job.pid)
    theirs = ask(job, "profile")
    after_ns = time.time_ns()
    ask(job, "speed")
    summary = node.ctl("stop", "-q", job.pid).stderr
    later = node.value(f"SELECT count(*) FROM kernels WHERE start_ns > {after_ns}")
    print(
        f"\n{mode}: its profiler got {theirs:.0f} events, and gpud {later} kernels after", summary
    )
    assert later > 10 or node.sql("SELECT * FROM losses")
    wait_for_release(node, job.pid)
    ask(job, "speed")
    finish_job(job)


def test_nsys_is_named(node, workload, any_cupti):
    nsys = os.environ.get("NSYS") or shutil.which("nsys")
    if not nsys:
        pytest.skip("no nsys on the PATH, and NSYS is not set")
    node.start_daemon()
    job = launch(node, nsys, "profile", "-t", "cuda,nvtx", "-s", "none", workload, "launches")
    [pid] = [row["pid"] for row in node.listing("ps") if row["command"] == "cuda_workload"]
    assert "Nsight Systems holds CUPTI" in node.ctl("doctor", pid, status=1).stdout
    node.ctl("start", pid)
    assert "Nsight Systems" in node.ctl("stop", pid).stderr
    output, _ = job.communicate(timeout=60)
    assert b"all results were right" in output
