"""Many GPUs, and jobs of many ranks."""

import pytest
from harness import Node, query_file, wait_until
from puppet import Puppet, trace
from sketch import recorded

ALL_REDUCE = "call libnccl.so.2"
COMMUNICATOR = str(2**64 - 2)


def start_rank(node, rank, ranks, run):
    env = {"RANK": str(rank), "WORLD_SIZE": str(ranks), "CUDA_VISIBLE_DEVICES": str(7 - rank)}
    env |= {"TORCHELASTIC_RUN_ID": "train"} | ({} if run else {"GPUD_SOCKET": "/nowhere"})
    step = f"push step;kernel 5000 compute;sync;{ALL_REDUCE};pop"
    return Puppet(node, f"init;background {step}", run=run, env=env)


def test_eight_ranks_in_lock_step_share_each_window(node, daemon):
    """Half of them are attached to, after NCCL has registered what its ranges mean."""
    ranks = [start_rank(node, rank, 8, ("--idle",) if rank % 2 else None) for rank in range(8)]
    node.ctl("watch", "add", "--attach", "--window", "500ms", "--budget", "40%")
    wait_until(lambda: all(node.is_connected(rank.pid) for rank in ranks), "all are connected")
    seen = len(node.listing("sessions", "--all"))
    words = ("--session", node.wait_for_sessions("window", seen + 1)[-1]["id"])

    [job] = node.listing("watch", "jobs")
    assert (job["job"], len(job["pids"].split(","))) == ("train", 8)
    assert node.sql(
        "SELECT DISTINCT job, rank, pid, device FROM kernels "
        "JOIN processes USING (process_id, pid) ORDER BY rank",
        *words,
    ) == [("train", rank, ranks[rank].pid, 7 - rank) for rank in range(8)]
    assert node.value("SELECT count(DISTINCT uuid) FROM process_devices", *words) == 8
    [row] = node.listing("report", "collectives", *words)
    assert (row["operation"], row["communicator"], row["ranks"]) == ("AllReduce", COMMUNICATOR, 8)
    assert (row["median_size_bytes"], row["median_ns"]) == (1 << 20, 2000000)
    assert node.sql("SELECT * FROM losses", *words) == []
    most = "SELECT max(processes) FROM summaries"
    wait_until(lambda: node.value(most, "--history") == 8, "the history has all eight")


def test_a_jobs_nodes_come_to_the_same_windows(node, daemon):
    (directory := node.directory / "other").mkdir()
    other = Node(directory)
    other.env = node.env | {"GPUD_SOCKET": str(other.socket)}
    try:
        other.start_daemon()
        for machine, rank in ((node, "0"), (other, "1")):
            Puppet(machine, env={"RANK": rank, "SLURM_JOB_ID": "9"})
            machine.ctl("watch", "add", "--window", "100ms", "--budget", "50%")
        windows = [machine.wait_for_sessions("window", 4) for machine in (node, other)]
    finally:
        other.close()
    # The period is 750 ms, and a busy machine can make any one window late.
    phases = [min(row["start_ns"] for row in rows) for rows in windows]
    late_ns = [
        min((row["start_ns"] - phases[0] + 375000000) % 750000000 for row in rows)
        for rows in windows
    ]
    assert abs(late_ns[0] - late_ns[1]) < 50e6


def test_communication_is_hidden_only_by_the_processs_own_kernels(node):
    trace(node, f"init;{ALL_REDUCE};kernel 300000 long;{ALL_REDUCE};sync;memory;sync")
    [row] = node.listing("report", "communication")
    [peers] = node.listing("report", "peers")
    assert (peers["from_gpu"], peers["to_gpu"], peers["moved_bytes"]) == (0, 1, 3000)
    assert row["communication_ns"] - peers["total_ns"] == 4000000
    assert row["exposed_ns"] - peers["total_ns"] == 2000000
    assert node.sql("SELECT DISTINCT operation, bytes, communicator FROM collectives") == [
        ("AllReduce", 1 << 20, COMMUNICATOR)
    ]


def test_real_nccl_calls_have_their_sizes_and_all_of_their_kernels_time(node):
    path = recorded(node, "nccl-h100", "")
    rows = node.listing("report", "collectives", path)
    assert {row["operation"]: (row["calls"], row["median_size_bytes"]) for row in rows} == {
        "AllReduce": (82, 4 << 20),
        "AllGather": (82, 1 << 20),
        "Broadcast": (82, 64 << 10),
        "Send": (41, 4096),
        "Recv": (41, 4096),
    }
    in_nccl = "SELECT sum(duration_ns) FROM kernels WHERE name LIKE 'nccl%'"
    assert query_file(path, in_nccl) == [(sum(row["gpu_ns"] for row in rows),)]


def test_a_mig_instance_is_known_by_its_uuid_and_its_gpus_number(node):
    uuid = "MIG-a9a9a9a9-a9a9-a9a9-a9a9-a9a9a9a9a9a9"
    trace(node, "init;kernel k", env={"CUDA_VISIBLE_DEVICES": uuid})
    assert node.sql("SELECT ordinal, device, uuid FROM process_devices") == [(0, 7, uuid)]


@pytest.mark.parametrize(
    "env, job, rank",
    [
        ("SLURM_JOB_ID=12 SLURM_PROCID=3", "12", 3),
        ("SLURM_JOB_ID=12 SLURM_PROCID=0 RANK=5 TORCHELASTIC_RUN_ID=x", "12", 5),
        ("TORCHELASTIC_RUN_ID=none MASTER_ADDR=head MASTER_PORT=29500 RANK=1", "head:29500", 1),
        ("PMIX_NAMESPACE=prterun-a-7@1 OMPI_COMM_WORLD_RANK=2", "prterun-a-7@1", 2),
        ("HOSTNAME=tune-4 JOB_COMPLETION_INDEX=4", "tune", 4),
        ("GPUD_JOB=../a/b SLURM_JOB_ID=12", ".._a_b", None),
        ("GPUD_JOB=..", "__", None),
    ],
)
def test_job_and_rank_come_from_the_launcher(node, env, job, rank):
    trace(node, "init", env=dict(pair.split("=") for pair in env.split()))
    assert node.sql("SELECT job, rank FROM processes") == [(job, rank)]
