"""What gpuctl sql has beyond SQLite: percentiles, --schema, and several sessions."""

import contextlib
import random
import sqlite3
import statistics

import pytest
from harness import query_file
from puppet import Puppet, program, trace
from sketch import GPT2, Sketch


def over(values):
    return f"FROM (SELECT value AS x FROM json_each('{list(values)}'))"


def test_percentiles_are_those_of_python(node):
    draw = random.Random(1)
    for values in ([3, 1], [5] * 9, range(500), [draw.randrange(50) for _ in range(777)]):
        query = "median(x), percentile(x, 99), percentile_cont(x, 0.25), percentile_disc(x, 1)"
        cuts = statistics.quantiles(values, n=100, method="inclusive")
        [row] = node.sql(f"SELECT {query} {over(values)}", "--file", GPT2)
        assert row == pytest.approx((cuts[49], cuts[98], cuts[24], max(values)))


def test_an_outer_join_on_an_id_does_not_scan_a_view_for_each_row(node):
    trace(node, "init", "push step", "kernel", "sync", "pop")
    work = ["kernels", "gpu_work", "api_calls"]
    joins = [
        f"kernels LEFT JOIN {view} b USING (process_id, correlation_id)"
        for view in (*work, "launch_stacks", "sync_stacks")
    ]
    joins += [f"ranges a LEFT JOIN {view} b ON b.range_id = a.id" for view in (*work, "syncs")]
    joins.append("ranges a LEFT JOIN ranges b ON b.parent_id = a.id")

    def scans(join):
        plan = node.listing("sql", f"EXPLAIN QUERY PLAN SELECT * FROM {join}")
        return not any(step["detail"].startswith("SEARCH b USING") for step in plan)

    assert list(filter(scans, joins)) == []


def test_a_discrete_percentile_is_not_rounded_down(node):
    assert node.value(f"SELECT percentile_disc(x, 0.29) {over(range(101))}", "--file", GPT2) == 29


def test_durations_and_sizes_round_into_the_next_unit(node):
    query = "SELECT format_duration(999499), format_duration(999500), format_size(1048575)"
    assert node.sql(query, "--file", GPT2) == [("999 us", "1.00 ms", "1.00 MiB")]


def test_percentiles_skip_null_and_slide_with_a_window(node):
    assert node.value("SELECT median(NULL) FROM session", "--file", GPT2) is None
    sliding = f"SELECT median(x) OVER (ROWS 2 PRECEDING) {over([1, 9, 2, 8, 7])}"
    assert node.sql(sliding, "--file", GPT2) == [(1,), (5,), (2,), (8,), (7,)]


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("percentile(duration_ns, 101)", "from 0 to 100"),
        ("percentile_cont(duration_ns, 99)", "from 0 to 1"),
        ("percentile(duration_ns, block_x % 100)", "the same second argument"),
        ("median(name)", "only finite numbers"),
    ],
)
def test_a_wrong_percentile_is_explained(node, call, complaint):
    assert (
        complaint in node.ctl("sql", f"SELECT {call} FROM kernels", "--file", GPT2, status=1).stderr
    )


@pytest.mark.long
def test_the_schema_needs_no_trace_and_is_true(node):
    listed = node.listing("sql", "--schema")
    trace(node, "init", options=["-o", "new.db"])
    views = query_file(
        node.directory / "new.db", "SELECT name FROM sqlite_master WHERE type = 'view'"
    )
    assert [(row["name"],) for row in listed if row["kind"] == "view"] == views
    for row in listed:
        result = node.ctl(
            "sql", f"SELECT * FROM {row['name']} LIMIT 0", "--file", GPT2, "--format=csv"
        )
        assert result.stdout.strip().split(",") == row["columns"].split(", ")


def test_views_that_an_older_trace_lacks_are_filtered_and_combined(node):
    trace(node, "init;kernel a", options=["-o", "new.db"])
    query = "SELECT trace, count(pid) FROM process_devices GROUP BY 1"
    assert node.sql(query, "--file", GPT2, "--file", "new.db") == [(1, 1), (2, 8)]

    twice = 'for i in 1 2; do "$0" "init;kernel k"; done'
    node.ctl("run", "-o", "old.db", "--", "sh", "-c", twice, program(node))
    with contextlib.closing(sqlite3.connect(node.directory / "old.db")) as db:
        db.executescript("DROP VIEW process_devices; DROP VIEW collectives")
    query = "SELECT DISTINCT pid FROM process_devices"
    first, _ = node.sql(query, "--file", "old.db")
    assert node.sql(query, "--file", "old.db", "--pid", *first) == [first]


def test_several_sessions_files_and_a_live_one_are_one_query(node, daemon):
    trace(node, "init;repeat 3 kernel a", options=["-o", "é?#%%.db"])
    trace(node, "init;repeat 5 kernel b")
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.work_until(lambda _: node.value("SELECT count(*) FROM kernels"), "kernels show")
    words = ["--session", "2,3", "--file", "é?#%.db"]
    query = "SELECT trace, session_id, name, median(block_x) FROM kernels GROUP BY 1"
    assert node.sql(query, *words) == [(1, 2, "b", 128), (2, 3, "busy", 128), (3, 1, "a", 128)]
    assert node.value("SELECT count(*) FROM t3.kernels", *words) == 3
    assert "of one trace" in node.ctl("sql", "SELECT * FROM steps", *words, status=1).stderr
    assert (
        "at most 10" in node.ctl("sql", "SELECT 1", "--session", "1," * 10 + "1", status=2).stderr
    )
    assert node.value("SELECT count(*) FROM session", *["--file", GPT2] * 10) == 10


def test_an_interrupted_trace_says_so_among_several_and_keeps_its_loss_under_a_filter(node):
    sketch = Sketch()
    sketch.lose(5)
    sketch.kernel("k", 5)
    path = sketch.save(node)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE raw_session SET state = 'recording', duration = NULL")
    states = node.sql("SELECT state FROM session", "--file", path, "--file", GPT2)
    assert states == [("interrupted",), ("complete",)]
    assert node.value("SELECT count FROM losses", "--file", path, "--since", "1ms") == 3


@pytest.mark.parametrize("words", [["--file", GPT2], ["--since", "1s"]])
@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TEMP TABLE t AS SELECT 1",
        "INSERT INTO raw_strings DEFAULT VALUES",
        "ATTACH 'made.db' AS other",
        "VACUUM INTO 'made.db'",
    ],
)
def test_sql_stays_read_only(node, words, statement):
    assert "read-only" in node.ctl("sql", statement, "--file", GPT2, *words, status=1).stderr
    assert not (node.directory / "made.db").exists()
