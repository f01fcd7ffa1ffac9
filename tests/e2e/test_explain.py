"""gpuctl explain on running programs. The stand-ins kill one sampled at the wrong moment."""

import json
import signal

import pytest
from harness import PATIENCE_S, ROOT, query_file, wait_until
from puppet import MAKE_GRAPH, Puppet, count, program, trace
from sketch import recorded

MODULE = f"module {ROOT}/tests/data/cubins/ranges.cubin"
START = f"init;{MODULE}"
SOURCE = "tests/data/cubins/ranges.cu"
LOAD, BARRIER, EVENT = 14, 17, 18
WARPS = 16  # of a launch
RANGES = (
    "SELECT name, kernel, sum(entries), sum(threads), sum(cycles) FROM device_ranges GROUP BY 1"
)
LOSSES = "SELECT kind, reason, sum(count) FROM losses GROUP BY 1, 2"


def ranges_of(launches):
    warps = launches * WARPS
    return [
        ("load", "reverse", warps, 32 * warps, 3000 * warps),
        ("store", "reverse", warps, 24 * warps, 1000 * warps),
    ]


def explain(node, *words, **options):
    rows = json.loads(node.ctl("explain", "--format", "json", *words, **options).stdout)
    return {row["kernel"]: row for row in rows}


def run(node, *scripts, how=(), **options):
    return explain(node, *how, "--", program(node), *scripts, **options)


def samples(node):
    return node.value("SELECT total(samples) FROM pc_samples WHERE kernel = 'reverse'")


def start_sampling(node, puppet):
    node.ctl("start", "--inspect", "samples", puppet.pid)
    wait_until(lambda: puppet.do("kernel reverse;sync;ranges_on"), "the ranges are on")


def test_samples_go_to_the_lines_that_are_waited_for(node):
    script = "push step;repeat 5 kernel 100 reverse;kernel tally"
    result = node.ctl("explain", "-o", "t.db", "--", program(node), START, script, "print hi")
    assert result.stdout.startswith("hi\nreverse\n") and "Losses" not in result.stderr
    columns = "opcode, file, line, stall, samples, idle_samples"
    assert query_file(node.directory / "t.db", f"SELECT {columns} FROM pc_samples ORDER BY 5") == [
        (None, None, None, None, 10, None),
        ("LDS", SOURCE, 19, "selected", 50, 0),
        ("PMTRIG", SOURCE, EVENT, "barrier", 100, 75),
        ("FMUL", SOURCE, 15, "long_scoreboard", 350, 325),
    ]
    assert node.sql(RANGES) == ranges_of(5)
    assert node.sql("SELECT kind, range_name, count(*) FROM gpu_work GROUP BY 1") == [
        ("kernel", "step", 10)
    ]

    # The cubin names its source by a relative path.
    (node.directory / "tests").symlink_to(ROOT / "tests")
    kernels = explain(node, "t.db")
    sites = {site["line"]: site for site in kernels["reverse"]["sites"]}
    assert sites[LOAD]["samples"] == {"long_scoreboard": 350}
    assert sites[BARRIER]["samples"] == {"barrier": 100}
    assert sites[BARRIER]["source"] == "__syncthreads();"
    assert [each["name"] for each in kernels["reverse"]["device_ranges"]] == ["load", "store"]
    assert (kernels["tally"]["launches"], kernels["tally"]["device_ranges"]) == (5, [])
    assert list(explain(node, "--kernel", "^ta")) == ["tally"]


def test_a_busy_process_is_sampled_and_left_as_it_was(node, daemon):
    work = "background kernel 300 reverse;sync"
    puppet = Puppet(node, START, run=None)
    for _ in range(3):
        puppet.do(work)
    kernels = explain(node, puppet.pid, "--duration", "500ms")
    assert kernels["reverse"]["sampled_stalls"]["long_scoreboard"] == 70
    assert kernels["reverse"]["device_ranges"] and node.sql(LOSSES) == []
    assert puppet.do("ranges_on") == 0
    wait_until(lambda: node.process(puppet.pid)["cupti"] == "off", "CUPTI is released")
    puppet.finish()


