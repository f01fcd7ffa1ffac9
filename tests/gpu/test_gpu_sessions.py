"""Starting and stopping on real CUDA programs, which must come to no harm."""

import os
import time

import pytest
from harness import ROOT, children, read_line, wait_until
from jobs import check_graph_launches, finish_job, trace_graph_launches, wait_for_release

ROUNDS = int(os.environ.get("GPUD_ROUNDS", "50"))
GRAPH_KERNELS = 8


def start_job(node, *command):
    node.start_daemon()
    job = node.spawn(node.gpuctl, "run", "--idle", "--", *command)
    assert read_line(job) == "ready"
    return job


def test_rounds_of_start_query_and_stop_leave_a_graph_job_right(node, workload):
    job = start_job(node, workload, "replay", 1)
    delays = []
    for _ in range(ROUNDS):
        node.ctl("start", "--always-release", job.pid)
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
        wait_for_release(node, job.pid)
    finish_job(job)
    delays.sort()
    print(
        f"{ROUNDS} rounds; live after {delays[len(delays) // 2]:.3f} s, at most {delays[-1]:.3f} s"
    )


def test_a_start_right_after_a_stop_reuses_cupti(node, workload):
    job = start_job(node, workload, "replay", 1)
    for _ in range(ROUNDS):
        assert trace_graph_launches(node, job) == GRAPH_KERNELS
    wait_for_release(node, job.pid)
    finish_job(job)


@pytest.mark.parametrize("capture", [[], ["capture"]])
def test_four_threads_survive_releases(node, workload, capture):
    job = start_job(node, workload, "replay", 4, *capture)
    for _ in range(ROUNDS // 2):
        assert trace_graph_launches(node, job) == GRAPH_KERNELS
        wait_for_release(node, job.pid)
    finish_job(job)


def test_pytorch_graph_replay_survives_releases(node, torch):
    job = start_job(node, "python3", ROOT / "tests/workloads/replay_torch.py")
    for _ in range(ROUNDS):
        assert trace_graph_launches(node, job, "graph_id AND range_name = 'replay'") > 20
        wait_for_release(node, job.pid)
    finish_job(job)


def test_release_waits_while_a_kernel_waits_for_the_host(node, workload):
    job = start_job(node, workload, "handshake")
    node.ctl("start", job.pid)
    wait_until(lambda: node.value("SELECT count(*) FROM kernels"), "kernels show")
    node.ctl("stop", job.pid)
    wait_until(lambda: "still running" in (node.process(job.pid)["note"] or ""), "it is put off")
    job.stdin.write(b"\n")
    wait_for_release(node, job.pid)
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
    wait_until(lambda: node.is_connected(job.pid), "the job finds the new daemon")
    wait_for_release(node, job.pid)
    finish_job(job)


@pytest.mark.parametrize("in_pytorch", [False, True])
def test_whole_graphs_are_timed_in_this_session_and_in_later_ones(
    node, workload, request, in_pytorch
):
    if in_pytorch:
        request.getfixturevalue("torch")
    node.start_daemon()
    script = ROOT / "tests/workloads/replay_torch.py"
    command = ["python3", script] if in_pytorch else [workload, "replay", 4, "capture"]
    job = node.spawn(node.gpuctl, "run", "-q", "--graphs", "whole", "--", *command)
    assert read_line(job) == "ready"
    [pid] = children(job.pid)
    if "needs the CUPTI of CUDA 13" in wait_until(node.diagnostics, "CUPTI has started"):
        wait_until(lambda: node.value("SELECT count(*) > 100 FROM kernels"), "kernels show")
        node.ctl("stop", "-q", pid)
        check_graph_launches(node)
        return finish_job(job)
    wait_until(lambda: node.value("SELECT count(*) > 100 FROM graphs"), "graphs show")
    node.ctl("stop", "-q", pid)
    launches = "SELECT count(*) FROM api_calls WHERE name = 'cuGraphLaunch'"
    timed = "SELECT count(*) FROM graphs WHERE range_name = 'replay' AND start_ns >= launch_ns"
    assert node.value(timed) == node.value(launches)
    assert node.value("SELECT count(*) FROM kernels WHERE graph_id") == 0
    assert node.sql("SELECT * FROM losses") == []

    assert node.process(pid)["cupti"] == "held"
    node.ctl("start", pid)
    wait_until(lambda: node.value("SELECT count(*) > 100 FROM graphs"), "graphs show again", 5)
    assert "timed whole" in node.ctl("stop", "-q", pid).stderr
    finish_job(job)
