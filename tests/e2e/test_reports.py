"""gpuctl report: its figures are those of plain SQL on the views, or of a trace drawn for it."""

import csv
import io
import os
import pty
import sqlite3
import statistics
from collections import defaultdict

import pytest
from harness import query_file
from puppet import Puppet, trace
from sketch import EPOCH_NS, GPT2, ODD_NAMES, PAGEABLE, Sketch, oddly_named, recorded


def report(node, name, path, *words):
    return node.listing("report", name, "--file", path, *words)


def pick(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def names(node):
    return [row["name"] for row in node.listing("report", "--list")]


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("kernels", "kernel", "name, duration_ns FROM kernels"),
        ("api-calls", "call", "name, duration_ns FROM api_calls"),
        ("delays", "kernel", "name, start_ns - launch_ns FROM kernels"),
    ],
)
def test_counts_and_percentiles_are_exact(node, name, column, values):
    groups = defaultdict(list)
    for key, value in query_file(GPT2, f"SELECT {values}"):
        groups[key].append(value)
    rows = {row[column]: row for row in report(node, name, GPT2)}
    assert len(groups) > 5
    for key, group in groups.items():
        p99 = statistics.quantiles(
            group * 2 if len(group) == 1 else group, n=100, method="inclusive"
        )[98]
        assert (rows[key]["count"], rows[key]["max_ns"]) == (len(group), max(group))
        assert rows[key]["median_ns"] == pytest.approx(statistics.median(group), abs=0.51)
        assert rows[key]["p99_ns"] == pytest.approx(p99, abs=0.51)


def test_ranges_and_gpus_agree_with_the_daemons_totals(node):
    ranges = [row for row in report(node, "ranges", GPT2) if row["count"]]
    kept = "SELECT name, count, host_ns, gpu_ns, gpu_own_ns FROM range_totals"
    assert sorted(pick(ranges, "range", "count", "host_ns", "gpu_ns", "gpu_own_ns")) == sorted(
        query_file(GPT2, kept)
    )
    assert pick(report(node, "gpus", GPT2), "busy_ns", "first_to_last_ns") == query_file(
        GPT2, "SELECT busy_ns, duration_ns FROM device_totals"
    )
    by_range = """SELECT coalesce(range_name, '(outside all ranges)'), name, count(*),
        sum(duration_ns) FROM kernels GROUP BY 1, 2"""
    rows = report(node, "kernels-by-range", GPT2)
    assert sorted(pick(rows, "range", "kernel", "count", "total_ns")) == query_file(GPT2, by_range)


def test_every_moment_of_a_gpu_has_one_cause(node):
    for path in (GPT2, recorded(node, "server"), recorded(node, "blocking_copy-mended")):
        causes = "SELECT sum(total_ns), sum(total_ns * NOT idle) FROM gpu_time"
        assert node.sql(causes, "--file", path) == query_file(
            path, "SELECT duration_ns, busy_ns FROM device_totals"
        )


def test_overlap_is_counted_once(node):
    sketch = Sketch()
    sketch.kernel("a", 100)
    sketch.kernel("b", 100, stream=8)
    sketch.upload(4_000_000, 200, stream=9)
    sketch.kernel("c", 50, gpu=1)
    path = sketch.save(node)
    assert pick(report(node, "gpus", path), "busy_ns", "kernels_ns", "copies_ns", "hidden_ns") == [
        (208_000, 104_000, 200_000, 96_000),
        (50_000, 50_000, 0, 0),
    ]
    assert sorted(pick(report(node, "streams", path), "gpu", "stream", "busy_ns")) == [
        (0, 7, 100_000),
        (0, 8, 100_000),
        (0, 9, 200_000),
        (1, 7, 50_000),
    ]


def test_copies_have_their_bandwidth(node):
    sketch = Sketch()
    sketch.upload(10_000_000, 200)
    sketch.upload(10_000_000, 1000, PAGEABLE)
    assert pick(report(node, "copies", sketch.save(node)), "kind", "host_memory", "gb_per_s") == [
        ("HtoD", "pageable", 10.0),
        ("HtoD", "pinned", 50.0),
    ]