def test_ctrl_c_ends_the_look_early(node, daemon):
    puppet = Puppet(node, f"{START};background kernel 300 reverse;sync")
    command = node.spawn(node.gpuctl, "explain", puppet.pid, "--duration", "1h")
    wait_until(lambda: node.sessions("user", "recording") and samples(node), "samples have come")
    command.send_signal(signal.SIGINT)
    assert b"long_scoreboard" in command.communicate()[0] and command.returncode == 0
    puppet.finish()


def test_nothing_starts_or_stops_during_a_capture(node, daemon):
    puppet = Puppet(node, f"{START};begin_capture")
    node.ctl("start", "--inspect", "samples", puppet.pid)
    assert puppet.do("sleep 120;kernel reverse;kernel reverse;ranges_on") == 0
    assert puppet.do("end_capture;graph;sync;ranges_on") == 1
    puppet.do("begin_capture;kernel reverse")
    assert "a stream capture was in progress" in node.ctl("stop", puppet.pid).stderr
    assert samples(node) == 200
    assert node.sql(LOSSES) == [
        ("device_range", "unfinished", None),
        ("pc_sample", "unfinished", None),
    ]
    assert "comes to rest" in node.process(puppet.pid)["note"]

    # The next session has none of what ran in between.
    puppet.do("end_capture;graph;sync")
    wait_until(lambda: not puppet.do("ranges_on"), "the ranges are off")
    start_sampling(node, puppet)
    node.ctl("stop", puppet.pid)
    assert node.sql(RANGES) == ranges_of(1) and node.sql(LOSSES) == []
    puppet.work_until_released()
    puppet.finish()


@pytest.mark.long
@pytest.mark.parametrize("how", [[], ["--instructions"]])
def test_work_that_does_not_end_holds_launches_once_and_the_miss_is_told(node, how):
    scripts = (START, "wait_value 600000", "threads 4 repeat 3 kernel reverse", "_exit 0")
    node.ctl("explain", *how, "--", program(node), *scripts, status=None)
    assert ("instruction_count" if how else "pc_sample", "joined_late", None) in node.sql(LOSSES)
    assert count(node, "api_calls", "name = 'cuLaunchKernel'") == 12
    assert count(node, "pc_samples") == count(node, "instruction_counts") == 0


def test_launches_beside_another_threads_capture_are_told_as_missed(node):
    scripts = (START, "threads 1 device 1;begin_capture", "kernel reverse;sync")
    notes = " ".join(run(node, *scripts)["reverse"]["notes"])
    assert "pc_sample (joined_late)" in notes and "device_range (joined_late)" in notes
    assert "a stream capture was in progress" in notes


def test_a_graph_that_loses_its_ranges_to_an_unload_says_so(node):
    run(node, START, "begin_capture;kernel reverse;end_capture;graph;unload;graph;sync")
    assert node.sql(RANGES) == ranges_of(1)
    assert node.sql(LOSSES) == [("device_range", "joined_late", None)]


def test_cupti_may_end_itself_in_a_replay(node):
    scripts = (START, "kernel reverse;kernel fatal", "threads 2 kernel reverse;sync", "print done")
    result = node.ctl("explain", "--counters", "--", program(node), *scripts, status=None)
    assert result.stdout.startswith("done") and "CUPTI has ended itself" in result.stderr


def test_a_look_ends_with_its_process(node, daemon):
    puppet = Puppet(node, START)
    command = node.spawn(node.gpuctl, "explain", puppet.pid, "--duration", "1h")
    wait_until(lambda: puppet.do("kernel reverse;sync;ranges_on"), "the ranges are on")
    puppet.tell("exit 0")
    assert b"long_scoreboard" in command.communicate(timeout=PATIENCE_S)[0]


@pytest.mark.parametrize("loss", ["unload", "reset"])
@pytest.mark.parametrize("how", [[], ["--instructions"]])
def test_what_was_measured_outlives_its_module_and_context(node, loss, how):
    turn = f"{MODULE};kernel 2000 reverse;kernel 2000 reverse;{loss}"
    [kernel] = run(node, "init", f"repeat 3 {turn}", how=how).values()
    assert kernel["launches"] == 6
    if how:
        assert kernel["events"][0]["count"] == 6 * WARPS
    else:
        assert node.sql(RANGES) == ranges_of(6) and samples(node) == 600


