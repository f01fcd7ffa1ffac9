"""Processes that exit, die, fork and exec, and gpuctl run as their parent."""

import os
import pty
import signal
import subprocess

import pytest
from harness import NO_LEAK_CHECK, PATIENCE_S, SANITIZED, query_file, read_line, wait_until
from puppet import Puppet, count, program, trace

forks = pytest.mark.skipif(SANITIZED, reason="ASan's allocator can hang in a fork of many threads")

ENDINGS = {
    "exit 3": (3, None),
    "_exit 4": (4, None),
    "raise 15": (None, 15),
    "raise 9": (None, 9),
}


def shell_status(ending):
    code, number = ENDINGS[ending]
    return code if number is None else 128 + number


@pytest.mark.parametrize("ending", ENDINGS)
def test_dying_before_cuda_starts_is_no_empty_success(node, ending):
    for script, ranges in [(ending, 0), (f"push r;{ending}", 1)]:
        result = trace(node, script, status=shell_status(ending))
        assert "CUDA was never initialised" in result.stderr
        assert ("killed by signal" in result.stderr) == ending.startswith("raise")
        assert node.sql("SELECT exit_code, signal FROM processes") == [ENDINGS[ending]]
        assert count(node, "ranges") == ranges


@pytest.mark.parametrize("ending", ENDINGS)
def test_dying_with_work_in_flight_says_what_is_missing(node, ending):
    script = "init;push r;kernel 600000000 endless;" + ending
    trace(node, script, status=shell_status(ending))
    assert node.sql("SELECT range_name FROM api_calls") == [("r",)]
    expected = (
        ("kernel", "unfinished", 1)
        if ending == "exit 3"
        else ("device_record", "process_ended", None)
    )
    assert node.sql("SELECT kind, reason, count FROM losses WHERE duration_ns > 0") == [expected]


@pytest.mark.parametrize("ending", ENDINGS)
def test_dying_with_all_delivered_loses_nothing_and_ends_the_session(node, daemon, ending):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("kernel k;sync")
    wait_until(lambda: count(node, "kernels"), "the kernel is stored")
    puppet.tell(ending)
    wait_until(lambda: node.value("SELECT state FROM session") == "complete", "the session ends")
    assert count(node, "losses") == 0
    assert node.sql("SELECT exit_code, signal FROM processes") == [ENDINGS[ending]]


@pytest.mark.parametrize("ending", ENDINGS)
def test_dying_while_a_stop_drains_or_cupti_is_held(node, daemon, ending):
    code, number = ENDINGS[ending]
    draining, held = Puppet(node), Puppet(node)
    node.ctl("start", draining.pid)
    draining.do("push r;kernel 600000000 endless")
    stop = node.spawn(node.gpuctl, "stop", draining.pid)
    draining.tell("sleep 200;" + ending)
    stop.wait(PATIENCE_S)
    draining.finish(code or -number)
    node.ctl("stop", "--session", 1)
    assert (count(node, "ranges"), count(node, "losses")) == (1, 1)

    node.ctl("start", held.pid)
    node.ctl("stop", held.pid)
    held.tell("kernel k;" + ending)
    held.finish(code or -number)


@forks
def test_forked_workers_are_processes_of_their_own(node):
    worker = "fork init;push worker;kernel in_child;pop;exit 5"
    trace(
        node,
        "push parent",
        worker,
        "init;kernel a",
        "fork push late;pop",
        "fork sleep 1",
        "kernel b;pop",
    )
    owners = """SELECT r.name, depth, exit_code, count(k.name) FROM ranges r
                JOIN processes USING (process_id) LEFT JOIN kernels k ON k.range_id = r.id
                GROUP BY r.id ORDER BY r.start_ns"""
    rows = node.sql(owners)
    assert rows[:2] == [("parent", 0, 0, 2), ("worker", 0, 5, 1)]
    assert rows[2][:2] == ("late", 0)
    assert (count(node, "processes"), count(node, "losses")) == (3, 0)


@forks
def test_forking_while_other_threads_record(node):
    noise = "background push noise;kernel k;sync;pop;sleep 1"
    # NVTX first: its own one-time start, in the application's code, does not survive a fork.
    trace(node, "init;mark first", noise, noise, "repeat 40 fork push child;pop")
    assert node.value("SELECT count(DISTINCT process_id) FROM ranges WHERE name = 'child'") == 40
    assert count(node, "kernels") == count(node, "ranges", "name = 'noise'")


def test_workers_are_found_under_three_launchers(node):
    worker = f'{program(node)} "init;push r;kernel k;pop"'
    workers = f"RANK=0 {worker} & RANK=1 {worker}; wait"
    node.ctl("run", "--", "sh", "-c", f"timeout 60 bash -c '{workers}'; true")
    ranks = (
        "SELECT rank, command, exit_code FROM kernels JOIN processes USING (process_id) ORDER BY 1"
    )
    assert node.sql(ranks) == [(0, "puppet", 0), (1, "puppet", 0)]


