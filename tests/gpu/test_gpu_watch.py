"""Watch beside the profilers that jobs start themselves, and on a GPU that is never idle."""

import pytest
from harness import wait_until
from jobs import FRAMEWORKS, ask, finish_job, launch


@pytest.mark.parametrize("setting", [("--window", "15s", "--budget", "100%"), ("--record", "5s")])
def test_torch_profiler_is_given_way_to(node, torch, setting):
    node.start_daemon()
    job = launch(node, "python3", FRAMEWORKS, "eager", node.directory)
    node.ctl("watch", "add", "r", "--attach", "--command", node.directory, *setting)
    wait_until(lambda: node.process(job.pid)["cupti"] == "on", "it is being traced", 45)
    session = node.listing("sessions", "--all")[-1]["id"]
    events = [ask(job, "profile") for _ in range(2)]
    print(node.ctl("sessions", "--all").stdout, node.diagnostics("--session", session))
    wait_until(lambda: "gave way" in node.diagnostics("--session", session), "it says so", 10)
    print(f"\ntorch.profiler has {events} GPU events")
    assert events[0] == events[1] > 50
    node.ctl("watch", "rm", "r")
    assert ask(job, "profile") == events[0]
    finish_job(job)


@pytest.mark.parametrize("kernels", [400, 5000])
def test_a_gpu_that_is_always_busy_is_estimated_so(node, workload, kernels):
    """With 5,000 the launch queue is full, so work runs a second after its launch."""
    node.start_daemon()
    job = launch(node, workload, "busy", kernels)
    node.ctl("watch", "add", "--attach", "--command", workload, "--budget", "15%")
    wait_until(lambda: len(node.listing("report", "windows")) >= 4, "there are windows", 60)
    print(node.ctl("report", "windows", "jobs").stdout)
    assert 85 <= node.listing("report", "jobs")[0]["kernels_%"] <= 100
    finish_job(job)