def test_memory_at_its_peak_is_what_was_not_freed_by_then(node):
    sketch = Sketch()
    sketch.allocate(9, 999, operation=2)  # of a block from before the session
    with sketch.range("weights"):
        sketch.allocate(1, 100)
        sketch.allocate(2, 30)
    sketch.allocate(2, 30, operation=2)
    with sketch.range("activations"):
        sketch.allocate(2, 400)
    sketch.allocate(2, 400, operation=2)
    path = sketch.save(node)
    assert pick(report(node, "memory", path), "after_bytes") == [
        (100,),
        (130,),
        (100,),
        (500,),
        (100,),
    ]
    expected = [("activations", 400), ("weights", 100)]
    assert pick(report(node, "memory-peak", path), "range", "held_bytes") == expected
    assert (
        pick(report(node, "memory-peak", path, "--since", "1018us"), "range", "held_bytes")
        == expected
    )


def test_a_gap_says_what_the_host_was_doing(node):
    sketch = Sketch()
    sketch.kernel("k", 10)
    for name, running, runnable in (("parse", 9000, 0), ("load", 0, 0), ("augment", 0, 7000)):
        start = sketch.now
        with sketch.range(name):
            sketch.wait(running + runnable or 8000)
        sketch.kernel("k", 10)
        sketch.sample(start, running + 4, runnable, throttled=runnable)
    sketch.call("cuMemAlloc_v2", 5000)
    sketch.kernel("k", 10)
    gaps = report(node, "gaps", sketch.save(node))
    assert pick(gaps, "cause", "range", "call") == [
        ("host", "parse", None),
        ("host", "load", None),
        ("throttled", "augment", None),
        ("allocation", None, "cuMemAlloc_v2"),
    ]
    assert [round(gap["cpu_ns"] / 1e6) for gap in gaps[:3]] == [9, 0, 0]
    assert round(gaps[2]["throttled_ns"] / 1e6) == 7 and gaps[3]["cpu_ns"] is None


def loop(sketch, count, body):
    for step in range(count):
        with sketch.range(f"iteration {step}"):
            body(step)


def test_only_like_steps_are_compared(node):
    def body(step):
        with sketch.range("load"):
            sketch.wait({0: 90_000, 13: 4000}.get(step, 0))
        sketch.kernel("train", 1000)
        if step % 10 == 9:
            sketch.kernel("evaluate", 5000)
        sketch.sync()

    sketch = Sketch()
    loop(sketch, 40, body)
    words = (sketch.save(node), "--step", "iteration *")
    assert pick(report(node, "steps", *words), "count", "median_ns", "outliers") == [
        (35, 1_009_000, 1),
        (4, 6_010_000, 0),
    ]
    assert pick(report(node, "outliers", *words), "step", "cause", "range") == [
        (14, "host", "load")
    ]
    assert report(node, "step-times", *words)[0]["note"] == "warm-up"
    assert "the range 'iteration *' (40, of which 1 warm-up)" in node.ctl("report", *words).stdout


def test_a_step_lasts_as_long_as_its_work_when_the_host_runs_ahead(node):
    sketch = Sketch()
    loop(sketch, 10, lambda _: sketch.kernel("train", 999))
    path = sketch.save(node)
    assert pick(report(node, "steps", path), "count", "median_ns") == [(10, 1_000_000)]
    assert "repeating ranges like 'iteration 0'" in node.ctl("report", "steps", path).stdout


def test_a_plain_loop_has_all_its_steps_and_grids_tell_kinds_apart(node):
    sketch = Sketch()
    for _ in range(12):
        sketch.kernel("k", 100)
        sketch.sync()
    assert pick(report(node, "steps", sketch.save(node)), "count") == [(12,)]

    def body(step):
        sketch.kernel("a", 100, blocks=200 + step % 2)
        sketch.kernel("b", 100, blocks=201 - step % 2)

    sketch = Sketch()
    loop(sketch, 12, body)
    assert pick(report(node, "steps", sketch.save(node)), "count") == [(6,), (6,)]


