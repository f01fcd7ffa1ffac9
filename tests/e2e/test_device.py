"""GPU work on the stand-ins: what is recorded, and what it is attributed to."""

import time

import pytest
from harness import query_file, wait_until
from puppet import MAKE_GRAPH, Puppet, count, trace

VIEWS = {
    "session": "id host state",
    "processes": "pid process_id command exit_code signal job rank pod container inner_pid",
    "devices": "device uuid name",
    "ranges": "id parent_id depth name domain pid process_id tid",
    "marks": "time_ns name pid process_id tid",
    "counters": "time_ns name pid process_id tid value",
    "api_calls": "name pid process_id tid correlation_id range_id",
    "kernels": "name short_name pid process_id device stream correlation_id launch_ns range_id "
    "range_name attribution graph_id grid_x grid_y grid_z block_x block_y block_z registers "
    "shared_bytes",
    "memcpys": "pid process_id device stream correlation_id range_id bytes kind pinned src_device "
    "dst_device",
    "memsets": "pid process_id device stream correlation_id range_id bytes",
    "losses": "pid process_id kind reason count",
    "diagnostics": "time_ns pid process_id severity message",
}
UNTIMED = {"devices", "marks", "counters", "diagnostics"}


def test_stock_sqlite_reads_every_view_of_a_saved_trace(node):
    before_ns = time.time_ns()
    trace(node, "init;push r;kernel k;memory;pop;sync", options=["-o", "saved.db"])
    saved = node.directory / "saved.db"
    for view, columns in VIEWS.items():
        times = [] if view in UNTIMED else ["start_ns", "end_ns", "duration_ns"]
        query = f"SELECT {', '.join(columns.split() + times)} FROM {view}"
        assert query_file(saved, query) == node.sql(query)
    [(start_ns, end_ns)] = query_file(saved, "SELECT start_ns, end_ns FROM kernels")
    assert before_ns < start_ns < end_ns < time.time_ns()
    assert query_file(saved, "PRAGMA journal_mode") == [("delete",)]
    assert node.run("sqlite3", saved, "SELECT range_name FROM kernels").stdout == "r\n"


@pytest.mark.parametrize("driver, cupti", [("13000", "130001"), ("12060", "24")])
def test_each_kind_of_work_under_cuda_12_and_13(node, driver, cupti):
    script = "init;name_stream main;push r;kernel 250 _ZN2ns3addIfEEvPT_;memory;sync;pop;sync_all"
    trace(node, script, env={"DOUBLE_DRIVER_VERSION": driver})
    assert f"using CUPTI {cupti} " in node.diagnostics()
    columns = "name, short_name, duration_ns, grid_x, block_x, block_y, registers, range_name"
    assert node.sql(f"SELECT {columns} FROM kernels") == [
        ("void ns::add<float>(float*)", "add", 250000, 4, 128, 1, 16, "r")
    ]
    assert node.sql(
        "SELECT kind, bytes, pinned, src_device, dst_device, range_name FROM memcpys "
        "ORDER BY start_ns"
    ) == [
        ("HtoD", 1000, 0, None, 0, "r"),
        ("DtoH", 2048, 1, 0, None, "r"),
        ("PtoP", 3000, None, 0, 1, "r"),
    ]
    assert node.sql("SELECT bytes, range_name FROM memsets") == [(4000, "r")]
    assert node.sql("SELECT operation, memory, bytes, range_name FROM allocations ORDER BY 1") == [
        ("allocate", "device", 2**20, "r"),
        ("free", "device", 2**20, "r"),
    ]
    waits = "SELECT kind, s.name, range_name FROM syncs LEFT JOIN streams s USING (stream)"
    assert node.sql(waits) == [("stream", "main", "r"), ("context", None, None)]
    assert count(node, "losses") == count(node, "gpu_work", "NOT start_ns >= launch_ns") == 0


def test_devices_have_the_nodes_numbers(node):
    script = "init;kernel on5;memory;device 1;kernel on2"
    trace(node, script, env={"CUDA_VISIBLE_DEVICES": "5,2"})
    assert node.sql("SELECT name, device FROM kernels ORDER BY launch_ns") == [
        ("on5", 5),
        ("on2", 2),
    ]
    assert node.sql("SELECT src_device, dst_device FROM memcpys WHERE kind = 'PtoP'") == [(5, 2)]
    assert node.value("SELECT uuid FROM devices WHERE device = 5").startswith("GPU-a5a5a5a5-a5a5-")


def test_without_nvml_the_trace_says_whose_numbers_they_are(node):
    result = trace(
        node, "init;kernel k", env={"CUDA_VISIBLE_DEVICES": "5", "DOUBLE_NO_DRIVER": "1"}
    )
    assert node.value("SELECT device FROM kernels") == 0
    assert "cannot use NVML" in result.stderr


def test_work_goes_to_its_own_threads_range_or_else_the_main_threads(node):
    trace(
        node,
        "init;kernel outside;push backward",
        "threads 1 kernel helper;push own;kernel marked;pop",
        "pop;start epoch;kernel started;push step;kernel inner;pop",
        "threads 1 end;kernel late",
        "kernel after",
    )
    assert node.sql("SELECT name, range_name, attribution FROM kernels ORDER BY launch_ns") == [
        ("outside", None, "none"),
        ("helper", "backward", "main_thread"),
        ("marked", "own", "thread"),
        ("started", "epoch", "thread"),
        ("inner", "step", "thread"),
        ("late", None, "none"),
        ("after", None, "none"),
    ]


