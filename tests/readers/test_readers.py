"""Each format's real reader takes the export of a trace from an H100, and has the same totals."""

import csv
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import query_file
from sketch import GPT2, Sketch, recorded

HERE = Path(__file__).parent
KERNELS = "SELECT name, count(*), sum(duration_ns) FROM kernels GROUP BY 1"


def export(node, to, name, *words):
    node.ctl("export", "--to", to, "-o", name, *words)
    return node.directory / name


def ours(sql, path=GPT2):
    return sorted(query_file(path, sql))


def test_nsys_stats(node, nsys):
    def stats(report, name, *columns):
        [path] = node.directory.glob(f"stats_{report}.csv")
        sums = {}
        for row in csv.DictReader(path.read_text().splitlines()):
            values = [int(row[column]) for column in columns]
            before = sums.get(row[name], [0] * len(columns))
            sums[row[name]] = [a + b for a, b in zip(before, values, strict=True)]
        return sorted((key, *values) for key, values in sums.items() if key)

    reports = """cuda_gpu_kern_sum,cuda_api_sum,cuda_gpu_mem_time_sum,cuda_kern_exec_sum,nvtx_sum,
        nvtx_kern_sum,nvtx_gpu_proj_sum"""
    path = export(node, "nsys", "trace.sqlite", GPT2)
    words = ["-r", "".join(reports.split()), "-f", "csv", "-o", "stats", path]
    result = node.run(nsys, "stats", *words, env={"HOME": str(node.directory)})
    assert not re.search("ERROR|SKIPPED", result.stdout + result.stderr)

    total = "Total Time (ns)"
    assert stats("cuda_gpu_kern_sum", "Name", "Instances", total) == ours(KERNELS)
    assert stats("cuda_api_sum", "Name", "Num Calls", total) == ours(
        KERNELS.replace("kernels", "api_calls")
    )
    assert sorted(
        row[1:] for row in stats("cuda_gpu_mem_time_sum", "Operation", "Count", total)
    ) == ours(
        "SELECT count(*), sum(duration_ns) FROM gpu_work WHERE kind != 'kernel' GROUP BY name"
    )
    assert stats("cuda_kern_exec_sum", "Kernel Name", "Count") == [row[:2] for row in ours(KERNELS)]
    assert stats("nvtx_sum", "Range", "Instances", total) == ours(
        "SELECT coalesce(domain, '') || ':' || name, count(*), sum(duration_ns) "
        "FROM ranges GROUP BY 1"
    )
    for name in ("forward", "optimizer"):
        words = ["--file", GPT2, "--range", name]
        [kernels] = node.sql("SELECT count(*), sum(duration_ns) FROM kernels", *words)
        assert (f":{name}", *kernels) in stats("nvtx_kern_sum", "NVTX Range", "Kern Inst", total)
        pieces = node.value("SELECT count(*) FROM gpu_work", *words)
        assert (f":{name}", pieces) in stats("nvtx_gpu_proj_sum", "Range", "Total GPU Ops")


def test_holistic_trace_analysis(node, python):
    def read(*words):
        export(node, "kineto", "ranks/0.json.gz", GPT2, *words)
        env = {"HTA_DISABLE_NS_ROUNDING": "1", "PYTHONPATH": ""}
        output = node.run(python, HERE / "read_kineto.py", "ranks", env=env).stdout
        return json.loads(output.splitlines()[-1])

    (node.directory / "ranks").mkdir()
    theirs = read()
    [gpu], [temporal] = node.listing("report", "gpus", GPT2), theirs["temporal"]
    assert temporal["kernel_time(us)"] == pytest.approx(gpu["first_to_last_ns"] / 1000, abs=1)
    assert temporal["compute_time(us)"] == pytest.approx(gpu["kernels_ns"] / 1000, abs=1)
    idle_ns = gpu["first_to_last_ns"] - gpu["busy_ns"]
    assert temporal["idle_time(us)"] == pytest.approx(idle_ns / 1000, abs=1)
    kernels = {row["name"]: row["sum (us)"] for row in theirs["kernels"]}
    for name, _, total_ns in ours(KERNELS):
        assert kernels[name] == pytest.approx(total_ns / 1000, abs=0.01)
    [(gaps_ns,)] = ours(
        "SELECT max(end_ns) - min(start_ns) - sum(duration_ns) FROM gpu_work WHERE stream = 7"
    )
    idle = {row["idle_category"]: row["idle_time"] for row in theirs["idle"] if row["stream"] == 7}
    assert sum(idle.values()) == pytest.approx(gaps_ns / 1000, abs=1)
    assert max(idle, key=idle.get) == "host_wait"
    assert read("--step", "step")["steps"] == [1, 2, 3, 4, 5, 6]


