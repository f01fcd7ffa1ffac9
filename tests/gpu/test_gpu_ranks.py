"""Two real NCCL ranks, on one GPU."""

from harness import ROOT, read_line, wait_until
from jobs import finish_job, wait_for_release

RANK = ROOT / "tests/workloads/nccl_rank.py"
CALLS = "SELECT DISTINCT rank, operation, bytes, peer FROM collectives ORDER BY 1, 2"
SHARED = [("AllGather", 1 << 20, None), ("AllReduce", 4 << 20, None), ("Broadcast", 64 << 10, 0)]
EXPECTED = [(0, *call) for call in [*SHARED, ("Send", 4096, 1)]] + [
    (1, *call) for call in [*SHARED, ("Recv", 4096, 0)]
]


def check_calls(node, *words):
    print("\n", node.ctl("report", "collectives", "communication", *words).stdout)
    assert node.sql(CALLS, *words) == EXPECTED
    shared = """SELECT count(DISTINCT rank) FROM collectives WHERE operation = 'AllReduce'
                GROUP BY communicator"""
    assert node.sql(shared, *words) == [(2,)]
    rows = node.listing("report", "collectives", *words)
    assert all(row["gpu_ns"] for row in rows), rows


def test_calls_of_ranks_that_gpuctl_runs(node, torch):
    both = f"for r in 0 1; do RANK=$r python3 {RANK} . 20 & done; wait"
    assert node.ctl("run", "--", "sh", "-c", both).stdout.count("all results were right") == 2
    check_calls(node)
    counts = "SELECT count(*) FROM collectives WHERE operation = 'AllReduce' GROUP BY rank"
    assert node.sql(counts) == [(21,), (21,)]


def test_ranks_that_watch_attaches_to_share_windows(node, torch):
    node.start_daemon()
    env = {"GPUD_SOCKET": "/nowhere", "TORCHELASTIC_RUN_ID": "pair"}
    ranks = [
        node.spawn("python3", RANK, node.directory, env=env | {"RANK": str(rank)})
        for rank in range(2)
    ]
    for rank in ranks:
        assert read_line(rank, 120) == "ready", rank.stderr.read().decode()
    node.ctl("watch", "add", "r", "--attach", "--command", node.directory, "--budget", "15%")
    wait_until(lambda: all(node.is_connected(rank.pid) for rank in ranks), "both are attached")
    window = node.wait_for_sessions("window", 4)[-1]
    assert window["job"] == "pair"
    check_calls(node, "--session", window["id"])
    print(node.ctl("watch").stdout, node.ctl("report", "windows").stdout)
    node.ctl("watch", "rm", "r")
    for rank in ranks:
        wait_for_release(node, rank.pid)
    (node.directory / "stop").touch()
    for rank in ranks:
        finish_job(rank)
