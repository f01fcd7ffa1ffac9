"""What every export has in common. tests/readers has the tests with each format's real reader."""

import contextlib
import gzip
import json
import resource
import sqlite3

import pytest
from harness import query_file
from puppet import trace
from sketch import GPT2, ODD_NAMES, Sketch, oddly_named

FORMATS = ["html", "perfetto", "kineto", "nsys", "pprof", "folded"]


def export(node, to, *words, name="out", **options):
    node.ctl("export", "--to", to, "-o", name, *words, **options)
    return node.directory / name


def test_folded_stacks_add_up_to_the_ranges(node):
    stacks = [line.rsplit(" ", 1) for line in export(node, "folded", GPT2).read_text().splitlines()]
    for name, gpu_ns in query_file(GPT2, "SELECT name, gpu_ns FROM range_totals"):
        assert sum(int(ns) for stack, ns in stacks if name in stack.split(";")[:-1]) == gpu_ns
    assert any(stack.startswith("step;backward;") for stack, _ in stacks)


def test_names_stay_text(node):
    path = oddly_named(node)
    events = json.loads(export(node, "kineto", path).read_text())["traceEvents"]
    for category in ("kernel", "user_annotation"):
        assert {event["name"] for event in events if event["cat"] == category} == set(ODD_NAMES)
    texts = query_file(export(node, "nsys", path), "SELECT DISTINCT text FROM NVTX_EVENTS")
    assert {text for (text,) in texts} == set(ODD_NAMES)
    lines = export(node, "folded", path).read_text().split("\n")[:-1]
    assert [(line.count(";"), "\x1b" in line) for line in lines] == [(1, False)] * len(ODD_NAMES)
    page = export(node, "html", path).read_text()
    assert page.count("</script>") == 3 and "<img" not in page
    for to in ("perfetto", "pprof"):
        data = export(node, to, path).read_bytes()
        data = gzip.decompress(data) if to == "pprof" else data
        assert all(name.encode() in data for name in ODD_NAMES)


def test_work_finds_its_own_launch_among_processes_with_one_pid(node):
    sketch = Sketch()
    for process in (2, 3):
        sketch.calls = 0
        sketch.become(process, pid=77, tid=77)
        sketch.kernel("k", 5)
        sketch.wait(1000)
    path = sketch.save(node)
    delays = """SELECT k.start - r.start FROM CUPTI_ACTIVITY_KIND_KERNEL k
        JOIN CUPTI_ACTIVITY_KIND_RUNTIME r USING (correlationId)
        WHERE k.globalPid = r.globalTid - 77 AND k.globalPid = (1 << 48) + (77 << 24)"""
    assert query_file(export(node, "nsys", path), delays) == [(6000,), (6000,)]
    events = json.loads(export(node, "kineto", path).read_text())["traceEvents"]
    arrows = sorted((event["id"], event["ts"]) for event in events if event["cat"] == "ac2g")
    assert [time for _, time in arrows] == [1000, 1006, 2004, 2010]


def test_a_kineto_file_has_the_rank_that_used_its_gpu(node):
    sketch = Sketch()
    for process in (1, 2):
        sketch.become(process)
        sketch.kernel("k", 5, gpu=process - 1)
    path = sketch.save(node)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE raw_processes SET rank = id + 3")
    assert "one rank's" in node.ctl("export", "--to", "kineto", "-o", "all", path).stderr
    export(node, "kineto", path, "--device", 1, name="%r.json")
    kineto = json.loads((node.directory / "5.json").read_text())
    assert kineto["distributedInfo"] == {"rank": 5}
    assert {event["pid"] for event in kineto["traceEvents"] if event["ph"] == "X"} == {
        200,
        10**9 + 1,
    }


def test_an_export_keeps_a_files_mode_and_appends_to_standard_output(node):
    private = node.directory / "out"
    private.touch(0o600)
    stacks = export(node, "folded", GPT2).read_text()
    assert private.stat().st_mode & 0o777 == 0o600
    with private.open("a") as log:
        words = ["export", "--to", "folded", "-o", "/dev/stdout", GPT2]
        assert node.spawn(node.gpuctl, *words, stdout=log).wait() == 0
    assert private.read_text() == 2 * stacks


@pytest.mark.parametrize("to", FORMATS)
def test_an_export_appears_whole_or_not_at_all(node, to):
    (node.directory / "out").write_text("earlier")
    limit = (resource.RLIMIT_FSIZE, (2000, 2000))
    before = set(node.directory.iterdir())
    words = ["export", "--to", to, GPT2, "-o"]
    result = node.ctl(*words, "out", status=1, preexec_fn=lambda: resource.setrlimit(*limit))
    assert "cannot" in result.stderr and set(node.directory.iterdir()) == before
    assert (node.directory / "out").read_text() == "earlier"
    assert "No space left" in node.ctl(*words, "/dev/full", status=1).stderr
    plain = export(node, to, GPT2).read_bytes()
    packed = export(node, to, GPT2, name="out.gz").read_bytes()
    assert plain == (packed if to == "pprof" else gzip.decompress(packed))


@pytest.mark.parametrize("to", FORMATS)
def test_a_trace_with_little_in_it_is_exported(node, to):
    trace(node, "mark alone;push open")
    assert export(node, to).stat().st_size or to == "folded"


def test_an_export_never_replaces_its_trace(node):
    path = oddly_named(node)
    (node.directory / "link").symlink_to(path)
    result = node.ctl("export", "--to", "nsys", "-o", "link", path, status=1)
    assert "is the trace itself" in result.stderr
    with pytest.raises(sqlite3.OperationalError):
        query_file(path, "SELECT * FROM StringIds")


@pytest.mark.parametrize("words", [["-o", "x"], ["--to", "pdf", "-o", "x"], ["--to", "html"]])
def test_wrong_usage(node, words):
    assert "see gpuctl export --help" in node.ctl("export", GPT2, *words, status=2).stderr
