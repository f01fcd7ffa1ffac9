"""Advice names the fault that was planted, and is silent on a healthy job."""

import random
from contextlib import nullcontext

import pytest
from faults import FAULTS
from sketch import GPT2, Sketch, recorded


def rules(node, path, *words):
    return [row["rule"] for row in node.listing("report", "--file", path, *words)]


@pytest.mark.parametrize(("job", "rule"), FAULTS.items())
def test_a_fault_from_an_h100_is_named_and_its_cure_gets_no_advice(node, job, rule):
    assert rules(node, recorded(node, job)) == [rule]
    mended = recorded(node, f"{job}-mended")
    assert rules(node, mended) == []
    assert "None: after warm-up the GPU was busy" in node.ctl("report", mended).stdout


def test_findings_are_ranked_and_have_evidence(node):
    first, second = node.listing("report", GPT2)
    assert (first["rule"], second["rule"]) == ("launch_bound", "starved")
    assert first["at_stake_ns"] > second["at_stake_ns"]
    assert "in range 'forward'" in first["evidence"] and "CUDA graph" in first["try"]
    assert "in range 'optimizer'. Its thread was computing" in second["evidence"]


def maybe(sketch, name):
    return sketch.range(name) if name else nullcontext()


def pausing(node, pauses, name=None, within=None, running=False, throttled=False, prefill=False):
    sketch = Sketch()
    for pause in pauses:
        start = sketch.now
        with maybe(sketch, within), maybe(sketch, name):
            sketch.wait(pause)
        if prefill:
            sketch.kernel("prefill", 2000)
        for _ in range(5 if prefill else 1):
            sketch.graph("model", 1000)
            sketch.sync()
        held = pause * throttled
        sketch.sample(start, sketch.now - start - (0 if running else pause), held, held)
    return sketch.save(node)


REGULAR = [8000] * 30
RANDOM = [300 + draw.expovariate(1 / 8000) for draw in [random.Random(1)] for _ in range(30)]


@pytest.mark.parametrize(
    ("pauses", "how", "expected"),
    [
        (RANDOM, {}, []),
        (REGULAR, {"prefill": True}, []),
        (RANDOM, {"prefill": True, "running": True}, []),
        (REGULAR, {"name": "wait_for_request"}, []),
        (RANDOM, {"name": "recv_payload"}, []),
        (REGULAR, {}, ["starved"]),
        (RANDOM, {"name": "saveCheckpoint"}, ["starved"]),
        (RANDOM, {"name": "wait", "within": "train"}, ["starved"]),
        (RANDOM, {"running": True}, ["starved"]),
        (RANDOM, {"name": "wait_for_data"}, ["starved"]),
        (RANDOM, {"throttled": True}, ["throttled"]),
    ],
)
def test_waiting_for_requests_is_healthy_and_waiting_for_input_is_not(node, pauses, how, expected):
    assert rules(node, pausing(node, pauses, **how)) == expected


def test_a_slow_start_is_no_finding_and_a_long_stall_is(node):
    assert rules(node, pausing(node, [0, 2e6, *[0] * 30], running=True), "--since", "0.5s") == []
    assert rules(node, pausing(node, [2e6, *[0] * 30], running=True)) == []
    assert rules(node, pausing(node, [*[0] * 30, 2e6, 0, 0], running=True)) == ["long_gaps"]


def test_work_that_is_launched_and_does_not_start_is_low_use(node):
    sketch = Sketch()
    for _ in range(30):
        sketch.kernel("k", 1000, delay=3000)
        sketch.sync()
    assert rules(node, sketch.save(node)) == ["low_use"]


def test_one_faulty_gpu_is_named(node):
    sketch = Sketch()
    for _ in range(30):
        sketch.kernel("wide", 1000)
        sketch.kernel("narrow", 1000, blocks=2, gpu=1)
        sketch.sync()
    [finding] = node.listing("report", sketch.save(node))
    assert (finding["rule"], finding["gpus"]) == ("small_grids", "1")
    assert "mostly narrow" in finding["evidence"]


def test_of_several_faulty_gpus_the_worst_is_named(node):
    sketch = Sketch()
    for _ in range(30):
        sketch.kernel("narrow", 500, blocks=2)
        sketch.kernel("narrow", 1000, blocks=2, gpu=1)
        sketch.sync()
    words = node.ctl("report", sketch.save(node)).stdout.split()
    assert "on GPU 1, the worst of GPUs 0, 1" in " ".join(words)


def test_a_thread_that_runs_is_not_throttled_whatever_its_cgroup_is(node):
    sketch = Sketch()
    for _ in range(30):
        start = sketch.now
        sketch.wait(8000)
        sketch.kernel("k", 1000)
        sketch.sync()
        sketch.sample(start, running=sketch.now - start, throttled=8000)
    assert rules(node, sketch.save(node)) == ["starved"]


def test_a_small_grid_beside_other_work_is_no_fault(node):
    sketch = Sketch()
    for _ in range(30):
        sketch.kernel("narrow", 1000, blocks=2, stream=8)
        sketch.kernel("wide", 1000)
        sketch.sync()
    assert rules(node, sketch.save(node)) == []


def test_lost_kernels_are_not_taken_for_idle_time(node):
    sketch = Sketch()
    for _ in range(30):
        sketch.wait(8000)
        sketch.kernel("k", 1000)
        sketch.sync()
    sketch.lose(0, sketch.now)
    result = node.ctl("report", sketch.save(node))
    assert "could not be judged" in result.stdout and "has losses (pool_full)" in result.stderr
