"""Clients that flood, stall, never read or write garbage harm only themselves."""

import contextlib
import fcntl
import mmap
import os
import random
import signal
import socket
import struct
import sys

import pytest
from harness import PATIENCE_S, ROOT, SANITIZED, children, read_line, wait_until
from puppet import ENDLESS, Puppet, assert_totals_agree, count, program, trace
from socket_client import Client

WORK = "repeat 100 push r;kernel k;pop"


def rude(node, manner, clients, **options):
    script = (ROOT / "tests/bench/rude.py").read_text()
    command = [sys.executable, "-c", script, manner, clients]
    job = node.spawn(node.gpuctl, "run", "-q", "--", *command, **options)
    assert read_line(job) == "ready"
    return job


@pytest.mark.long
def test_256_clients_lose_nothing_beside_ones_that_flood_stall_and_never_read(node, daemon):
    total = 32 if SANITIZED else 256
    neighbours = [rude(node, manner, 2) for manner in ("idle", "stalled", "deaf", "batches")]
    # The first floods its pool, in the same session as the others. All are alive at the end.
    script = f"""{program(node)} 'background mark flood' 'sleep 600000' &
        for i in $(seq {total}); do {program(node)} init '{WORK}' 'print ok;sleep 600000' & done
        wait"""
    job = node.spawn(node.gpuctl, "run", "-q", "sh", "-c", script)
    assert [read_line(job) for _ in range(total)] == ["ok"] * total
    wait_until(lambda: count(node, "processes", "1", "--session", 5) > total + 1, "all have joined")
    node.ctl("stop", "-q", "--session", 5)
    by_process = "SELECT count, count(*) FROM kernel_totals GROUP BY 1"
    assert node.sql(by_process, "--session", 5) == [(100, total)]
    assert count(node, "losses", "kind != 'mark'", "--session", 5) == 0
    assert all(neighbour.poll() is None for neighbour in neighbours)


def test_a_process_that_finds_the_queue_full_joins_later_and_the_trace_says_so(node, daemon):
    shell = node.spawn(node.gpuctl, "run", "sh", "-c", f"echo ready; read x; {program(node)} -")
    assert read_line(shell) == "ready"
    daemon.send_signal(signal.SIGSTOP)
    with contextlib.suppress(BlockingIOError):
        while True:
            with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as filler:
                filler.connect(str(node.socket))
    shell.stdin.write(b"\nmark early\n")
    assert read_line(shell) == "0"
    daemon.send_signal(signal.SIGCONT)

    def is_traced():
        shell.stdin.write(b"mark late\n")
        return read_line(shell) and count(node, "marks")

    wait_until(is_traced, "it joins")
    assert b"queue may have been full" in shell.communicate()[1]
    assert node.sql("SELECT reason, count FROM losses") == [("refused", None)]


def make_pool(chunks):
    """As proto/pool.h lays it out, with no chunk free."""
    size = 8192 + -(-chunks * 64 // 4096) * 4096 + chunks * 16384
    fd = os.memfd_create("pool", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    memory = mmap.mmap(fd, size)
    memory[:24] = struct.pack("<8sIIII", b"gpudpool", 2, 64, 16384, chunks)
    return fd, memory


def test_garbage_in_a_pool_and_then_the_socket_harms_only_its_own_session(node, daemon, pb):
    chance = random.Random(4)
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    client = Client(node, pb).greet()
    fd, memory = make_pool(64)
    client.join(node, [fd])
    os.close(fd)
    for turn in range(20):
        noise = bytes(
            chance.choice([0, 0, 1, chance.randrange(17), chance.randrange(256)])
            for _ in range(4099)
        )
        memory[12288:] = (noise * 256)[: len(memory) - 12288]
        if turn == 19:
            memory[24:8192] = (noise * 2)[: 8192 - 24]
        for chunk in range(64):
            heading = struct.pack("<IIIIQ", 3 << 30 | 256, turn * 64 + chunk + 1, 0, 1, chunk)
            memory[8192 + 64 * chunk : 8192 + 64 * chunk + 24] = heading
        if turn < 19:
            memory[64:1024] = bytes(960)
            wait_until(lambda: memory[8192 + 64 * 63 : 8196 + 64 * 63] == bytes(4), "it is read")
        puppet.do(WORK)
    with contextlib.suppress(OSError):
        client.socket.sendall(chance.randbytes(100_000))
    node.ctl("stop", "-q", "--session", 2, status=None)
    assert count(node, "losses", "reason = 'malformed'", "--session", 2) > 0
    assert node.value("PRAGMA integrity_check", "--session", 2) == "ok"

    assert (
        "2000 kernels, 0 copies, 2000 ranges, nothing lost" in node.ctl("stop", puppet.pid).stderr
    )
    assert_totals_agree(node.store(1))


def test_unfinished_frames_are_refused_at_the_limit_on_memory_by_name(node, pb):
    node.start_daemon("[limits]\nmemory_per_user = 1M\n")
    clients = [Client(node, pb).greet() for _ in range(2)]
    for client in clients:
        with contextlib.suppress(OSError):
            client.socket.sendall(struct.pack("<I", 700_000) + bytes(600_000))
    assert "memory_per_user" in clients[1].receive().error.text
    assert "nothing lost" in trace(node, "init", WORK).stderr


@pytest.mark.long
def test_another_user_who_takes_all_they_may_leaves_a_session_whole(node, users):
    alice, bob = users
    node.start_daemon("[storage]\ntotal_size = 8M\n[limits]\nmemory_per_user = 2M\n")
    trace(node, "init", WORK, user=alice)
    puppet = Puppet(node, user=alice)
    node.ctl("start", puppet.pid, user=alice)
    if node.run(sys.executable, "-V", user=bob, status=None).returncode == 0:
        rude(node, "stalled", 8, user=bob)
    for _ in range(3):
        trace(node, "repeat 600000 mark m", options=["-q", "--when-full", "wait"], user=bob)
        puppet.do(WORK)
    wait_until(lambda: len(node.listing("sessions", user=bob)) <= 2, "bob's sessions go")
    summary = node.ctl("stop", puppet.pid, user=alice).stderr
    assert "300 kernels" in summary and "nothing lost" in summary
    assert [row["state"] for row in node.listing("sessions", user=alice)] == ["complete"] * 2


@pytest.mark.parametrize("live", [True, False])
def test_ctrl_c_ends_a_query_and_frees_its_place(node, live):
    node.start_daemon("[limits]\nquery_deadline = 1h\nqueries_per_user = 1\n")
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    if not live:
        node.ctl("stop", puppet.pid)
    query = node.spawn(node.gpuctl, "sql", ENDLESS)
    runner = wait_until(lambda: node.queries(), "it runs")[0] if live else query.pid

    def has_worked():
        with open(f"/proc/{runner}/stat") as stat:
            return int(stat.read().split()[13]) > 20

    wait_until(has_worked, "the query is under way")
    query.send_signal(signal.SIGINT)
    assert query.wait(PATIENCE_S) == -signal.SIGINT
    # Not node.queries(): a process loses its arguments as it dies, and its place only once reaped.
    wait_until(lambda: runner not in children(node.daemon.pid), "the query ends")
    assert node.value("SELECT 1") == 1
