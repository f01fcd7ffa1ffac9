"""Users are kept apart."""

import os

from harness import wait_until
from puppet import Puppet, count, trace


def test_a_user_reaches_only_their_own_processes_and_sessions(node, users):
    alice, bob = users
    node.start_daemon()
    puppet = Puppet(node, user=alice)
    assert "another user" in node.ctl("start", puppet.pid, user=bob, status=1).stderr
    assert node.ctl("start", puppet.pid, user=alice).stdout == "1\n"
    puppet.do("kernel k;sync")
    wait_until(lambda: node.value("SELECT count(*) FROM kernels", user=alice), "a live query works")

    def assert_hidden_from_bob():
        [seen] = node.listing("ps", user=bob)
        assert (seen["reach"], seen["state"], seen["session"]) == ("none", None, None)
        assert node.listing("sessions", user=bob) == []
        assert node.listing("status", user=bob)[0]["stored_bytes"] == 0
        for words in (["sql", "--session", 1, "SELECT 1"], ["stop", "--session", 1], ["rm", 1]):
            assert "you have no session 1" in node.ctl(*words, user=bob, status=1).stderr
        assert "no sessions" in node.ctl("sql", "SELECT 1", user=bob, status=1).stderr
        node.ctl("stop", puppet.pid, user=bob, status=1)
        node.run("cat", store, user=bob, status=1)

    store = node.store(1)
    assert_hidden_from_bob()
    node.run("cat", store, user=alice, status=1)
    node.ctl("stop", puppet.pid, user=alice)
    assert_hidden_from_bob()

    query = "SELECT name FROM kernels"
    assert node.run("sqlite3", "-readonly", store, query, user=alice).stdout == "k\n"
    node.run("truncate", "-s", "1G", store, user=alice, status=1)
    assert count(node, "kernels", "1", "--session", 1) == 1
    node.ctl("rm", 1, user=alice)
    assert not store.exists()


def test_the_admin_group_acts_for_all(node, users):
    alice, bob = users
    node.start_daemon(f"[daemon]\nadmin_group = {bob}\n")
    puppet = Puppet(node, user=alice)
    node.ctl("start", puppet.pid, user=bob)
    assert "traced by another user" in node.ctl("stop", puppet.pid, user=alice, status=1).stderr
    node.ctl("stop", puppet.pid, user=bob)
    trace(node, "mark m", user=alice)
    assert [row["user"] for row in node.listing("sessions", user=bob)] == [str(bob), str(alice)]


def test_a_session_cannot_be_joined_without_its_token(node, users):
    alice, bob = users
    node.start_daemon()
    owner = Puppet(node, "mark own", run=[], user=alice)
    env = {"GPUD_SESSION": "1:1234:"}
    intruder = Puppet(node, "gpud_mark forged", run=None, name="puppet_linked", env=env, user=bob)
    intruder.finish()
    owner.finish()
    assert node.sql("SELECT name FROM marks", user=alice) == [("own",)]


def test_an_ordinary_user_needs_no_daemon_or_runs_their_own(node, users):
    alice, bob = users
    os.chown(node.directory, alice, alice)
    trace(node, "init;kernel k", user=alice)
    assert node.value("SELECT count(*) FROM kernels", user=alice) == 1

    node.start_daemon(user=alice)
    puppet = Puppet(node, user=alice)
    node.ctl("start", puppet.pid, user=alice)
    assert node.value("SELECT state FROM session", user=alice) == "recording"
    assert "Permission denied" in node.ctl("status", user=bob, status=1).stderr