def test_counts_are_exact_and_gpus_do_not_mix(node):
    scripts = (START, "kernel reverse;device 3", "repeat 2 kernel reverse")
    rows = json.loads(
        node.ctl("explain", "--format=json", "--instructions", "--", program(node), *scripts).stdout
    )
    assert [(row["place"][-5:], row["launches"], row["events"][0]["count"]) for row in rows] == [
        ("GPU 3", 2, 2 * WARPS),
        ("GPU 0", 1, WARPS),
    ]
    columns = "opcode, line, pmevents, executed, threads, sectors, ideal_sectors"
    assert node.sql(f"SELECT {columns} FROM instruction_counts", "--device", 0) == [
        ("LDG", LOAD, None, WARPS, 32 * WARPS, 32 * WARPS, 4 * WARPS),
        ("PMTRIG", EVENT, 1 << 3, WARPS, 32 * WARPS, 0, 0),
    ]
    assert node.sql(LOSSES) == [("device_record", "untimed", None)]
    assert explain(node, "--device", 0)["reverse"]["launches"] == 1


def test_counters_replay_one_launch_of_each_chosen_kernel(node):
    how = ("--kernel", r"^(reverse|add\(int|nccl)", "--metrics", "nonsense, a__b,c__d.max")
    kernels = "kernel reverse;kernel tally;kernel _Z3addi;kernel ncclDevKernel"
    found = run(node, START, f"threads 3 repeat 4 {kernels}", how=how)
    replayed = "SELECT DISTINCT kernel FROM kernel_metrics WHERE kernel IS NOT NULL ORDER BY 1"
    assert node.sql(replayed) == [("add(int)",), ("reverse",)]
    asked = "SELECT metric, value FROM kernel_metrics WHERE asked_for AND kernel = 'reverse'"
    assert node.sql(asked) == [("a__b.sum", 8), ("c__d.max", 8)]
    assert "the metric nonsense is missing" in found["reverse"]["notes"][0]
    assert node.sql(LOSSES) == [("kernel", "replayed", 2)] and count(node, "kernels") == 46
    assert node.sql(RANGES) == ranges_of(12)


def test_cupti_12_gives_counters_and_a_replay_that_measured_nothing_is_told(node):
    how = ("--metrics", "a__b")
    values = "SELECT count(*) FROM kernel_metrics WHERE asked_for"
    run(node, START, "kernel reverse", how=how, env=(old := {"DOUBLE_CUPTI_VERSION": "28"}))
    assert node.value(values) == 1
    run(node, "fail cuptiRangeProfilerPushRange", START, "kernel reverse", how=how, env=old)
    assert node.value(values) == 0 and "reverse has no counters" in node.diagnostics()


def test_a_captured_launch_is_not_replayed(node):
    found = run(node, START, f"{MAKE_GRAPH};graph;sync", how=["--counters"])
    assert found["node"]["launches"] == 3 and node.sql(LOSSES) == []


@pytest.mark.parametrize("how", [[], ["--counters"], ["--instructions"]])
def test_without_privilege_the_rest_is_given_and_the_setting_named(node, how):
    env = {"DOUBLE_ADMIN_ONLY": "nobody"}
    kernel = run(node, START, "repeat 2 kernel 100 reverse", how=how, env=env)["reverse"]
    assert (kernel["launches"], kernel["total_ns"], kernel["sites"]) == (2, 200000, [])
    assert kernel["metrics"]["launch__registers_per_thread"] > 0
    assert kernel["metrics"]["launch__local_mem_per_thread"] == 24
    assert (kernel["occupancy"]["theoretical"], kernel["occupancy"]["limiter"]) == (100, "warps")
    assert kernel["device_ranges"][0]["entries"] == 2 * WARPS
    assert "NVreg_RestrictProfilingToAdminUsers=0" in kernel["notes"][0]
    assert node.sql(LOSSES) == []


