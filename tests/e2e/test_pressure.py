"""A daemon that is paused, out of disk or behind: recorded + lost = emitted."""

import os
import signal

import pytest
from harness import is_silent, read_line, wait_until
from puppet import MAKE_GRAPH, Puppet, assert_totals_agree, count, program, trace

OVER_A_POOL = 420_000


def started(node, *options):
    puppet = Puppet(node)
    node.ctl("start", *options, puppet.pid)
    return puppet


@pytest.mark.long
def test_a_paused_daemon_costs_a_flood_only_records_and_each_is_counted(node, daemon):
    launches = 150_000
    puppet = started(node)
    daemon.send_signal(signal.SIGSTOP)
    puppet.do(f"repeat {launches} push r;kernel k;pop")
    daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: count(node, "api_calls") + node.lost("api_call") == launches, "it is read")
    puppet.do("push after;kernel last;pop")
    assert "pool_full" in node.ctl("stop", puppet.pid).stderr

    for view, kind in (("kernels", "kernel"), ("api_calls", "api_call"), ("ranges", "range")):
        assert count(node, view) + node.lost(kind) == launches + 1
    assert count(node, "ranges", "end_ns IS NULL") == node.lost("range_end")
    assert count(node, "api_calls", "range_name = 'after'") == 1
    assert_totals_agree(node.store(1))
    puppet.finish()


def test_waiting_when_full_loses_nothing_from_many_threads_or_graphs(node):
    script = f"threads 3 {MAKE_GRAPH};repeat 40000 push r;graph driver;mark m;pop"
    summary = trace(node, "init", script, options=["--when-full", "wait"]).stderr
    assert "360000 kernels" in summary and "120000 ranges, nothing lost" in summary
    assert count(node, "marks") == 120_000


def test_a_waiting_job_goes_on_when_the_daemon_does(node, daemon):
    puppet = started(node, "--when-full", "wait")
    daemon.send_signal(signal.SIGSTOP)
    puppet.tell(f"repeat {OVER_A_POOL} mark m")
    assert is_silent(puppet.process, 1.5)
    daemon.send_signal(signal.SIGCONT)
    assert read_line(puppet.process)
    summary = node.ctl("stop", puppet.pid).stderr
    assert count(node, "marks") == OVER_A_POOL and "nothing lost" in summary


@pytest.mark.long
def test_waiting_lets_go_of_a_stalled_daemon_and_resumes_with_it(node, daemon):
    puppet = started(node, "--when-full", "wait")
    daemon.send_signal(signal.SIGSTOP)
    puppet.do(f"threads 2 repeat {OVER_A_POOL // 2} mark early")
    daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: count(node, "marks") + node.lost("mark") == OVER_A_POOL, "it is read")
    lost = node.lost("mark")
    puppet.do(f"repeat {2 * OVER_A_POOL} mark late")
    assert "threads waited" in node.ctl("stop", puppet.pid).stderr
    assert lost == node.lost("mark") > 0
    assert count(node, "marks", "name = 'late'") == 2 * OVER_A_POOL


def test_a_waiting_job_outlives_the_daemon(node, daemon):
    puppet = started(node, "--when-full", "wait")
    daemon.send_signal(signal.SIGSTOP)
    puppet.tell(f"repeat {OVER_A_POOL} kernel k")
    is_silent(puppet.process, 1)
    node.kill_daemon()
    assert read_line(puppet.process) == "0"
    puppet.finish()


def test_an_exit_from_a_signal_handler_in_mid_wait_is_not_held_up(node, daemon):
    puppet = started(node, "--when-full", "wait")
    puppet.do("on_term repeat 100 kernel last")
    daemon.send_signal(signal.SIGSTOP)
    puppet.tell(f"repeat {OVER_A_POOL} mark m")
    assert is_silent(puppet.process, 1.5)
    puppet.process.terminate()
    puppet.finish()
    daemon.send_signal(signal.SIGCONT)
    node.ctl("stop", "-q", puppet.pid)
    assert count(node, "api_calls") + node.lost("api_call") == 100


@pytest.mark.parametrize("option", ["--when-full", "--graphs"])
def test_a_wrong_choice_names_the_right_ones(node, option):
    assert " or w" in node.ctl("run", option, "x", program(node), status=2).stderr


@pytest.mark.parametrize("megabytes", [2, 12])
def test_a_full_disk_ends_the_session_soundly_and_rm_makes_room(node, megabytes):
    if os.geteuid() != 0 or node.run("unshare", "--mount", "true", status=None).returncode:
        pytest.skip("a small file system needs root")
    node.state.mkdir()
    mount = f'mount -t tmpfs -o size={megabytes}m none {node.state} && exec "$@"'
    node.start_daemon(prefix=["unshare", "--mount", "sh", "-c", mount, "-"])
    script = "repeat 200000 push r;kernel k;pop"
    result = trace(node, "init", script, "print done", options=["--when-full", "wait"])
    assert result.stdout == "done\n"
    assert "is incomplete" in result.stderr and "full" in result.stderr
    [session] = node.listing("sessions")
    assert "full" in session["note"] and session["state"] != "complete"
    assert node.value("PRAGMA integrity_check") == "ok"
    assert node.value("SELECT total(count) FROM kernel_totals") == count(node, "kernels")

    node.ctl("rm", 1)
    assert "nothing lost" in trace(node, "init;kernel k").stderr
