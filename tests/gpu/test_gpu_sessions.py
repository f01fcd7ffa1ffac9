"""Starting and stopping on real CUDA programs, which must come to no harm."""

import os
import time

import pytest
from harness import ROOT, read_line, wait_until

ROUNDS = int(os.environ.get("GPUD_ROUNDS", "50"))
GRAPH_KERNELS = 8


def start_job(node, *command):
    node.start_daemon()
    job = node.spawn(node.gpuctl, "run", "--idle", "--", *command)
    assert read_line(job) == "ready"
    return job


def finish_job(job):
    output, errors = job.communicate(timeout=60)
    assert (job.returncode, output.strip()) == (0, b"all results were right"), errors


def wait_for_release(node, job):
    def released():
        assert job.poll() is None, job.stderr.read()
        return node.process(job.pid)["cupti"] == "off"

    wait_until(released, "CUPTI is released", patience=20)


def check_graph_launches(node):
    """Each recorded launch has all its kernels. Returns how many that is."""
    per_launch = """
        SELECT DISTINCT coalesce(k.count, 0) FROM api_calls c
        LEFT JOIN (SELECT correlation_id, count(*) AS count FROM kernels GROUP BY 1) k
            USING (correlation_id)
        WHERE c.name = 'cuGraphLaunch'"""
    [(kernels,)] = node.sql(per_launch)
    assert node.value("SELECT count(*) FROM kernels WHERE NOT start_ns >= launch_ns") == 0
    # Only a call that was under way as the session began, one a thread, can be unknown.
    unknown = "SELECT count(DISTINCT correlation_id) FROM kernels WHERE launch_ns IS NULL"
    first_launch = "SELECT min(start_ns) FROM api_calls"
    assert node.value(unknown) <= 4
    assert node.value(f"{unknown} AND start_ns > ({first_launch}) + 50e6") == 0
    assert node.sql("SELECT * FROM losses") == []
    return kernels


def trace_graph_launches(node, job, awaited="1"):
    """One session, which lasts until a kernel that matches `awaited` shows."""
    node.ctl("start", job.pid)
    wait_until(lambda: node.value(f"SELECT count(*) FROM kernels WHERE {awaited}"), "kernels show")
    node.ctl("stop", "-q", job.pid)
    return check_graph_launches(node)


def test_rounds_of_start_query_and_stop_leave_a_graph_job_right(node, workload):
    job = start_job(node, workload, "replay", 1)
    delays = []
    for _ in range(ROUNDS):
        node.ctl("start", job.pid)
        # Timed from before the kernel's launch, so this overstates the delay.
        asked = time.monotonic()
        job.stdin.write(b"\n")
        assert read_line(job) == "marked"
        marker = "SELECT count(*) FROM kernels WHERE short_name = 'marker'"
        wait_until(lambda marker=marker: node.value(marker), "the kernel shows")
        delays.append(time.monotonic() - asked)
        assert node.value("SELECT state FROM session") == "recording"
        node.ctl("stop", job.pid)
        assert check_graph_launches(node) == GRAPH_KERNELS
        wait_for_release(node, job)
    finish_job(job)
    delays.sort()
    print(
        f"{ROUNDS} rounds; live after {delays[len(delays) // 2]:.3f} s, at most {delays[-1]:.3f} s"
    )


def test_a_start_right_after_a_stop_reuses_cupti(node, workload):
    job = start_job(node, workload, "replay", 1)
    for _ in range(ROUNDS):
        assert trace_graph_launches(node, job) == GRAPH_KERNELS
    wait_for_release(node, job)
    finish_job(job)


@pytest.mark.parametrize("capture", [[], ["capture"]])
def test_four_threads_survive_releases(node, workload, capture):
    job = start_job(node, workload, "replay", 4, *capture)
    for _ in range(ROUNDS // 2):
        assert trace_graph_launches(node, job) == GRAPH_KERNELS
        wait_for_release(node, job)
    finish_job(job)


def test_pytorch_graph_replay_survives_releases(node, torch):
    job = start_job(node, "python3", ROOT / "tests/workloads/replay_torch.py")
    for _ in range(ROUNDS):
        assert trace_graph_launches(node, job, "graph_id AND range_name = 'replay'") > 20
        wait_for_release(node, job)
    finish_job(job)


def test_release_waits_while_a_kernel_waits_for_the_host(node, workload):
    job = start_job(node, workload, "handshake")
    node.ctl("start", job.pid)
    wait_until(lambda: node.value("SELECT count(*) FROM kernels"), "kernels show")
    node.ctl("stop", job.pid)
    wait_until(lambda: "still running" in (node.process(job.pid)["note"] or ""), "it is put off")
    job.stdin.write(b"\n")
    wait_for_release(node, job)
    finish_job(job)


def test_the_job_outlives_a_killed_daemon(node, workload):
    job = start_job(node, workload, "replay", 1)
    node.ctl("start", job.pid)
    count = "SELECT count(*) FROM kernels"
    stored = wait_until(lambda: (n := node.value(count)) > 5000 and n, "kernels are stored")
    node.kill_daemon()

    job.stdin.write(b"\n")
    assert read_line(job) == "marked"
    node.start_daemon()
    assert node.value("SELECT state FROM session") == "interrupted"
    assert node.value("PRAGMA integrity_check") == "ok"
    assert node.value(count) >= stored
    print(f"{stored} kernels seen before the kill, {node.value(count)} in the interrupted store")
    wait_until(lambda: node.process(job.pid), "the job finds the new daemon")
    wait_for_release(node, job)
    finish_job(job)
