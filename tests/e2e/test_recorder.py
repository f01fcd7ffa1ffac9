"""The flight recorder, and what is saved from it."""

import re
import signal

import pytest
from harness import ROOT, query_file, wait_until
from puppet import Puppet, assert_totals_agree, count

STEP = "push step;kernel 2000 work;memory;mark m;pop;sync"
HANG = "push step;push exchange;kernel 600000000 spin;kernel behind"


def recorded(node, *settings, keep="1s", script=STEP):
    node.ctl("watch", "add", "r", "--record", keep, *settings)
    puppet = Puppet(node, f"init;background {script}")
    return puppet, node.wait_for_recorder(puppet.pid)


def stuck(node, *words):
    rows = node.listing("report", "hang", *words)
    return [(row["place"], row["state"], row["kernel"], row["ranges"]) for row in rows]


def test_only_the_last_seconds_are_kept_and_a_snapshot_is_a_whole_trace(node, daemon):
    puppet, recorder = recorded(node, "--window", "200ms", "--budget", "100%")
    first_ns = node.value("SELECT min(start_ns) FROM kernels", *recorder)
    wait_until(
        lambda: node.value("SELECT min(start_ns) FROM kernels", *recorder) > first_ns,
        "old kernels are dropped",
    )
    assert count(node, "losses", "reason = 'aged_out'", *recorder) == 1
    assert "is watch's" in node.ctl("stop", *recorder, status=1).stderr
    assert "work" in node.ctl("top", "kernels", "--interval", "500ms").stdout

    session = int(node.ctl("snapshot", "-o", "last.db").stdout)
    assert_totals_agree(node.directory / "last.db")
    assert node.sql("SELECT id, duration_ns / 100000000 FROM session") in (
        [(session, tenths)] for tenths in range(10, 15)
    )
    assert node.sql("SELECT DISTINCT name, range_name FROM kernels") == [("work", "step")]
    assert node.sql("SELECT * FROM losses") == stuck(node) == []
    assert all(count(node, view) for view in ("memcpys", "marks", "syncs", "device_samples"))
    assert "Steps" in node.ctl("report").stdout
    for to in ("html", "perfetto", "kineto", "nsys", "pprof"):
        node.ctl("export", "--to", to, "-o", f"last.{to}")
    assert node.sql("SELECT name FROM kernel_totals", "--history") == [("work",)]

    node.ctl("watch", "rm", "r")
    wait_until(lambda: not list(node.state.glob(f"session-{recorder[1]}.*")), "it is deleted")
    wait_until(lambda: node.process(puppet.pid)["cupti"] == "off", "CUPTI is released")
    puppet.finish()


def test_a_snapshot_copies_every_table(node, daemon):
    recorded(node)
    session = int(node.ctl("snapshot").stdout)
    tables = query_file(node.store(session), "SELECT name FROM sqlite_master WHERE type = 'table'")
    script = (ROOT / "daemon/store/snapshot.sql").read_text()
    not_copied = {name for (name,) in tables} - set(re.findall(r"INTO (raw_\w+)", script))
    # A recorder neither looks into kernels nor takes stacks.
    for part in ("inspection", "call_stacks"):
        not_copied -= set(
            re.findall(r"TABLE (\w+)", (ROOT / f"daemon/store/{part}.sql").read_text())
        )
    assert not_copied == {"raw_session", "raw_fleet", "raw_unmatched"}


def test_a_hang_keeps_what_led_up_to_it_and_an_overrun_saves_that(node, daemon):
    puppet, _ = recorded(node, "--overrun", "exch*=300ms")
    puppet.do(f"join;{HANG}")
    [snapshot] = node.wait_for_sessions("snapshot")
    assert snapshot["reason"] == "range exch* ran for over 300 ms"
    expected = [
        (1, "unfinished", "spin", "step > exchange"),
        (2, "unfinished", "behind", "step > exchange"),
    ]
    assert stuck(node) == expected

    puppet.do("sleep 4000")
    node.ctl("snapshot", puppet.pid)
    assert stuck(node) == expected
    assert count(node, "kernels", "name = 'work'") > 0
    assert "step" in node.ctl("report", "open-ranges").stdout
    assert len(node.sessions("snapshot")) == 2


def test_a_kill_leaves_a_snapshot_that_names_the_launch(node, daemon):
    puppet, _ = recorded(node, keep="30s")
    puppet.do(f"join;{HANG}")
    puppet.process.kill()
    [snapshot] = node.wait_for_sessions("snapshot")
    assert snapshot["reason"] == f"process {puppet.pid} was killed by signal {signal.SIGKILL:d}"
    assert [row[1:] for row in stuck(node)[-2:]] == [
        ("unconfirmed", "spin", "step > exchange"),
        ("unconfirmed", "behind", "step > exchange"),
    ]


