"""gpuctl explain on real kernels. One process at a time can have a GPU's counters."""

import csv
import json
import re
import statistics
import time

import pytest
from builds import programs
from harness import ROOT, wait_until
from jobs import FRAMEWORKS, ask, finish_job, keep, launch, wait_for_release

WORKLOADS = ROOT / "tests/workloads"
WITH_A_LINE = "uncoalesced bank_conflicts divergence barrier_imbalance fp64 atomics dram_bound"
PLANTED = [*WITH_A_LINE.split(), "low_occupancy"]
STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active.ratio")
WARPS = 4096 * 256 // 32


def line_of(file, comment):
    lines = (WORKLOADS / file).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(comment))


@pytest.fixture(scope="module")
def built(gpu):
    return programs("kernel_faults", "device_ranges", "no_device_ranges", "lifetimes")


def explain(node, *words):
    result = node.ctl("explain", "--format", "json", *words)
    return {kernel["kernel"]: kernel for kernel in json.loads(result.stdout)}, result.stderr


def shares_from_ncu(node, *command):
    section = ("--section", "WarpStateStats", "--clock-control", "none")
    lines = node.run("ncu", "--csv", "--page", "raw", *section, *command).stdout.splitlines()
    shares = {}
    for row in list(csv.DictReader(line for line in lines if line.startswith('"')))[1:]:
        stalls = {m[1]: float(row[key].replace(",", "")) for key in row if (m := STALL.match(key))}
        shares[row["Kernel Name"]] = {k: 100 * v / sum(stalls.values()) for k, v in stalls.items()}
    return shares


def distance(ours, theirs):
    return max(abs(ours.get(name, 0) - theirs.get(name, 0)) for name in ours | theirs)


def test_the_leading_advice_names_each_planted_fault(node, built):
    program = built / "kernel_faults"
    names = [*PLANTED, "healthy"]
    metric = ("--metrics", "dram__bytes_read,no__such_metric")
    kernels, said = explain(node, *metric, "-o", "explain-h100.db", "--", program, 20, *names)
    keep(node.directory / "explain-h100.db")
    sampled, _ = explain(node, "--", program, 20, *names)
    theirs = shares_from_ncu(node, program, 1, *names)
    print()
    for name in names:
        for how, kernel, key in (
            ("counters", kernels[name], "stalls"),
            ("samples", sampled[name], "sampled_stalls"),
        ):
            advice = [(each["fault"], each["line"]) for each in kernel["advice"][:2]]
            print(f"{name:18} {how:9} {distance(kernel[key], theirs[name]):5.1f} points, {advice}")
    assert node.run(program, 20, *names).stdout in said
    assert "no__such_metric is missing" in said
    assert kernels["dram_bound"]["metrics"]["dram__bytes_read.sum"] == pytest.approx(2**28, rel=0.1)
    for name in PLANTED:
        advice = kernels[name]["advice"][0]
        assert advice["fault"] == name
        if name in WITH_A_LINE:
            assert advice["line"] == line_of("kernel_faults.cu", f"// fault: {name}")
        assert distance(kernels[name]["stalls"], theirs[name]) < 5
    assert not {advice["fault"] for advice in kernels["healthy"]["advice"]} & set(PLANTED)


def test_counts_equal_those_worked_out_on_paper(node, built):
    program = built / "kernel_faults"
    kernels, said = explain(node, "--instructions", "--", program, 3, "counted")
    print("\n", node.ctl("explain").stdout)
    assert node.run(program, 3, "counted").stdout in said
    warps = 3 * WARPS

    def counts(comment, opcode):
        line = line_of("kernel_faults.cu", f"// counted: {comment}")
        columns = "sum(executed), sum(threads), sum(sectors), sum(ideal_sectors)"
        where = f"line = {line} AND opcode = '{opcode}'"
        return node.sql(f"SELECT {columns} FROM instruction_counts WHERE {where}")[0]

    assert counts("strided", "LDG") == (warps, 32 * warps, 32 * warps, 4 * warps)
    assert counts("loop", "FFMA") == (10 * warps, 320 * warps, 0, 0)
    assert counts("event", "PMTRIG") == (10 * warps, 320 * warps, 0, 0)
    assert counts("quarter", "STG") == (warps, 8 * warps, 4 * warps, warps)
    [event] = kernels["counted"]["events"]
    line = line_of("kernel_faults.cu", "// counted: event")
    assert (event["event"], event["count"], event["line"]) == (3, 10 * warps, line)