def test_the_report_says_how_it_found_steps(node):
    assert "repeating graph launches" in node.ctl("report", recorded(node, "server")).stdout
    assert "repeating synchronisations" in node.ctl("report", "steps", GPT2, "--format=csv").stderr
    [inferred], [given] = report(node, "steps", GPT2), report(node, "steps", GPT2, "--step", "step")
    assert inferred["count"] == given["count"] == 5
    assert inferred["median_ns"] == pytest.approx(given["median_ns"], rel=0.02)
    sketch = Sketch()
    sketch.kernel("once", 5)
    assert "Steps: none found" in node.ctl("report", sketch.save(node)).stdout


def two_jobs(node):
    sketch = Sketch()
    for step in range(8):
        sketch.become(1 + step % 2)
        with sketch.range("outer"), sketch.range("odd" if step % 4 > 1 else "even"):
            sketch.kernel(f"k{step}", 900, gpu=step // 4)
        sketch.wait(996)
    return sketch.save(node)


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        (["--since", "3ms", "--until", "5.5ms"], [2, 3, 4]),
        (["--since", EPOCH_NS + 7_000_000], [6, 7]),
        (["--pid", 200], [1, 3, 5, 7]),
        (["--device", 1], [4, 5, 6, 7]),
        (["--range", "odd"], [2, 3, 6, 7]),
        (["--range", "out*", "--pid", "100", "--device", "0,1", "--since", "0"], [0, 2, 4, 6]),
    ],
)
def test_filters_choose_the_same_work_in_reports_sql_and_exports(node, options, kernels):
    path, expected = two_jobs(node), [f"k{number}" for number in kernels]
    assert [row["kernel"] for row in report(node, "kernels", path, *options)] == expected
    for view in ("kernels", "kernel_totals"):
        rows = node.sql(f"SELECT name FROM {view} ORDER BY 1", "--file", path, *options)
        assert [name for (name,) in rows] == expected
    assert report(node, "api-calls", path, *options)[0]["count"] >= len(expected)
    folded = node.ctl("export", "--to", "folded", "-o", "-", path, *options).stdout
    assert sorted(line.split(";")[-1].split()[0] for line in folded.splitlines()) == expected


def test_filters_that_together_leave_nothing_say_so(node):
    result = node.ctl("report", "kernels", two_jobs(node), "--device", 1, "--until", "2ms")
    assert "no GPU work within these filters" in result.stderr


def test_work_that_is_filtered_out_still_keeps_the_gpu_busy(node):
    idle = "SELECT max(longest_ns) FROM gpu_time WHERE idle"
    assert node.value(idle, "--file", two_jobs(node), "--pid", 200) == 100_000


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (
            ["--range", "forwrd"],
            1,
            "--range 'forwrd' matches no range; the trace has step, forward",
        ),
        (["--step", "x"], 1, "--step 'x' matches no range"),
        (["--device", "3"], 1, "--device 3 matches nothing; the trace has 0"),
        (["--pid", "1"], 1, "--pid 1 matches nothing"),
        (["--since", "2h"], 1, "outside the trace"),
        (["--since", "2s", "--until", "1s"], 1, "must come before"),
        (["--since", "2"], 2, "with a unit"),
        (["kernel"], 2, "there is no report 'kernel'"),
        (["kernels", "ranges", "--format", "csv"], 2, "one report at a time"),
        (["other.db"], 2, "give one trace"),
    ],
)
def test_a_wrong_request_is_explained(node, words, status, complaint):
    result = node.ctl("report", "--file", GPT2, *words, status=status)
    assert complaint in result.stderr and result.stdout == ""


@pytest.mark.long
def test_shown_sql_gives_the_reports_rows(node):
    for name in names(node):
        sql = node.ctl("report", name, "--show-sql").stdout
        assert sql.startswith("-- ")
        words = ["--file", GPT2, "--since", "1s"]
        assert node.listing("sql", sql, *words) == node.listing("report", name, *words), name