@pytest.mark.parametrize("status", [0, 3])
def test_an_exit_is_saved_only_if_it_is_a_failure(node, daemon, status):
    puppet, recorder = recorded(node)
    puppet.do("fork mark helper;raise 9")
    puppet.tell(f"join;exit {status}")
    puppet.finish(status)
    node.ctl("watch", "rm", "r")
    wait_until(lambda: recorder[1] not in [r["id"] for r in node.listing("sessions")], "it is gone")
    reasons = [row["reason"] for row in node.sessions("snapshot")]
    assert reasons == ([f"process {puppet.pid} exited with status 3"] if status else [])


def test_xid_errors_are_saved_but_not_each_of_a_storm(node, daemon):
    _, recorder = recorded(node, keep="30s")
    wait_until(lambda: count(node, "device_samples", "1", *recorder), "the GPU is sampled")
    for number in (1, 2):
        (node.directory / "gpus/xid.0").write_text("79")
        wait_until(lambda n=number: count(node, "device_errors", "1", *recorder) == n, "it is seen")
    node.wait_for_sessions("snapshot")
    node.stop_daemon()
    [snapshot] = node.listing("sessions", "--state-dir", node.state)
    assert snapshot["reason"] == "GPU 0 reported Xid error 79"


def test_recording_resumes_after_a_users_session(node, daemon):
    puppet, recorder = recorded(node, keep="30s")
    node.ctl("start", puppet.pid)
    puppet.do("kernel during;sync")
    assert "does not see the processes" in node.ctl("watch").stdout
    node.ctl("stop", puppet.pid)
    assert count(node, "kernels", "name = 'during'") == 1
    resumed = "name = 'after'"
    wait_until(
        lambda: puppet.do("kernel after;sync") == 0 and count(node, "kernels", resumed, *recorder),
        "the recorder has the process again",
    )
    node.ctl("snapshot")
    assert count(node, "kernels", "name = 'during'") == 0
    assert "taken over" in node.diagnostics()


def test_what_a_dead_daemon_had_recorded_becomes_a_snapshot(node, daemon):
    puppet, recorder = recorded(node)
    node.kill_daemon()
    node.start_daemon()
    [left] = node.sessions("snapshot", "interrupted")
    assert (left["id"], left["reason"]) == (recorder[1], "the daemon or the node went down")
    assert count(node, "kernels", "1", *recorder) > 0
    assert node.wait_for_recorder(puppet.pid) != recorder


def test_without_a_recorder_snapshot_says_how_to_get_one(node, daemon):
    assert "--record 30s" in node.ctl("snapshot", status=1).stderr


def test_a_hang_in_the_pause_after_an_overrun_is_saved_when_that_ends(node, daemon):
    puppet, _ = recorded(node, "--overrun", "exchange=200ms", keep="2s")
    puppet.do(f"join;push exchange;sleep 500;pop;{HANG}")
    node.wait_for_sessions("snapshot", 2)
    assert stuck(node)[0] == (1, "unfinished", "spin", "step > exchange")


def test_a_recorder_that_ends_during_a_hang_is_saved(node, daemon):
    puppet, recorder = recorded(node)
    puppet.do(f"join;{HANG};sleep 600")
    wait_until(lambda: count(node, "unfinished", "state = 'unfinished'", *recorder), "it is stuck")
    node.stop_daemon()
    state = ("--state-dir", node.state)
    assert stuck(node, *state)[0] == (1, "unfinished", "spin", "step > exchange")
    said = node.ctl("report", *state).stderr
    assert "ended while a launch was stuck" in said and "gpuctl report hang" in said


def test_a_snapshot_has_the_names_that_it_uses_and_no_others(node, daemon):
    puppet, _ = recorded(node, script=f"{STEP};kernel 1000 outside;sync")
    puppet.do("name_thread main;push early;pop;sleep 1500")
    node.ctl("snapshot")
    assert count(node, "raw_strings", "text = 'early'") == 0
    for view in ("kernels", "ranges", "marks", "api_calls", "devices"):
        assert count(node, view, "name IS NULL") == 0 < count(node, view)
    assert count(node, "threads", "name = 'main'") == count(node, "processes", "command != ''") == 1
    assert "(outside all ranges)" in node.ctl("snapshot").stderr


def test_no_recorder_takes_the_last_of_a_gpus_memory(node, daemon):
    (node.directory / "gpus/full.0").touch()
    puppet = Puppet(node, "init;background kernel k;sync;sleep 5")
    node.ctl("watch", "add", "--record", "1s")
    wait_until(lambda: "a GPU has under 128M free" in node.ctl("watch").stdout, "it says so")
    assert node.process(puppet.pid)["cupti"] == "off"
    (node.directory / "gpus/full.0").unlink()
    node.wait_for_recorder(puppet.pid)
