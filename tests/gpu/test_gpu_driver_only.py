"""A program that has only the driver's API, and that through dlopen."""

from pathlib import Path

import pytest
from builds import program
from harness import read_line
from jobs import finish_job, launch

ROUNDS = 3
BYTES = 1 << 20
pytestmark = pytest.mark.parametrize("lookup", ["dlsym", "proc", "proc_per_thread"])


@pytest.fixture(scope="module")
def driver_only(gpu):
    return program("driver_only")


def check_all_is_there(node):
    assert node.sql("SELECT name, grid_x, block_x, count(*) FROM kernels GROUP BY 1, 2, 3") == [
        ("early", 1024, 256, 20 * ROUNDS),
        ("late", 1024, 256, 20 * ROUNDS),
    ], node.diagnostics()
    assert node.sql("SELECT kind, bytes, count(*) FROM memcpys GROUP BY 1, 2") == [
        ("DtoD", BYTES // 2, ROUNDS),
        ("DtoH", BYTES, ROUNDS),
        ("HtoD", BYTES, ROUNDS),
    ]
    assert node.sql("SELECT bytes, count(*) FROM memsets GROUP BY 1") == [(BYTES, 2 * ROUNDS)]
    blocks = f"SELECT operation, count(*) FROM allocations WHERE bytes = {BYTES} GROUP BY 1"
    assert node.sql(blocks) == [("allocate", 2 * ROUNDS), ("free", 2 * ROUNDS)]
    assert node.value("SELECT count(*) FROM syncs") == 2 * ROUNDS
    assert node.value("SELECT count(DISTINCT stream) FROM kernels") == 2
    assert node.sql("SELECT * FROM gpu_work WHERE launch_ns IS NULL OR start_ns < launch_ns") == []
    assert node.sql("SELECT * FROM losses") == []
    assert node.sql("SELECT * FROM diagnostics WHERE severity != 'info'") == []


def do_rounds(job, count):
    for _ in range(count):
        job.stdin.write(b"\n")
        assert read_line(job) == "done", job.stderr.read().decode()


def test_it_is_traced_in_full_under_run(node, driver_only, lookup):
    result = node.ctl("run", "--", driver_only, lookup, input="\n" * ROUNDS)
    assert result.stdout.endswith("all results were right\n")
    check_all_is_there(node)


def test_it_is_traced_in_full_after_an_attach(node, driver_only, lookup):
    node.start_daemon()
    job = launch(node, driver_only, lookup)
    do_rounds(job, 1)
    assert "libcudart" not in Path(f"/proc/{job.pid}/maps").read_text()
    node.ctl("start", job.pid)
    do_rounds(job, ROUNDS)
    node.ctl("stop", job.pid)
    check_all_is_there(node)
    do_rounds(job, 1)
    finish_job(job)
