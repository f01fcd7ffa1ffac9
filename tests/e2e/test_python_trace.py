"""Reading traces from Python."""

import contextlib
import gzip
import importlib
import json
import os
import sqlite3

import pytest
from harness import BUILD, ROOT, SANITIZED
from programs import READERS, find_program
from test_python import python

pytestmark = pytest.mark.skipif(SANITIZED, reason="Python cannot load a sanitized library")

GPT2 = ROOT / "tests/data/gpt2-h100.db"
# A filter that leaves out nothing, and sends the query to gpuctl.
ENGINES = [{}, {"device": 0}]


@pytest.fixture
def gpud(monkeypatch):
    monkeypatch.setenv("GPUD_PREFIX", str(BUILD))
    monkeypatch.syspath_prepend(ROOT / "python")
    return importlib.import_module("gpud")


@pytest.mark.parametrize("engine", ENGINES)
def test_parameters_are_values_and_never_code(gpud, engine):
    trace = gpud.open(GPT2)
    values = (None, -1, 2**63 - 1, 0.1, "it's -- ? :a", "'); DROP TABLE x; --")
    query = "SELECT ?, 0-?, ?, ? /* ? */, ?, ?, '?', ?2 AS \"?\" -- ?"
    assert trace.sql(query, values, **engine) == [(None, 1, *values[2:], "?", -1)]
    named = {"a": "\0\udc80", "b": b"\1", "c": float("inf"), "unused": 1}
    rows = trace.sql("SELECT :a AS x, hex(@b) AS x, $c > 1e308 AS a$b", named, **engine)
    assert (rows, rows.columns) == ([("\\x00\\udc80", "01", 1)], ("x", "x", "a$b"))
    empty = trace.sql("SELECT name, pid FROM kernels WHERE name = ?", ["none"], **engine)
    assert (empty, empty.columns) == ([], ("name", "pid"))


def test_gpuctls_functions_tables_filters_and_reports_are_there(gpud, node):
    trace = gpud.open(GPT2)
    query = "SELECT range_name, percentile(duration_ns, {}) FROM kernels GROUP BY 1"
    assert trace.sql(query.format("?"), [99]) == node.sql(query.format(99), "--file", GPT2)
    count = "SELECT sum(count) FROM kernel_stats"
    assert trace.sql(count) == trace.sql("SELECT count(*) FROM kernels")
    assert [(0,)] < trace.sql(count, range="forward", device=[0, 0]) < trace.sql(count)

    rows = trace.report("kernels")
    listed = node.listing("report", "kernels", GPT2)
    assert [dict(zip(rows.columns, row, strict=True)) for row in rows] == listed
    assert trace.report_text() == node.ctl("report", GPT2).stdout
    trace.export("kineto", node.directory / "%p.json")
    assert json.loads((node.directory / "%p.json").read_text())["traceEvents"]


def test_a_time_may_be_a_number_and_a_name_cannot_be_a_list(gpud):
    trace = gpud.open(GPT2)
    count = "SELECT count(*) FROM kernels"
    [(first_ns, last_ns)] = trace.sql("SELECT min(start_ns), max(start_ns) FROM kernels")
    [(start_ns,)] = trace.sql("SELECT start_ns FROM session")
    middle_ns = (first_ns + last_ns) // 2
    later = trace.sql(count, since=(middle_ns - start_ns) / 1e9)
    assert [(0,)] < later == trace.sql(count, since=middle_ns) < trace.sql(count)
    with pytest.raises(gpud.Error, match="range takes one value"):
        trace.sql(count, range=["forward", "backward"])


@pytest.mark.parametrize(
    "query, parameters, message",
    [
        ("SELECT * FROM kernel", (), "no such table: kernel; the views are"),
        ("DELETE FROM raw_ranges", (), "read-only"),
        ("ATTACH 'made.db' AS other", (), "read-only"),
        ("SELECT 1; SELECT 2", (), "one"),
        ("SELECT \0", (), "SQL error"),
        ("SELECT ?, ?", (1,), "no value is given for the parameter ?"),
        ("SELECT :a", {}, "no value is given for the parameter :a"),
        ("SELECT 1", (1,), "has 0 parameters, but 1"),
        ("SELECT ?", (2**64,), "does not fit"),
        ("SELECT ?", ([],), "cannot be of type list"),
        ("SELECT ?", "a", "in a list"),
    ],
)
def test_a_wrong_query_is_explained(gpud, tmp_path, monkeypatch, query, parameters, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gpud.Error) as raised:
        gpud.open(GPT2).sql(query, parameters)
    assert message in str(raised.value) and not os.listdir()


def test_only_a_trace_of_a_known_format_opens(gpud, node, monkeypatch):
    monkeypatch.chdir(node.directory)
    path = node.directory / "file:odd ?#%41\udc80.db"

    def refusal(content=None):
        if content is not None:
            path.write_bytes(content)
        with pytest.raises(gpud.Error) as raised:
            gpud.open(path.name)
        return str(raised.value)

    def set_pragma(text):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA {text}")

    with pytest.raises(FileNotFoundError):
        gpud.open(path)
    os.mkfifo(path)
    assert "is not a gpud trace" in refusal()
    path.unlink()
    assert "is not a gpud trace" in refusal(b"")
    assert "gunzip it" in refusal(gzip.compress(b""))
    assert "cut off or damaged" in refusal(GPT2.read_bytes()[:5000])
    path.write_bytes(GPT2.read_bytes())
    assert gpud.open(path.name).report("gpus")
    set_pragma("user_version = 1000")
    newest = refusal().partition("has trace format")[2]
    assert newest and newest in node.ctl("report", "--file", path, status=1).stderr
    set_pragma("application_id = 0")
    assert "is not a gpud trace" in refusal()


def test_plain_queries_need_neither_gpuctl_nor_pandas(node):
    script = f"""
        sys.modules["pandas"] = None
        rows = gpud.open({str(GPT2)!r}).sql("SELECT state FROM session")
        print(rows)
        rows.to_pandas()
    """
    result = python(node, script, env={"GPUD_PREFIX": "/"}, status=1)
    assert result.stdout == "[('complete',)]\n" and "pip install pandas" in result.stderr


@pytest.mark.long
def test_a_frame_keeps_times_exact_beside_nulls(node):
    program = find_program("python", READERS / "python/installed").with_name("bin") / "python"
    script = f"""
        trace = gpud.open({str(GPT2)!r})
        frame = trace.sql("SELECT 1 << 62 | 1 a, 0.5 a, 'x' b UNION ALL SELECT NULL, 1, NULL")
        frame = frame.to_pandas()
        print(list(frame.columns), list(map(str, frame.dtypes))[:2], frame.iloc[0, 0])
        print(trace.sql("SELECT name, pid FROM marks WHERE 0").to_pandas().shape)
    """
    result = python(node, script, program=program)
    assert result.stdout == f"['a', 'a', 'b'] ['Int64', 'float64'] {1 << 62 | 1}\n(0, 2)\n"
