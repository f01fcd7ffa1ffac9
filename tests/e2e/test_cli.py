"""gpuctl's output, and its answers to bad input."""

import csv
import io
import os
import re
import sqlite3

import pytest
from harness import ROOT, query_file, wait_until
from puppet import Puppet, count, program, trace


@pytest.fixture(params=["live", "sealed", "file"])
def source(request, node, daemon):
    """The words that choose a trace, which is read in each of the three ways."""
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("mark m")
    wait_until(lambda: count(node, "marks"), "the mark is stored")
    if request.param != "live":
        node.ctl("stop", puppet.pid, "-o", "saved.db")
    return ["--file", "saved.db"] if request.param == "file" else []


def test_values_survive_each_format(node, source):
    query = """SELECT 9007199254740993 AS "a""b", 0.1, NULL AS n, '' AS e, x'00ff' AS b,
               'a,"b"' || char(10, 27, 0x202e) AS t, '=1+1' AS f, -5 AS minus, 1e999 AS inf"""
    text = 'a,"b"\n\x1b\u202e'
    values = (9007199254740993, 0.1, None, "", "00ff", text, "=1+1", -5, None)
    assert node.sql(query, *source) == [values]

    written = node.ctl("sql", "--format", "csv", query, *source).stdout
    header, row = csv.reader(io.StringIO(written))
    assert header[0] == 'a"b'
    assert row == ["9007199254740993", "0.1", "", "", "00ff", text, "'=1+1", "-5", "inf"]
    table = node.ctl("sql", query, *source).stdout
    assert 'a,"b"\\n\\x1b\\u202e' in table and len(table.splitlines()) == 2

    assert node.ctl("sql", "--format=csv", "SELECT name FROM ranges", *source).stdout == "name\n"
    many = "WITH c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c LIMIT 20000) SELECT x FROM c"
    lines = node.ctl("sql", "-", *source, input="\ufeff-- a comment\r\n" + many + ";\r\n").stdout
    assert lines.split() == ["x", *map(str, range(1, 20001))]
    assert node.sql("SELECT value FROM json_each('[1,2]') ORDER BY -value", *source) == [(2,), (1,)]


def test_wrong_sql_is_explained_and_changes_nothing(node, source):
    for query, complaint in [
        ("SELEKT 1", "syntax error"),
        ("SELECT * FROM kernel", "no such table: kernel; the views are session, "),
        ('SELECT "nmae" FROM marks', "no such column: nmae"),
        ("SELECT 1; SELECT 2", "more than one statement"),
        (" ", "empty"),
        ("DELETE FROM raw_marks", "read-only"),
        ("DELETE FROM marks", "read-only"),
        ("ATTACH 'made.db' AS other", "read-only"),
        ("VACUUM INTO 'made.db'", "read-only"),
        ("PRAGMA journal_mode = OFF", "read-only"),
        ("SELECT load_extension('x')", "not authorized"),
    ]:
        result = node.ctl("sql", query, *source, status=1)
        assert complaint in result.stderr and result.stdout == "", query
    assert count(node, "marks", "1", *source) == 1
    assert not (node.directory / "made.db").exists()