def test_names_stay_text(node):
    path = oddly_named(node)
    shown = node.ctl("report", path).stdout + node.ctl("report", *names(node), path).stdout
    assert "\x1b" not in shown and "\u202e" not in shown and "名前 🚀" in shown
    assert {row["range"] for row in report(node, "ranges", path)} == set(ODD_NAMES)
    for name in names(node):
        text = node.ctl("report", name, path, "--format", "csv").stdout
        assert not [
            cell for row in csv.reader(io.StringIO(text)) for cell in row if cell[:1] == "="
        ]
    for name in ODD_NAMES:
        assert pick(report(node, "kernels", path, "--range", name), "kernel") == [(name,)]
        assert "\x1b" not in node.ctl("report", path, "--step", name).stdout


def test_a_long_range_name_is_cut_in_a_table_alone(node):
    sketch = Sketch()
    with sketch.range("a" + "é" * 300):
        sketch.kernel("k", 5)
    path = sketch.save(node)
    assert f"a{'é' * 39}...\n" in node.ctl("report", "ranges", path).stdout
    assert report(node, "ranges", path)[0]["range"] == "a" + "é" * 300


def test_a_table_says_what_it_leaves_out(node):
    assert (
        "(66 more: gpuctl report kernels --limit all)"
        in node.ctl("report", "kernels", GPT2, "--limit", 3).stdout
    )


@pytest.mark.parametrize(
    "verb", [["report"], ["diff", GPT2], ["export", "--to", "html", "-o", "x"]]
)
def test_a_file_that_is_no_trace_is_cut_off_or_is_newer_says_so(node, verb):
    whole = GPT2.read_bytes()
    newer = whole[:60] + (99).to_bytes(4, "big") + whole[64:]
    for content, complaint in [
        (b"{}" * 999, "is not a gpud trace"),
        (b"", "is not a gpud trace"),
        (whole[: len(whole) // 2], "cut off"),
        (newer, "upgrade gpud"),
    ]:
        (node.directory / "bad.db").write_bytes(content)
        assert complaint in node.ctl(*verb, "bad.db", status=1).stderr
    assert not (node.directory / "x").exists()


def test_absurd_rows_break_nothing(node):
    path = node.directory / "absurd.db"
    path.write_bytes(GPT2.read_bytes())
    with sqlite3.connect(path) as db:
        db.executescript("""
            UPDATE raw_ranges SET parent = id WHERE id % 5 = 0;
            UPDATE raw_ranges SET duration = NULL, name = NULL WHERE id % 7 = 0;
            UPDATE raw_kernels SET lane = 999, shape = -1 WHERE rowid % 11 = 0;
            UPDATE raw_kernels SET start = -(1 << 50), duration = 1 << 45 WHERE rowid = 5;
            UPDATE raw_launches SET site = 999, range = 1 << 39 WHERE id % 13 = 0;
            DELETE FROM raw_launches WHERE id % 17 = 0; DELETE FROM raw_devices;""")
    kernels = query_file(path, "SELECT count(*) FROM raw_kernels")[0][0]
    assert sum(row["count"] for row in report(node, "kernels", path)) == kernels
    node.ctl("report", *names(node), path)
    for to in ("html", "perfetto", "kineto", "pprof"):
        node.ctl("export", "--to", to, "-o", "out", path)


def test_a_trace_with_no_gpu_work_has_empty_reports(node):
    trace(node, "mark alone")
    assert "there is no GPU work to judge" in node.ctl("report").stdout
    assert all(node.listing("report", name) == [] for name in names(node) if name != "warnings")


def test_a_live_session_can_be_reported_and_exported(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.work_until(lambda _: node.value("SELECT count(*) FROM kernels"), "kernels show")
    assert "is still recording" in node.ctl("report").stderr
    assert pick(node.listing("report", "kernels"), "kernel") == [("busy",)]
    assert node.sql("SELECT name FROM kernel_stats") == [("busy",)]
    assert node.ctl("export", "--to", "folded", "-o", "-").stdout.startswith("busy ")
    assert node.value("SELECT state FROM session") == "recording"


def test_progress_shows_on_a_terminal_only(node):
    screen, terminal = pty.openpty()
    job = node.spawn(node.gpuctl, "report", GPT2, stderr=terminal)
    assert b"Advice" in job.communicate()[0]
    assert b"reading the trace" in os.read(screen, 4096)
    assert node.ctl("report", GPT2).stderr == ""
    os.close(screen)
    os.close(terminal)
