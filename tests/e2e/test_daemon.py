"""The daemon's own life: many sessions, signals, crashes and limits."""

import os
import signal
import sqlite3
from pathlib import Path

import pytest
from harness import children, query_file, wait_until
from puppet import ENDLESS, Puppet, count, program, trace


def states(node):
    return [row["state"] for row in node.listing("sessions")]


def test_many_sessions_run_at_once_and_stay_apart(node, daemon):
    puppets = [Puppet(node) for _ in range(8)]
    ids = [node.ctl("start", puppet.pid).stdout for puppet in puppets[:6]]
    ids.append(node.ctl("start", puppets[6].pid, puppets[7].pid, puppets[7].pid).stdout)
    assert ids == [f"{number}\n" for number in range(1, 8)]
    for puppet in puppets:
        puppet.do(f"push {puppet.pid};kernel k;pop")
    [status] = node.listing("status")
    assert (status["pid"], status["processes"], status["recording"]) == (daemon.pid, 8, 7)

    assert "another session" in node.ctl("stop", puppets[0].pid, puppets[1].pid, status=1).stderr
    for number, members in enumerate([[puppet] for puppet in puppets[:6]] + [puppets[6:]], 1):
        node.ctl("stop", members[0].pid)
        rows = node.sql("SELECT pid, range_name FROM kernels ORDER BY 1", "--session", number)
        assert rows == sorted((puppet.pid, str(puppet.pid)) for puppet in members)


