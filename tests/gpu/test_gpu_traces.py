"""What a trace of a real CUDA program holds."""

import csv
import os
import shutil

import pytest
from harness import ROOT, query_file

BY_RANGE = (
    "SELECT range_name, count(*), sum(duration_ns) FROM kernels "
    "WHERE range_name IS NOT NULL GROUP BY 1 ORDER BY 1"
)


def test_gpt2_training_gives_gpu_time_by_range(node, torch):
    script = ROOT / "tests/workloads/train_gpt2.py"
    result = node.ctl("run", "-o", "gpt2.db", "--", "python3", script, "--steps", 10)
    print(result.stderr)
    assert result.stdout.count("loss") == 10

    by_range = node.sql(BY_RANGE)
    print(by_range)
    time_ns = {name: total for name, _, total in by_range}
    assert time_ns["backward"] > time_ns["forward"] > 0 and time_ns["optimizer"] > 0
    attributions = "SELECT DISTINCT attribution FROM kernels WHERE range_name = 'backward'"
    assert ("main_thread",) in node.sql(attributions)
    assert node.value("SELECT count(*) FROM kernels WHERE launch_ns IS NULL") == 0
    assert node.value("SELECT count(*) FROM kernels WHERE start_ns < launch_ns") == 0
    assert node.value("SELECT count(*) FROM kernels WHERE name GLOB '_Z*'") == 0
    assert node.sql("SELECT * FROM losses") == []

    assert query_file(node.directory / "gpt2.db", BY_RANGE) == by_range
    if shutil.which("sqlite3"):
        stock = node.run("sqlite3", "-csv", "gpt2.db", BY_RANGE).stdout.splitlines()
        assert [(name, int(n), int(total)) for name, n, total in csv.reader(stock)] == by_range
        print("the sqlite3 shell agrees")


def test_counts_bytes_and_time_agree_with_nsys(node, workload):
    nsys = os.environ.get("NSYS") or shutil.which("nsys")
    if not nsys:
        pytest.skip("no nsys on the PATH, and NSYS is not set")
    options = ["-t", "cuda,nvtx", "-s", "none", "--cuda-graph-trace=node", "--export", "sqlite"]
    node.run(nsys, "profile", *options, "-o", "peer", workload, "mixed")
    print(node.ctl("run", "--", workload, "mixed").stderr)

    def peer(sql):
        return query_file(node.directory / "peer.sqlite", sql)

    kernels = "CUPTI_ACTIVITY_KIND_KERNEL k JOIN StringIds s ON s.id = k.shortName"
    counts = node.sql("SELECT short_name, block_x, count(*) FROM kernels GROUP BY 1, 2")
    assert counts == peer(f"SELECT s.value, blockX, count(*) FROM {kernels} GROUP BY 1, 2")

    kinds = {1: "HtoD", 2: "DtoH", 8: "DtoD"}
    copies = node.sql("SELECT kind, count(*), sum(bytes) FROM memcpys GROUP BY 1")
    theirs = peer(
        "SELECT copyKind, count(*), sum(bytes) FROM CUPTI_ACTIVITY_KIND_MEMCPY GROUP BY 1"
    )
    assert copies == sorted((kinds[kind], count, size) for kind, count, size in theirs)
    memsets = "SELECT count(*), sum(bytes) FROM "
    assert node.sql(memsets + "memsets") == peer(memsets + "CUPTI_ACTIVITY_KIND_MEMSET")

    ours_ns = node.value("SELECT sum(duration_ns) FROM kernels")
    [(theirs_ns,)] = peer(f"SELECT sum(end - start) FROM {kernels}")
    least_delay_ns = node.value("SELECT min(start_ns - launch_ns) FROM kernels")
    print(
        counts, copies, f"kernel time {ours_ns} ns, nsys {theirs_ns}; least delay {least_delay_ns}"
    )
    assert ours_ns == pytest.approx(theirs_ns, rel=0.02)
    assert least_delay_ns >= 0
    assert node.value("SELECT count(*) FROM gpu_work WHERE launch_ns IS NULL") == 0


def test_work_has_its_range_stream_and_device(node, workload):
    node.ctl("run", "--", workload, "mixed")
    assert node.sql("SELECT range_name, count(*) FROM kernels GROUP BY 1") == [
        ("compute", 200),
        ("graph", 800),
    ]
    named = (
        "SELECT s.name, count(*) FROM kernels JOIN streams s USING (stream) WHERE graph_id IS NULL"
    )
    assert node.sql(named + " GROUP BY 1") == [(f"stream {i}", 50) for i in range(4)]
    waits = "SELECT count(*) FROM syncs JOIN streams s USING (stream) WHERE s.name IS NOT NULL"
    assert node.value(waits) == 200
    pinned = "SELECT pinned, bytes FROM memcpys WHERE kind = 'HtoD' GROUP BY 1, 2"
    assert node.sql(pinned) == [(0, 1 << 22), (1, 1 << 24)]
    large = (
        "SELECT operation, memory, count(*) FROM allocations WHERE bytes = 1 << 24 GROUP BY 1, 2"
    )
    assert {("allocate", "device", 4), ("allocate", "pinned", 4), ("free", "device", 4)} <= set(
        node.sql(large)
    )
    gpus = node.run("nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader").stdout
    for device, uuid, name in node.sql("SELECT device, uuid, name FROM devices"):
        assert f"{device}, {uuid}, {name}" in gpus
    assert node.sql("SELECT * FROM diagnostics WHERE severity != 'info'") == []


@pytest.mark.parametrize("options", [[], ["--all-api-calls"]])
def test_a_graph_is_traced_however_it_is_launched(node, workload, options):
    node.ctl("run", *options, "--", workload, "graphs")
    assert node.sql("SELECT range_name, count(*) FROM kernels WHERE graph_id GROUP BY 1") == [
        ("driver", 8),
        ("driver per thread", 8),
        ("runtime", 8),
        ("runtime per thread", 8),
    ]
    # Launched in a new context, after cudaDeviceReset, and never waited for.
    assert node.value("SELECT count(*) FROM kernels WHERE short_name = 'marker'") == 1
    assert node.sql("SELECT * FROM losses") == []
    runtime_calls = node.value("SELECT count(*) FROM api_calls WHERE name LIKE 'cudaGraphLaunch%'")
    assert runtime_calls == (2 if options else 0)


def test_profiler_calls_bound_the_capture(node, workload):
    node.ctl("run", "--profiler-range", "--", workload, "bounded")
    assert node.sql("SELECT range_name FROM kernels ORDER BY 1") == [("3",), ("4",), ("7",)]
    assert node.sql("SELECT name FROM ranges ORDER BY 1") == [("3",), ("4",), ("7",)]
