"""A kernel and its launcher in Rust, with the crate's ranges on both sides."""

import pytest
from builds import programs

LAUNCHES = 10
WARPS = LAUNCHES * 100 * 64 // 32


@pytest.fixture(scope="module")
def command(gpu):
    directory = programs("rust_launcher", "rust_kernel.ptx")
    return directory / "rust_launcher", directory / "rust_kernel.ptx"


def test_work_has_its_host_range_and_device_ranges_count_exactly(node, command):
    result = node.ctl("run", "--inspect", "ranges", "--", *command)
    assert result.stdout == "all results were right\n"
    rows = node.sql("SELECT name, kernel, entries, threads, cycles FROM device_ranges ORDER BY 1")
    print("\n", rows, result.stderr)
    assert node.sql("SELECT range_name, name, count(*) FROM kernels GROUP BY 1, 2") == [
        ("step 0", "rust_kernel", LAUNCHES // 2),
        ("step 1", "rust_kernel", LAUNCHES // 2),
    ]
    assert node.sql("SELECT range_name, bytes FROM memcpys") == [("fetch", 4 * 100 * 64)]
    assert [row[:4] for row in rows] == [
        ("called", "rust_kernel", WARPS, 32 * WARPS),
        ("quarter ¼", "rust_kernel", WARPS, 8 * WARPS),
        ("round", "rust_kernel", 4 * WARPS, 4 * 32 * WARPS),
    ]
    called, _, rounds = (row[4] for row in rows)
    assert rounds / called == pytest.approx(4, rel=0.2)
    assert node.sql("SELECT * FROM losses") == []


def test_events_count_exactly(node, command):
    result = node.ctl("explain", "--instructions", "--", *command)
    print("\n", result.stdout)
    assert "all results were right" in result.stdout + result.stderr
    events = "SELECT pmevents, sum(executed), sum(threads) FROM instruction_counts WHERE pmevents"
    assert node.sql(f"{events} GROUP BY 1") == [
        (1 << 3, 4 * WARPS, 4 * 32 * WARPS),
        (1 << 15, WARPS, 8 * WARPS),
    ]