def test_a_graph_is_traced_however_it_is_launched(node):
    ways = ["driver", "per-thread", "runtime"]
    trace(node, "init;" + MAKE_GRAPH, *[f"push {way};graph {way};pop" for way in ways])
    nodes = "SELECT range_name, count(DISTINCT graph_node) FROM kernels WHERE graph_id GROUP BY 1"
    assert node.sql(nodes) == [(way, 3) for way in ways]
    assert count(node, "kernels") == 9


def test_every_api_call_is_recorded_only_on_request(node):
    script = f"init;{MAKE_GRAPH};query;push r;graph runtime;pop"
    extra = "name IN ('cuStreamQuery', 'cudaGraphLaunch')"
    trace(node, script)
    assert count(node, "api_calls", extra) == 0
    trace(node, script, options=["--all-api-calls"])
    assert count(node, "api_calls", extra) == 2
    assert count(node, "api_calls", "name = 'cuDeviceGetCount'") == 0
    assert count(node, "kernels", "range_name = 'r'") == 3


def test_profiler_calls_bound_the_capture(node):
    step = "push {0};mark {0};kernel 2000 {0};pop".format
    steps = [step("a"), "profiler_start", step("b"), "profiler_stop", step("c")]
    trace(node, "init", *steps, *steps, "sync", options=["--profiler-range"])
    for view in ("kernels", "ranges", "marks"):
        assert node.sql(f"SELECT name FROM {view}") == [("b",), ("b",)]
    result = trace(node, "init", step("a"), options=["--profiler-range"])
    assert "cudaProfilerStart, which was not called" in result.stderr


def test_disorder_and_wrapping_ids_do_not_confuse_the_merge(node):
    launches = "repeat 2000 unique_push;kernel k;pop"
    trace(node, f"set reverse 1;set correlation {2**32 - 1000};init", launches)
    merged = """SELECT count(*), max(correlation_id) > 1 << 32 FROM kernels k
                JOIN ranges r ON r.id = range_id WHERE launch_ns BETWEEN r.start_ns AND r.end_ns"""
    assert node.sql(merged) == [(2000, 1)]
    by_start = node.sql("SELECT range_name FROM kernels ORDER BY start_ns")
    assert by_start == [(f"name {i}",) for i in range(2000)]


@pytest.mark.parametrize("step_s", [-3600, -0.2, 3600])
def test_a_step_of_the_wall_clock_does_not_bend_times(node, daemon, step_s):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("sleep 300;kernel 10 before;sync")
    wait_until(lambda: count(node, "kernels"), "the first kernel is stored")
    puppet.do(f"set clock {int(step_s * 1e9)};kernel 10 after;sync")
    node.ctl("stop", puppet.pid)
    timely = "duration_ns = 10000 AND start_ns - launch_ns BETWEEN 0 AND 100e6"
    assert count(node, "kernels", timely) == 2
    assert "wall clock was stepped" in node.diagnostics()


def test_records_that_cupti_drops_are_counted(node):
    trace(node, "init;set drop 7", "repeat 20 kernel k")
    assert (count(node, "kernels"), node.lost("device_record")) == (13, 7)


def test_a_kernel_shows_in_a_live_query_while_later_ones_keep_the_gpu_busy(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("kernel first;kernel second;kernel 600000000 endless")
    wait_until(lambda: count(node, "kernels") == 2, "the finished kernels show")
    node.ctl("stop", puppet.pid)
    assert node.sql("SELECT kind, reason, count FROM losses") == [("kernel", "unfinished", 1)]


def test_a_stop_waits_for_work_that_was_launched_before_it(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("kernel 400000 slow;kernel queued")
    node.ctl("stop", puppet.pid)
    assert (count(node, "kernels"), count(node, "losses")) == (2, 0)


def test_a_stop_waits_for_a_launch_that_is_under_way(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.tell("set launch_ms 1000;mark launching;kernel k")
    wait_until(lambda: count(node, "marks"), "the launch has begun")
    node.ctl("stop", puppet.pid)
    assert (count(node, "kernels", "launch_ns"), count(node, "losses")) == (1, 0)


def test_no_kernel_is_placed_before_its_launch(node):
    trace(node, "set gpu_clock -500000;init", "repeat 50 kernel 10 k;kernel 10 k;sync")
    assert count(node, "kernels", "start_ns >= launch_ns AND duration_ns = 10000") == 100
    assert "GPU times were moved" in node.diagnostics()


def test_the_summary_gives_busy_time_with_overlap_counted_once(node):
    script = ["init;push step;push forward", "threads 2 kernel 300000 work", "pop;pop;sync_all"]
    summary = trace(node, *script).stderr
    [(first_ns, last_ns)] = node.sql("SELECT min(start_ns), max(end_ns) FROM kernels")
    busy_ms = f"{(last_ns - first_ns) / 1e6:.0f}"
    rows = [line.split() for line in summary.splitlines()]
    assert ["0", "NVIDIA", "H100", "(stand-in)", busy_ms, "ms", busy_ms, "ms", "100.0"] in rows
    assert ["600", "ms", "100.0", "2", "300", "ms", "work"] in rows
    by_name = {row[-1]: row for row in rows if row}
    assert by_name["step"][:3] == ["600", "ms", "-"]
    assert by_name["forward"][:4] == ["600", "ms", "600", "ms"]


def test_a_call_that_outlasts_the_stop_is_counted(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.tell("kernel 600000000 endless;sync")
    wait_until(lambda: count(node, "api_calls"), "the launch is stored")
    node.ctl("stop", puppet.pid)
    losses = node.sql("SELECT kind, reason, count FROM losses ORDER BY 1")
    assert losses == [("api_call", "unfinished", 1), ("kernel", "unfinished", 1)]
