"""A benchmark, for a real GPU: how fast a job is after `gpuctl stop`, against before the attach.

A virtual machine's speed drifts by more than the 1% in question. So an untouched twin of the job
takes turns with it on the same CPUs, and each figure is the job's time over the twin's.
"""

import os
import signal
import statistics

import pytest
from jobs import FRAMEWORKS, ask, finish_job, launch, wait_for_release

TURNS = int(os.environ.get("GPUD_TURNS", "300"))


def time_alone(job):
    job.send_signal(signal.SIGCONT)
    time_us = ask(job, "speed")
    job.send_signal(signal.SIGSTOP)
    return time_us


def compare(job, twin, turns=TURNS):
    job.send_signal(signal.SIGSTOP)
    pairs = [(time_alone(job), time_alone(twin)) for _ in range(turns)]
    job.send_signal(signal.SIGCONT)
    ratios = sorted(own / other for own, other in pairs)
    # The 95% confidence interval of a median reaches this many places to each side of it.
    reach = min(round(0.98 * turns**0.5), (turns - 1) // 2)
    error = (ratios[turns // 2 + reach] - ratios[turns // 2 - reach]) / 2
    return statistics.median(own for own, _ in pairs), statistics.median(ratios), error


@pytest.mark.parametrize("kind", ["launch", "step"])
def test_speed_after_stop(node, workload, torch, kind):
    node.start_daemon()
    command = [workload, "launches"] if kind == "launch" else ["python3", FRAMEWORKS, "eager"]
    cpu = max(os.sched_getaffinity(0))
    twin = launch(node, "taskset", "-c", cpu, *command)
    twin.send_signal(signal.SIGSTOP)
    job = launch(node, "taskset", "-c", cpu, *command)

    phases = {"before": compare(job, twin), "before, again": compare(job, twin)}
    node.ctl("start", job.pid)
    phases["traced"] = compare(job, twin, 9)
    node.ctl("stop", "-q", job.pid)
    wait_for_release(node, job.pid)
    phases["after"] = compare(job, twin)
    for name, (time_us, ratio, error) in phases.items():
        change = (ratio / phases["before"][1] - 1) * 100
        print(f"\n{kind}, {name}: {time_us:.3f} us, {change:+.2f} +- {error * 100:.2f}%", end="")

    twin.send_signal(signal.SIGCONT)
    finish_job(job)
    finish_job(twin)