def test_exec_makes_a_new_image_of_the_same_pid(node):
    trace(node, "push old;pop;exec push new;pop;exit 6", status=6)
    images = "SELECT name, command, exit_code FROM ranges JOIN processes USING (process_id)"
    assert node.sql(images) == [("old", "puppet", None), ("new", "again", 6)]
    assert node.value("SELECT count(DISTINCT pid) FROM processes") == 1


def test_a_started_session_follows_exec(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.tell("mark old;exec repeat 6000 mark new;sleep 10")
    wait_until(lambda: count(node, "marks", "name = 'new'"), "the new image records")
    node.ctl("stop", puppet.pid)
    assert node.value("SELECT count(DISTINCT process_id) FROM marks") == 2
    assert node.sql("SELECT reason, count FROM losses") == [("joined_late", None)]


def test_descriptors_that_the_application_reuses_are_left_alone(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("reuse_descriptors its-own-file")
    wait_until(lambda: count(node, "processes") == 2, "it has connected anew")
    node.ctl("stop", puppet.pid)
    assert puppet.do("count_open") == 8


def test_our_thread_does_not_keep_a_finished_process_alive(node):
    trace(node, "mark last;end_thread", env=NO_LEAK_CHECK)
    assert count(node, "marks") == 1


def test_a_low_file_size_limit_does_not_kill_the_application(node):
    result = node.ctl("run", "sh", "-c", f"ulimit -f 100; {program(node)} 'mark m;print done'")
    assert result.stdout == "done\n"
    assert "could not make its shared memory" in result.stderr


def test_run_leaves_the_commands_streams_alone(node):
    result = node.ctl("run", "-q", "sh", "-c", "cat; echo oops >&2; exit 7", input="in", status=7)
    assert result.stdout == "in" and result.stderr.startswith("oops\n")
    assert sorted(path.name for path in node.directory.iterdir()) == ["gpus", "xdg-state"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_run_passes_signals_on_and_keeps_the_trace(node, number):
    puppet = Puppet(node, "mark m", run=["-o", "saved.db"], preexec_fn=lambda: signal.signal(2, 0))
    puppet.process.send_signal(number)
    puppet.process.wait(PATIENCE_S)
    puppet.finish(128 + number)
    saved = query_file(node.directory / "saved.db", "SELECT signal, name FROM processes, marks")
    assert saved == [(number, "m")]


def test_ctrl_c_reaches_the_command_once_and_spares_the_private_daemon(node):
    ours, theirs = pty.openpty()
    script = (
        "trap 'n=$((n+1))' INT; echo ready; until [ $n ]; do sleep .05; done; sleep .3; exit $n"
    )
    on_terminal = ["setsid", "--wait", "--ctty", "env", "--default-signal"]
    job = node.spawn(*on_terminal, node.gpuctl, "run", "sh", "-c", script, stdin=theirs)
    assert read_line(job) == "ready"
    os.write(ours, b"\x03")
    assert job.wait(PATIENCE_S) == 1
    assert node.sql("SELECT state, exit_code FROM session, processes") == [("complete", 1)]
    os.close(ours)
    os.close(theirs)


def test_a_command_that_cannot_run_leaves_no_session(node):
    assert "No such file" in node.ctl("run", "./missing", status=127).stderr
    assert "Permission denied" in node.ctl("run", "/etc/passwd", status=126).stderr
    assert node.listing("sessions") == []


def test_arguments_are_stored_only_on_request(node):
    trace(node, "mark secret")
    assert node.value("SELECT command FROM processes") == "puppet"
    trace(node, "mark secret", options=["--arguments"])
    assert node.value("SELECT command FROM processes").endswith("puppet mark secret")


def test_concurrent_runs_share_the_state_directory(node):
    command = [node.gpuctl, "run", "-o", "trace-%r-%j.db", program(node), "init;kernel k"]
    jobs = [
        node.spawn(
            *command, env={"RANK": str(rank), "SLURM_JOB_ID": "9"}, stderr=subprocess.DEVNULL
        )
        for rank in range(6)
    ]
    assert [job.wait(PATIENCE_S) for job in jobs] == [0] * 6
    assert [row["state"] for row in node.listing("sessions")] == ["complete"] * 6
    for rank in range(6):
        saved = node.directory / f"trace-{rank}-9.db"
        assert query_file(saved, "SELECT rank FROM kernels, processes") == [(rank,)]


@forks
def test_the_applications_own_fork_handlers_may_lock_and_use_nvtx(node):
    first_calls = "background threads 1 locked sleep 1;mark under the lock"
    trace(node, "fork_handlers;mark m", first_calls, "repeat 100 fork sleep 0")
    assert count(node, "marks", "name = 'under the lock'") > 0
    assert count(node, "threads", "name = 'named in a fork handler'") == count(node, "losses") == 0


def test_a_thread_with_a_pending_cancel_leaves_no_lock_held(node):
    trace(node, "threads 1 cancel_self;gpud_mark first", "gpud_mark second", name="puppet_linked")
    assert count(node, "marks") == 2


def test_nvtx_fits_on_the_smallest_stack(node):
    trace(node, "mark first", "small_stack push r;mark m;pop")
    assert count(node, "ranges", "end_ns") == 1
