"""SIGKILL at random moments. GPUD_KILLS sets how many times."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from harness import SANITIZED, query_file, wait_until
from puppet import Puppet, assert_totals_agree, count, program

KILLS = int(os.environ.get("GPUD_KILLS", 6 if SANITIZED else 20))
BURST = "repeat 300 push r;kernel k;pop"
BUSY = "background push busy;" + "kernel k;" * 20 + "pop;sync;sleep 1"


def descriptors(node):
    return len(list(Path(f"/proc/{node.daemon.pid}/fd").iterdir()))


@pytest.mark.long
def test_killing_the_daemon_spoils_no_store_and_nothing_that_stop_confirmed(node, daemon):
    chance = random.Random(17)
    puppets = [Puppet(node, f"init;{BUSY}") for _ in range(2)]
    pids = [puppet.pid for puppet in puppets]
    confirmed = []
    for _ in range(KILLS):
        wait_until(lambda: all(map(node.is_connected, pids)), "the jobs find the daemon")
        phase = chance.choice(["starting", "recording", "stopping", "stopping", "stopped"])
        command = node.spawn(node.gpuctl, "start", *pids)
        if phase != "starting":
            session = int(command.communicate()[0])
            puppets[0].do(BURST)
            time.sleep(chance.uniform(0, 0.1))
        if phase.startswith("stop"):
            command = node.spawn(node.gpuctl, "stop", "-q", pids[0])
        if phase == "stopped":
            assert command.wait() == 0
        else:
            time.sleep(chance.expovariate(60))
        node.kill_daemon()
        if command.wait() == 0 and phase.startswith("stop"):
            confirmed.append(session)
        node.start_daemon()

    sessions = {row["id"]: row for row in node.listing("sessions")}
    assert {row["state"] for row in sessions.values()} == {"complete", "interrupted"}
    for session, row in sessions.items():
        # Killed before the store had its tables.
        if row["note"]:
            assert row["state"] == "interrupted" and session not in confirmed
            continue
        assert_totals_agree(node.store(session))
        reasons = query_file(node.store(session), "SELECT reason FROM losses")
        assert (("daemon_ended",) in reasons) == (row["state"] == "interrupted")
    stored = "SELECT state, count(*) FROM session, kernels WHERE range_name = 'r'"
    for session in confirmed:
        assert query_file(node.store(session), stored) == [("complete", 300)]
    print(f"{KILLS} kills, {len(sessions)} stores, {len(confirmed)} confirmed by stop")
    for puppet in puppets:
        puppet.finish()


def test_the_loss_of_a_daemon_that_was_behind_begins_where_the_rows_end(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    daemon.send_signal(signal.SIGSTOP)
    puppet.do("repeat 390000 mark m")
    log = node.state / "session-1.db-wal"
    size = log.stat().st_size
    daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: log.stat().st_size > size + 2**20, "it has stored some")
    node.kill_daemon()
    node.start_daemon()
    hole = "SELECT min(start_ns) > (SELECT max(time_ns) FROM marks) FROM losses"
    assert count(node, "marks") == 390000 or not node.value(hole)


def test_killing_a_client_keeps_what_it_had_recorded_and_marks_the_rest(node, daemon):
    chance = random.Random(18)
    before = descriptors(node)
    for session in range(1, KILLS + 1):
        puppet = Puppet(node, f"init;{BUSY}")
        assert int(node.ctl("start", puppet.pid).stdout) == session
        puppet.do(BURST)
        puppet.tell("repeat 20000 push late;kernel k;pop")
        stop = node.spawn(node.gpuctl, "stop", "-q", puppet.pid) if chance.random() < 0.5 else None
        time.sleep(chance.expovariate(40))
        puppet.process.kill()
        if stop and chance.random() < 0.3:
            stop.kill()
        node.ctl("stop", "-q", "--session", session)

        assert node.value("SELECT state FROM session") == "complete"
        assert_totals_agree(node.store(session))
        assert count(node, "api_calls", "range_name = 'r' AND attribution = 'thread'") == 300
        unexplained = """SELECT count(*) FROM api_calls c WHERE name = 'cuLaunchKernel'
            AND correlation_id NOT IN (SELECT correlation_id FROM kernels)
            AND NOT EXISTS (SELECT 1 FROM losses WHERE kind = 'device_record'
                            AND start_ns <= c.end_ns AND end_ns >= c.start_ns)"""
        assert node.value(unexplained) == node.lost("kernel")
    wait_until(lambda: descriptors(node) <= before, "the daemon has let go of everything")


def short_processes(node, total):
    one = f"{program(node, 'puppet_linked')} 'gpud_push r;gpud_pop;sleep 5;print ok'"
    return ["sh", "-c", f"seq {total} | xargs -P 16 -I x {one}"]


@pytest.mark.long
def test_a_thousand_short_processes_come_and_go_while_the_daemon_restarts(node, daemon):
    total = 100 if SANITIZED else 1000
    stayer = Puppet(node)
    crowd = node.spawn(node.gpuctl, "run", "-q", "--", *short_processes(node, total))
    wait_until(lambda: node.listing("sessions") and count(node, "ranges"), "they are traced")
    for restarts in range(1000):
        node.kill_daemon() if restarts % 2 == 0 else node.stop_daemon()
        node.start_daemon()
        if crowd.poll() is not None:
            break
        time.sleep(0.05)
    assert (crowd.communicate()[0], crowd.returncode) == (b"ok\n" * total, 0)
    assert_totals_agree(node.store(1))
    assert node.sql("SELECT reason FROM losses", "--session", 1) == [("daemon_ended",)]
    wait_until(lambda: [row["pid"] for row in node.listing("ps")] == [stayer.pid], "one is left")
    wait_until(lambda: node.is_connected(stayer.pid), "it finds the daemon")

    node.ctl("run", "-q", "--", *short_processes(node, total))
    assert node.sql("SELECT count(DISTINCT process_id), count(*) FROM ranges") == [(total, total)]
    assert count(node, "losses") == 0