@pytest.mark.parametrize(
    ("how", "function"),
    [
        ([], "cuptiPCSamplingStart"),
        ([], "cuptiPCSamplingGetData"),
        (["--counters"], "cuptiRangeProfilerSetConfig"),
        (["--instructions"], "cuptiSassMetricsEnable"),
        (["--instructions"], "cuptiSassMetricsFlushData"),
    ],
)
def test_a_failure_in_cupti_is_named_and_the_program_goes_on(node, how, function):
    kernel = run(node, START, f"fail {function};kernel reverse;kernel reverse", how=how)["reverse"]
    assert kernel["launches"] == 2 and function in kernel["notes"][0]


def test_an_older_cupti_gives_what_it_can(node):
    env = {"DOUBLE_DRIVER_VERSION": "12040"}
    kernel = run(node, START, "kernel reverse", env=env)["reverse"]
    assert "need the CUPTI of CUDA" in kernel["notes"][0] and node.sql(RANGES) == ranges_of(1)


def test_a_process_that_is_killed_says_what_went_with_it(node):
    result = node.ctl("explain", "--", program(node), START, "kernel reverse;raise 9", status=137)
    assert ("inspection", "process_ended", None) in node.sql(LOSSES) and "Losses" in result.stderr


def test_ranges_stay_off_unless_asked_for_and_merge(node):
    trace(node, START, "kernel reverse")
    assert count(node, "device_ranges") == 0
    assert "did not look into its kernels" in node.ctl("explain").stderr
    trace(node, START, "kernel reverse", options=["--inspect", "ranges", "-o", "a.db"])
    assert node.sql(RANGES) == ranges_of(1) and count(node, "pc_samples") == 0
    trace(node, START, "repeat 2 kernel reverse", options=["--inspect", "samples", "-o", "b.db"])
    node.ctl("merge", "one=a.db", "two=b.db", "-o", "both.db")
    assert node.sql(RANGES, "--file", "both.db") == ranges_of(3)
    hosts = "SELECT host, line, samples FROM pc_samples WHERE stall = 'barrier'"
    assert node.sql(hosts, "--file", "both.db") == [("two", EVENT, 40)]
    rows = node.listing("explain", "both.db")
    assert [(row["place"][:3], len(row["sites"]), row["gpu"][:6]) for row in rows] == [
        ("two", 3, "NVIDIA"),
        ("one", 0, "NVIDIA"),
    ]


def test_a_trace_from_before_explain_gives_times_and_shapes(node):
    [kernel] = node.listing("explain", ROOT / "tests/data/gpt2-h100.db", "--limit", 1)
    assert kernel["total_ns"] > 0 and kernel["metrics"]["launch__registers_per_thread"] > 0
    # As its heading has it, without the namespaces.
    found = explain(node, ROOT / "tests/data/gpt2-h100.db", "--kernel", "Functor_add<BFloat16>")
    assert found and all("c10::BFloat16" in name for name in found)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--counters", "1"], "need a command"),
        (["--instructions", "t.db"], "needs a command"),
        (["--instructions", "--counters", "--", "true"], "one at a time"),
        (["--metrics", "a;b", "--", "true"], "--metrics has 'a;b'"),
        (["python3", "train.py"], "put -- before a command"),
        (["--session", "1", "--", "true"], "only one of"),
        (["-o", "x", "t.db"], "redirect"),
        (["--format", "svg", "-o", "tree.svg", "--", "true"], "-o saves the trace"),
        (["12", "--", "true"], "only options go before --"),
        (["raw.csv"], "--ncu-csv"),
        (["--"], "name a command"),
    ],
)
def test_wrong_usage_names_its_cause(node, words, cause):
    assert cause in node.ctl("explain", *words, status=2).stderr


def test_the_advice_on_an_h100s_trace_names_each_planted_fault_and_its_line(node):
    lines = (ROOT / "tests/workloads/kernel_faults.cu").read_text().splitlines()
    kernels = explain(node, recorded(node, "explain-h100", ""))
    assert kernels.pop("healthy")["advice"] == [] and len(kernels) == 8
    for name, kernel in kernels.items():
        advice = kernel["advice"][0]
        assert advice["fault"] == name
        assert name == "low_occupancy" or lines[advice["line"] - 1].endswith(f"fault: {name}")