def test_a_duration_ends_the_session(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", "--duration", "300ms", puppet.pid)
    wait_until(lambda: states(node) == ["complete"], "the session ends")
    assert node.value("SELECT duration_ns FROM session") >= 300e6
    assert "none that was launched" in node.diagnostics()

    # It can still be fetched by its PID, even once the process has gone.
    puppet.finish()
    node.ctl("stop", puppet.pid, "-o", "saved.db")
    assert query_file(node.directory / "saved.db", "SELECT id FROM session") == [(1,)]


def test_start_may_follow_run_idle_at_once(node, daemon):
    job = node.spawn("sh", "-c", f"sleep .1; exec {node.gpuctl} run --idle {program(node)} init -")
    node.ctl("start", job.pid)
    row = node.process(job.pid)
    assert (row["command"], row["state"]) == ("puppet", "recording")


def test_run_does_without_a_suspended_daemon(node, daemon):
    daemon.send_signal(signal.SIGSTOP)
    result = trace(node, "print ran")
    assert result.stdout == "ran\n" and "a private one is used" in result.stderr


def test_a_prepared_process_can_be_started_before_its_first_call(node, daemon):
    puppet = Puppet(node, script="")
    assert "not recording yet" in node.ctl("start", puppet.pid).stderr
    assert "never connected" in node.ctl("stop", puppet.pid).stderr
    node.ctl("start", puppet.pid)
    puppet.do("init")
    wait_until(lambda: puppet.do("kernel k;sync") == 0 and count(node, "kernels"), "kernels show")


def test_a_suspended_process_does_not_hold_up_a_stop(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("mark m;kernel 600000000 endless")
    puppet.process.send_signal(signal.SIGSTOP)
    assert "did not confirm" in node.ctl("stop", puppet.pid).stderr
    assert count(node, "marks") == count(node, "losses", "reason = 'unresponsive'") == 1

    puppet.process.send_signal(signal.SIGCONT)
    node.ctl("start", puppet.pid)
    puppet.do("mark again")
    node.ctl("stop", puppet.pid)
    assert node.sql("SELECT name FROM marks") == [("again",)]


def test_sigterm_stores_everything_and_cleans_up(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("repeat 1000 push r;kernel k;pop")
    node.stop_daemon()
    assert sorted(path.name for path in node.state.iterdir()) == ["catalogue.db", "session-1.db"]
    assert not node.socket.exists()
    stored = "SELECT state, count(*) FROM session, kernels"
    assert query_file(node.store(1), stored) == [("complete", 1000)]
    assert query_file(node.store(1), "SELECT reason FROM losses") == [("daemon_ended",)]
    puppet.finish()


def test_a_killed_daemon_leaves_an_interrupted_store_and_an_unharmed_job(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("repeat 500 push r;kernel k;pop")
    wait_until(lambda: count(node, "kernels") == 500, "the kernels are stored")
    node.kill_daemon()
    puppet.do("repeat 500 push r;kernel k;pop")

    stored = "SELECT state, count(*) FROM session, kernels"
    assert node.sql(stored, "--state-dir", node.state) == [("interrupted", 500)]
    assert node.listing("sessions", "--state-dir", node.state)[0]["state"] == "interrupted"
    node.start_daemon()
    assert query_file(node.store(1), stored) == [("interrupted", 500)]
    assert node.value("PRAGMA integrity_check") == "ok"
    assert node.sql("SELECT reason, count FROM losses") == [("daemon_ended", None)]

    puppet.work_until_released()
    assert node.ctl("start", puppet.pid).stdout == "2\n"
    puppet.finish()


def test_run_outlives_its_private_daemon(node):
    puppet = Puppet(node, "init;kernel k;sync", run=["-o", "saved.db"])
    wait_until(lambda: count(node, "kernels"), "the kernel is stored")
    os.kill(children(puppet.pid)[0], signal.SIGKILL)
    puppet.tell("kernel k;exit 5")
    assert "interrupted" in puppet.finish(5)
    stored = "SELECT state, count(*) > 0 FROM session, kernels"
    assert query_file(node.directory / "saved.db", stored) == [("interrupted", 1)]


def test_run_outlives_the_system_daemon(node, daemon):
    puppet = Puppet(node, run=[])
    node.kill_daemon()
    puppet.tell("kernel k;sync;exit 5")
    assert "gpuctl stop --session 1" in puppet.finish(5)


def test_a_second_daemon_does_not_take_the_socket(node, daemon):
    second = [node.gpud, "--state-dir", node.state, "--config", "/dev/null"]
    assert "another daemon" in node.run(*second, status=1).stderr
    node.ctl("status")
    precious = node.directory / "precious"
    precious.write_text("data")
    assert "not a socket" in node.run(*second, "--socket", precious, status=1).stderr
    assert precious.read_text() == "data"


def test_a_session_stops_at_its_size_limit_and_counts_what_it_drops(node):
    node.start_daemon("[storage]\nsession_size = 1M\n")
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    node.daemon.send_signal(signal.SIGSTOP)
    puppet.do("repeat 150000 push r;pop")
    node.daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: states(node) == ["interrupted"], "the session is stopped")
    assert count(node, "ranges") + node.lost("range") == 150000
    assert node.listing("sessions")[0]["size_bytes"] < 2 * 2**20
    assert "size limit" in node.diagnostics()


def test_old_sessions_are_deleted_to_keep_within_the_size_and_age_limits(node):
    node.start_daemon("[storage]\ntotal_size = 1M\n")
    for _ in range(8):
        trace(node, "repeat 1000 mark m")
    wait_until(lambda: node.listing("status")[0]["stored_bytes"] <= 2**20, "old sessions go")
    ids = [row["id"] for row in node.listing("sessions")]
    assert 1 < len(ids) < 8 and ids == list(range(ids[0], 9))

    node.stop_daemon()
    node.start_daemon("[storage]\nmax_age = 1ms\n")
    wait_until(lambda: len(list(node.state.glob("session-*"))) == 1, "all but the latest go")


def test_a_store_that_cannot_be_written_ends_the_session_and_says_why(node):
    node.start_daemon(prefix=["prlimit", "--fsize=1000000"])
    result = trace(node, "repeat 100000 unique_push;pop", "print done")
    assert result.stdout == "done\n"
    assert "is incomplete: cannot write the store" in result.stderr
    wait_until(lambda: states(node) == ["interrupted"], "the session is sealed")
    assert node.value("PRAGMA integrity_check") == "ok"
    assert count(node, "losses", "reason = 'write_failed' AND count IS NULL") == 1


def test_the_limit_on_sessions_is_named(node):
    node.start_daemon("[limits]\nsessions_per_user = 1\n")
    node.ctl("start", Puppet(node).pid)
    result = node.ctl("run", program(node), "print ran", status=1)
    assert "sessions_per_user" in result.stderr and result.stdout == ""


def test_a_live_query_is_confined_and_ends_at_its_deadline(node):
    node.start_daemon("[limits]\nquery_deadline = 2s\nqueries_per_user = 1\n")
    node.ctl("start", Puppet(node).pid)
    query = node.spawn(node.gpuctl, "sql", ENDLESS)
    [child] = wait_until(lambda: node.queries(), "the query runs")
    status = Path(f"/proc/{child}/status")
    wait_until(lambda: "Seccomp:\t2" in status.read_text(), "it is confined")
    assert "Uid:\t0" not in status.read_text()
    assert "queries_per_user" in node.ctl("sql", "SELECT 1", status=1).stderr
    assert b"query_deadline" in query.communicate()[1] and query.returncode == 1


def test_readers_cannot_keep_a_session_from_being_sealed(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    node.spawn(node.gpuctl, "sql", ENDLESS)
    wait_until(lambda: node.queries(), "the query runs")
    squatter = sqlite3.connect(node.store(1), isolation_level=None)
    squatter.executescript("BEGIN; SELECT * FROM session")
    puppet.do("mark m")
    node.ctl("stop", "-o", "saved.db", puppet.pid)
    squatter.close()
    stored = "SELECT state, name FROM session, marks"
    assert (
        query_file(node.directory / "saved.db", stored) == node.sql(stored) == [("complete", "m")]
    )


def test_a_seal_that_fails_is_tried_again(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("repeat 20000 mark m")
    wait_until(lambda: count(node, "marks") == 20000, "the marks are stored")
    node.kill_daemon()
    node.start_daemon(prefix=["prlimit", "--fsize=65536"])
    node.stop_daemon()
    node.start_daemon()
    assert node.sql("SELECT state, count(*) FROM session, marks") == [("interrupted", 20000)]


def test_a_query_that_makes_the_log_grow_is_ended(node):
    node.start_daemon("[storage]\nsession_size = 24M\n[limits]\nquery_deadline = 1h")
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    node.spawn(node.gpuctl, "sql", ENDLESS)
    [child] = wait_until(lambda: node.queries(), "the query runs")
    wait_until(lambda: "Seccomp:\t2" in Path(f"/proc/{child}/status").read_text(), "it reads")
    puppet.do("repeat 300000 mark m")
    wait_until(lambda: child not in node.queries(), "the query is ended")
    assert states(node) == ["recording"]
    slow = ENDLESS.replace("SELECT x FROM c", "SELECT x + 1 FROM c LIMIT 1000000")
    wait_until(lambda: node.ctl("sql", slow, status=None).returncode == 0, "others may query")


@pytest.mark.parametrize(
    "config, prefix",
    [("[limits]\nconnections_per_user = 4", []), ("", ["prlimit", "--nofile=30"])],
)
def test_processes_that_the_daemon_has_no_room_for_are_not_lost_in_silence(node, config, prefix):
    node.start_daemon(config, prefix)
    workers = f"for i in $(seq 12); do {program(node)} 'mark m;sleep 500' & done; wait"
    node.ctl("run", "sh", "-c", workers)
    assert count(node, "marks") == 12 or count(node, "losses", "reason = 'refused'") > 0


@pytest.mark.long
def test_a_process_that_never_answers_is_a_loss(node, daemon):
    puppet = Puppet(node)
    puppet.process.send_signal(signal.SIGSTOP)
    node.ctl("start", puppet.pid)
    assert "never initialised" not in node.ctl("stop", puppet.pid).stderr
    assert node.sql("SELECT reason, count FROM losses") == [("unresponsive", None)]


def test_a_private_daemons_session_is_not_said_to_be_stopped(node):
    Puppet(node, run=["--state-dir", node.state])
    node.start_daemon()
    assert "is not sealed" in node.ctl("stop", "--session", 1, status=1).stderr