def read_perfetto(node, python, *words):
    path = export(node, "perfetto", "trace.pftrace", *words)
    return json.loads(
        node.run(python, HERE / "read_perfetto.py", path, env={"PYTHONPATH": ""}).stdout
    )


def test_perfettos_protos(node, python):
    theirs = read_perfetto(node, python, GPT2)
    on_gpu = [piece for piece in theirs["slices"] if piece["track"].startswith("GPU 0 stream")]
    on_host = [piece for piece in theirs["slices"] if piece["tid"]]
    assert sorted((p["name"], p["tid"], p["start"], p["end"]) for p in on_host) == ours(
        "SELECT name, tid, start_ns, end_ns FROM ranges UNION ALL "
        "SELECT name, tid, start_ns, end_ns FROM api_calls"
    )
    launched = {flow: piece["start"] for piece in on_host for flow in piece["flows"]}
    kernels = [
        (piece["kernel"], piece["start"], piece["end"], launched[piece["flows"][0]])
        for piece in on_gpu
        if "kernel" in piece
    ]
    assert sorted(kernels) == ours("SELECT name, start_ns, end_ns, launch_ns FROM kernels")
    assert [(len(on_gpu),)] == ours("SELECT count(*) FROM gpu_work")
    peak = sum(row["held_bytes"] for row in node.listing("report", "memory-peak", GPT2))
    assert max(theirs["counters"]["GPU 0 memory, bytes"]) == peak


def test_perfetto_gets_one_arrow_for_a_graph(node, python):
    path = recorded(node, "server-mended")
    slices = read_perfetto(node, python, path)["slices"]
    ends = Counter(flow for piece in slices if not piece["tid"] for flow in piece["flows"])
    assert set(ends.values()) == {1}
    launches = [piece for piece in slices if piece["name"] == "cuGraphLaunch"]
    assert len(launches) > 50 and all(piece["flows"][0] in ends for piece in launches)


def test_perfetto_gets_overlapping_slices_losses_and_very_many_names(node, python):
    sketch = Sketch()
    for number in range(33_000):
        sketch.kernel(f"k{number}", 3)
    sketch.free.clear()
    sketch.now -= 5
    sketch.kernel("across", 100)
    sketch.lose(5, 9)
    path = sketch.save(node)
    slices = read_perfetto(node, python, path)["slices"]
    assert sorted((p["name"], p["start"], p["end"]) for p in slices) == ours(
        "SELECT name, start_ns, end_ns FROM kernels UNION ALL SELECT name, start_ns, end_ns "
        "FROM api_calls UNION ALL SELECT 'kernel: pool_full', start_ns, end_ns FROM losses",
        path,
    )


def test_go_tool_pprof(node, go):
    path = export(node, "pprof", "gpu.pb.gz", GPT2)
    words = ["-top", "-unit=ns", "-nodefraction=0", "-nodecount=999", "-symbolize=none", path]
    output = node.run(go, "tool", "pprof", *words, env={"HOME": str(node.directory)}).stdout
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)ns +\S+% +(.*)$", output, re.M)
    theirs = {name: (int(own), int(inner)) for own, inner, name in rows}
    for name, _, total_ns in ours(KERNELS):
        assert theirs[name] == (total_ns, total_ns)
    for name, gpu_ns in ours("SELECT name, gpu_ns FROM range_totals WHERE gpu_ns"):
        assert theirs[name] == (0, gpu_ns)