@pytest.mark.parametrize("shape", ["chain256", "loads2", "loads8", "busy256", "busy1024"])
def test_device_ranges_count_exactly_and_split_as_planted(node, built, shape):
    launches = 100
    command = (built / "device_ranges", shape, launches)
    without = float(node.run(built / "no_device_ranges", shape, launches).stdout)
    off = float(node.run(*command).stdout)
    traced = float(node.ctl("run", "--", *command).stdout)
    on = float(node.ctl("run", "--inspect", "ranges", "--", *command).stdout)
    rows = node.sql("SELECT name, entries, threads, cycles FROM device_ranges")
    ranges = {name: rest for name, *rest in rows}
    split = ranges["three"][2] / ranges["one"][2]
    print(
        f"\n{shape}: {without} ms; off {100 * (off / without - 1):+.1f}%, traced "
        f"{100 * (traced / without - 1):+.1f}%, on {100 * (on / without - 1):+.1f}%; "
        f"{ranges['one'][2] / ranges['one'][0]:.0f} cycles in "
        f"the shorter; split {split:.2f}"
    )
    warps = launches * WARPS
    assert ranges["three"][:2] == ranges["one"][:2] == [8 * warps, 8 * 32 * warps]
    assert ranges["quarter"][:2] == [warps, 8 * warps]
    # Where every cycle issues, new warps wait for the old ones, and do so in their first range.
    assert split == pytest.approx(3, rel=0.1) or shape.startswith("busy")
    assert node.sql("SELECT * FROM losses") == []
    assert node.value("SELECT count(*) FROM gpu_work WHERE launch_ns IS NULL") == 0


@pytest.mark.parametrize("how", [[], ["--counters"], ["--instructions"]])
def test_nothing_goes_with_a_module_or_a_context(node, built, how):
    _, said = explain(node, *how, "--", built / "lifetimes", WORKLOADS / "ranges.ptx")
    loop = line_of("lifetimes.cu", "// the loop")
    view, column = ("pc_samples", "samples")
    if how == ["--instructions"]:
        view, column = ("instruction_counts", "executed")
    print("\n", said, node.sql(f"SELECT kernel, line, sum({column}) FROM {view} GROUP BY 1, 2"))
    if how == ["--instructions"]:
        events = "SELECT sum(executed), sum(threads) FROM instruction_counts WHERE pmevents = 32"
        assert node.sql(events) == [(20 * 200, 20 * 4800)]
        sines = f"SELECT sum(executed) FROM {view} WHERE opcode = 'MUFU' AND line = {loop}"
        assert node.value(sines) == 8 * 132 * 20000
        return
    ranges = "SELECT name, kernel, sum(entries), sum(threads) FROM device_ranges GROUP BY 1, 2"
    assert node.sql(ranges) == [
        ("inner", "outer", 8 * 132, 8 * 132 * 32),
        ("spin", "spin", 20 * 200, 20 * 4800),
    ]
    hottest = f"SELECT line FROM {view} WHERE kernel = 'outer' GROUP BY 1 ORDER BY -sum(samples)"
    assert set(node.sql(hottest)[:2]) == {(loop - 1,), (loop,)}


def test_a_triton_kernel_in_an_unprepared_job_gets_its_python_lines(node, torch):
    node.start_daemon()
    job = launch(node, "python3", FRAMEWORKS, "softmax")

    def speed():
        return statistics.median(ask(job, "speed") for _ in range(9))

    speed()
    before = speed()
    start = time.monotonic()
    text = node.ctl("explain", job.pid, "--kernel", "softmax_rows").stdout
    took = time.monotonic() - start
    print(f"\n{text}\nin {took:.2f} s; the longest step took {ask(job, 'gap'):.0f} ms")
    load = line_of("triton_kernel.py", "# the load")
    assert f"triton_kernel.py:{load}: row = tl.load" in text
    assert node.sql("SELECT * FROM losses") == []
    wait_for_release(node, job.pid)

    quiet, sampled = [speed()], []
    for _ in range(3):
        node.ctl("start", "--inspect", "samples", job.pid)
        wait_until(lambda: node.value("SELECT count(*) FROM pc_samples"), "sampling runs")
        sampled.append(speed())
        node.ctl("stop", "-q", job.pid)
        wait_for_release(node, job.pid)
        quiet.append(speed())
    cost = 100 * (statistics.median(sampled) / statistics.median(quiet) - 1)
    print(f"a step: {before:.0f} us at first, {quiet} between, {sampled} sampled: {cost:+.2f}%")
    finish_job(job)


@pytest.mark.parametrize("mode", ["eager", "graphs", "nccl"])
def test_pytorch_goes_on_rightly_after_rounds_of_sampling(node, torch, mode):
    node.start_daemon()
    job = launch(node, "python3", FRAMEWORKS, mode)
    for _ in range(2):
        kernels, said = explain(node, job.pid, "--duration", "1s")
        with_samples = sum(bool(kernel["sites"]) for kernel in kernels.values())
        print(f"\n{mode}: {with_samples} of {len(kernels)} kernels have samples", said)
        assert with_samples > 1
        wait_for_release(node, job.pid)
    finish_job(job)


@pytest.mark.parametrize("words", [["replay", 4], ["replay", 4, "capture"], ["handshake"]])
def test_threads_captures_and_kernels_that_wait_come_to_no_harm(node, workload, words):
    node.start_daemon()
    job = launch(node, workload, *words)
    for _ in range(3):
        kernels, said = explain(node, job.pid, "--duration", "700ms")
        print("\n", words, {name: len(kernel["sites"]) for name, kernel in kernels.items()}, said)
        assert kernels
    finish_job(job)