def test_a_file_that_is_no_whole_trace_is_refused_by_name(node):
    trace(node, "repeat 5000 mark m", options=["-o", "good.db"])
    good = (node.directory / "good.db").read_bytes()
    sqlite3.connect(node.directory / "other.db").execute("CREATE TABLE t (x)").connection.close()
    for name, content, complaint in [
        ("empty.db", b"", "not a gpud trace"),
        ("text.db", b"hello\n" * 100, "not a gpud trace"),
        ("other.db", None, "not a gpud trace"),
        ("cut.db", good[: len(good) // 2], "cut off"),
        ("newer.db", good[:63] + b"\x63" + good[64:], "format 99"),
        ("missing.db", None, "No such file"),
    ]:
        if content is not None:
            (node.directory / name).write_bytes(content)
        result = node.ctl("sql", "--file", name, "SELECT count(*) FROM marks", status=1)
        assert complaint in result.stderr and name in result.stderr


def test_the_recorded_h100_trace_opens(node):
    recorded = ROOT / "tests/data/gpt2-h100.db"
    query = "SELECT range_name, sum(duration_ns) FROM kernels GROUP BY 1 ORDER BY 2 DESC LIMIT 2"
    rows = node.sql(query, "--file", recorded)
    assert rows == query_file(recorded, query)
    assert [name for name, _ in rows] == ["backward", "forward"]


def test_a_pid_that_cannot_be_traced_is_explained(node, daemon):
    gone = node.spawn("true")
    gone.wait()
    puppet = Puppet(node)
    thread = max(
        int(tid) for tid in os.listdir(f"/proc/{puppet.pid}/task") if int(tid) != puppet.pid
    )
    for pid, complaint in [
        (gone.pid, "does not exist"),
        (daemon.pid, "is the daemon itself"),
        (thread, "is a thread"),
    ]:
        result = node.ctl("start", puppet.pid, pid, status=1)
        assert f"process {pid} {complaint}" in result.stderr and result.stdout == ""
    assert node.listing("sessions") == []

    assert "is not being traced" in node.ctl("stop", puppet.pid, status=1).stderr
    node.ctl("start", puppet.pid)
    assert "already in session 1" in node.ctl("start", puppet.pid, status=1).stderr
    assert "still recording" in node.ctl("rm", 1, status=1).stderr


def test_an_unwritable_output_loses_nothing(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("mark m")
    for name, complaint in [("missing/x.db", "No such file"), (".", "directory"), ("%z", "%%")]:
        assert complaint in node.ctl("stop", puppet.pid, "-o", name, status=1).stderr
        assert node.ctl("run", "-o", name, program(node), "print ran", status=1).stdout == ""
    assert node.value("SELECT state FROM session") == "recording"

    result = node.ctl("stop", puppet.pid, "-o", "/dev/full", status=1)
    assert "No space left" in result.stderr and "gpuctl stop --session 1 -o" in result.stderr
    node.ctl("stop", "--session", 1, "-o", "%h-%p-100%%.db")
    saved = node.directory / f"{os.uname().nodename}-{puppet.pid}-100%.db"
    assert query_file(saved, "SELECT name FROM marks") == [("m",)]


def test_sessions_are_listed_saved_and_deleted_with_no_daemon(node):
    assert "no sessions" in node.ctl("sql", "SELECT 1", status=1).stderr
    trace(node, "mark first")
    trace(node, "mark second")
    assert node.value("-- a comment\nSELECT name FROM marks") == "second"
    assert "the private sessions in" in node.ctl("sessions").stderr
    node.ctl("stop", "--session", 1, "-o", "first.db")
    node.ctl("rm", 2)
    assert [row["id"] for row in node.listing("sessions")] == [1]
    assert node.value("SELECT name FROM marks", "--file", "first.db") == "first"
    assert "no session 2" in node.ctl("rm", 2, status=1).stderr
    for verb in ("ps", "status"):
        assert f"no daemon is listening on {node.socket}" in node.ctl(verb, status=1).stderr


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("frobnicate", "no verb"),
        ("run", "name a command"),
        ("run --idle -o x true", "--idle"),
        ("start", "PID"),
        ("start 12x", "'12x' is not a PID"),
        ("start 1 --duration 10", "with a unit"),
        ("stop", "either"),
        ("stop 1 --session 1", "either"),
        ("sql", "one query"),
        ("sql --format xml x", "table, csv or json"),
        ("sql --file a --state-dir b x", "not both"),
        ("ps --bogus", "no option --bogus"),
        ("ps -o x", "no option -o"),
        ("ps --format", "needs a value"),
        ("sessions extra", "unexpected"),
        ("rm one", "'one'"),
    ],
)
def test_wrong_usage_exits_with_2(node, words, complaint):
    assert complaint in node.ctl(*words.split(), status=2).stderr


def test_the_manuals_queries_answer_on_the_recorded_trace(node):
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/sql.md").read_text(), flags=re.S)
    assert queries
    for query in queries:
        assert node.sql(query, "--file", ROOT / "tests/data/gpt2-h100.db")
