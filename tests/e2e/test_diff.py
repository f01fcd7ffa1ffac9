"""gpuctl diff tells a change from noise."""

import random

import pytest
from puppet import trace
from sketch import Sketch, recorded


def job(node, seed, steps=60, attend=1000, load=0, stall=None, extra=None, jitter=0.03):
    sketch, draw = Sketch(), random.Random(seed)
    for step in range(steps):
        with sketch.range("load"):
            sketch.wait(load + (stall(step) if stall else 0))
        with sketch.range("model"):
            sketch.kernel("multiply", 8000 * draw.gauss(1, jitter))
            sketch.kernel("attend", attend * draw.gauss(1, jitter))
            if extra:
                sketch.kernel(extra, 2000)
        sketch.sync()
    return sketch.save(node, f"{seed}.db")


def changes(node, *paths):
    rows = node.listing("diff", *paths)
    return {
        (row["subject"], row["name"]): row["verdict"] for row in rows if row["verdict"] != "same"
    }


def gate(node, *paths, limit="5%"):
    return node.ctl("diff", *paths, "--fail-above", limit, status=None).returncode


def test_two_runs_on_an_h100_are_the_same_and_a_cure_is_not(node):
    first, again, mended = (recorded(node, f"starved{end}") for end in ("", "-again", "-mended"))
    assert gate(node, first, again) == gate(node, first, mended) == 0
    assert {subject for subject, _ in changes(node, first, again)} <= {"range host"}
    assert changes(node, mended, first)["range host", "prepare"] == "slower"
    result = node.ctl("diff", mended, first, "--fail-above", "5%", status=1)
    assert "step time by 68" in result.stderr


def test_noise_is_no_change(node):
    before = job(node, 0, jitter=0.15)
    for seed in range(1, 9):
        assert gate(node, before, job(node, seed, jitter=0.15), limit="0%") == 0


def test_a_slower_kernel_is_named_though_the_runs_differ_in_length(node):
    before, after = job(node, 1, jitter=0.002), job(node, 2, steps=200, attend=1120, jitter=0.002)
    assert changes(node, before, after) == {("work", "attend"): "slower"}
    assert changes(node, after, before) == {("work", "attend"): "faster"}
    assert [gate(node, before, after, limit=limit) for limit in ("5%", "15%")] == [1, 0]
    assert gate(node, after, before) == 0


def test_one_stall_is_no_regression_and_a_recurring_one_is(node):
    before = job(node, 1, steps=150)
    once = job(node, 2, steps=150, stall=lambda step: 1e6 * (step == 70))
    assert gate(node, before, once) == 0 and changes(node, before, once)["step", None] == "unclear"
    assert (
        gate(node, before, job(node, 3, steps=150, stall=lambda step: 9e3 * (step % 5 == 3))) == 1
    )


def test_new_work_is_shown_and_counts_in_the_step(node):
    before, after = job(node, 1), job(node, 2, extra="dropout")
    assert changes(node, before, after)["work", "dropout"] == "new"
    assert changes(node, after, before)["work", "dropout"] == "gone"
    result = node.ctl("diff", before, after, "--fail-above", "5%", status=1)
    assert "different work" in result.stderr


def drawn(node, name, steps, body):
    sketch = Sketch()
    for step in range(steps):
        with sketch.range("step"):
            body(sketch, step)
            sketch.sync()
    return sketch.save(node, name)


def test_work_in_a_new_kind_of_step_fails_the_gate(node):
    def body(sketch, step, logs=False):
        sketch.kernel("train", 1000)
        if logs and step % 10 == 9:
            sketch.kernel("histogram", 5000)

    before = drawn(node, "a.db", 150, body)
    after = drawn(node, "b.db", 150, lambda *place: body(*place, logs=True))
    rows = node.listing("diff", before, after, "--step", "step")
    verdicts = {(row["kind"], row["subject"], row["name"]): row["verdict"] for row in rows}
    assert (verdicts[1, "step", None], verdicts["all", "step", None]) == ("same", "slower")
    assert verdicts["all", "work", "histogram"] == "new"
    assert gate(node, before, after) == 1


def test_a_kind_is_paired_with_its_like_however_rare_that_is(node):
    def serving(favourite):
        def body(sketch, step):
            size = 1 + (step // 2 % 12 if step % 2 else favourite)
            sketch.kernel("decode", 1000 + 50 * size, blocks=200 * size)

        return drawn(node, f"{favourite}.db", 240, body)

    rows = node.listing("diff", serving(0), serving(11))
    assert {row["verdict"] for row in rows if row["kind"] != "all"} == {"same"}


def test_steps_that_are_cut_at_different_places_pass_no_gate(node):
    def body(sketch, waits):
        for _ in range(8):
            sketch.kernel("layer", 1000)
            if waits:
                sketch.sync()
                sketch.wait(200)

    before = drawn(node, "a.db", 20, lambda sketch, _: body(sketch, False))
    after = drawn(node, "b.db", 20, lambda sketch, _: body(sketch, True))
    for words, status in (([], 0), (["--fail-above", "5%"], 1)):
        result = node.ctl("diff", before, after, *words, status=status)
        assert "cut at different places" in result.stderr
    result = node.ctl("diff", before, after, "--step", "step", "--fail-above", "5%", status=1)
    assert "step time by 2" in result.stderr


def test_longer_waits_for_work_are_shown_and_fail_nothing(node):
    draw = random.Random(1)

    before = drawn(node, "a.db", 60, lambda sketch, _: sketch.kernel("k", 1000))
    sketch = Sketch()
    for _ in range(60):
        with sketch.range("wait"):
            sketch.wait(300 + draw.expovariate(1 / 5000))
        sketch.kernel("k", 1000)
        sketch.sync()
    after = sketch.save(node)
    assert changes(node, before, after)["waited", None] == "new"
    assert "waits longer for work" in node.ctl("diff", before, after, "--fail-above", "5%").stderr


def test_without_steps_it_says_that_noise_is_unknown(node):
    before, after = job(node, 1, steps=1), job(node, 2, steps=1, attend=3000)
    assert changes(node, before, after)["work", "attend"] == "slower?"
    result = node.ctl("diff", before, after, "--fail-above", "5%", status=1)
    assert "noise is not known" in result.stderr and "elapsed time by" in result.stderr


def test_sessions_go_by_number_and_an_empty_one_passes_no_gate(node):
    trace(node, "init;repeat 5 kernel 100 k;sync")
    trace(node, "mark alone")
    assert changes(node, 1, 1) == {}
    assert "session 2 has no GPU work" in node.ctl("diff", 1, 2, status=1).stderr


@pytest.mark.parametrize("words", [[1], [1, 2, "--fail-above", "5"], [1, 2, "--fail-above", "-5%"]])
def test_wrong_usage(node, words):
    assert "see gpuctl diff --help" in node.ctl("diff", *words, status=2).stderr
