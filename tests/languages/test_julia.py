"""Julia has tasks that change threads, and a collector that stops threads with signals."""

import shutil

import pytest
from harness import BUILD, ROOT, wait_until
from programs import LANGUAGES, find_program
from puppet import count
from rounds import BY_RANGE, UNKNOWN, Job, each_way, trace_round, warnings

TASKS = 200
pytestmark = pytest.mark.long


@pytest.fixture
def command(node, shared_nvtx):
    places = LANGUAGES / "julia/bin/julia", shutil.which("julia")
    julia = find_program("julia", *places, installer="scripts/languages julia")
    node.env["JULIA_DEPOT_PATH"] = f"{node.directory}/julia:"
    script = julia, "--startup-file=no", "--threads=4", ROOT / "tests/workloads/ranges.jl"
    return lambda api: (*script, api, shared_nvtx, BUILD / "lib/libgpud.so")


@each_way
def test_nvtx_from_tasks_and_the_collector(node, command, way):
    trace_round(node, way, *command("nvtx"))
    late = way == "attach"
    assert node.sql(BY_RANGE) == [("in_task", UNKNOWN if late else "launch", TASKS)]
    tasks = node.sql("SELECT domain, payload FROM ranges WHERE name = 'task' ORDER BY 2")
    assert tasks == [(None if late else "Main", number) for number in range(1, TASKS + 1)]
    assert count(node, "ranges", "name = 'GC'") > 0
    assert count(node, "threads", "name GLOB 'julia [0-9]'") == (0 if late else 4)
    assert warnings(node) == []


@each_way
def test_gpud_h_through_ccall(node, command, way):
    trace_round(node, way, *command("gpud"))
    assert node.sql(BY_RANGE) == [("in_task", "launch", TASKS)]
    assert count(node, "ranges", "name = 'task'") == TASKS
    assert warnings(node) == []


def test_sessions_come_and_go_while_it_is_busy(node, command):
    node.start_daemon()
    job = Job(node, *command("nvtx"))
    job.process.stdin.write(b"busy\n")
    for _ in range(10):
        node.ctl("start", "--always-release", job.pid)
        wait_until(
            lambda: count(node, "ranges", "name = 'GC'") and count(node, "kernels"), "it works"
        )
        node.ctl("stop", job.pid)
    assert job.ask() == "done"
    job.finish()
