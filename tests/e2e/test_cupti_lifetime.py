"""Starting, failing and releasing CUPTI. Its stand-in kills the puppet where the real one would."""

import pytest
from harness import wait_until
from puppet import MAKE_GRAPH, Puppet, count, trace

REPLAY = "graph driver;sync"


def noted(text):
    return lambda row: text in (row["note"] or "")


def session(node, puppet, script="push r;kernel k;pop;sync"):
    node.ctl("start", puppet.pid)
    puppet.do(script)
    return node.ctl("stop", puppet.pid)


def leave_a_cuda_thread_asleep(node, puppet, script):
    """A session, in which a new thread runs the script and then sleeps for good."""
    node.ctl("start", puppet.pid)
    puppet.do(f"background {script}|pause")
    wait_until(lambda: count(node, "kernels"), "the thread has launched")
    node.ctl("stop", puppet.pid)


def test_a_graph_job_is_traced_again_and_again(node, daemon):
    puppet = Puppet(node, "init;name_stream s;" + MAKE_GRAPH)
    for number in range(1, 13):
        session(node, puppet, f"push round {number};{REPLAY};pop")
        puppet.do(REPLAY)
        assert node.sql("SELECT range_name, count(*) FROM kernels") == [(f"round {number}", 3)]
        assert node.sql("SELECT name FROM streams") == [("s",)]
        if number % 3 == 0:
            puppet.work_until_released(REPLAY)
    assert puppet.do("finalized") >= 4
    puppet.finish()


def test_an_idle_process_loads_no_cupti(node, daemon):
    puppet = Puppet(node, "init;push r;kernel k;pop")
    with open(f"/proc/{puppet.pid}/maps") as maps:
        assert "libcupti" not in maps.read()


def test_release_waits_for_an_idle_process_to_call(node, daemon):
    puppet = Puppet(node)
    session(node, puppet)
    assert node.process(puppet.pid)["cupti"] == "held"
    puppet.work_until_released()
    puppet.finish()


def test_release_holds_all_launching_threads(node, daemon):
    puppet = Puppet(node, "threads 1 init")
    for _ in range(3):
        puppet.do(f"background {MAKE_GRAPH}|{REPLAY}")
    for _ in range(3):
        session(node, puppet, "sleep 20")
        puppet.work_until_released("sleep 1")
    assert puppet.do("finalized") == 3
    puppet.finish()


def test_release_is_put_off_by_a_thread_that_only_polls(node, daemon):
    puppet = Puppet(node)
    puppet.do("background query;sleep 200")
    session(node, puppet)
    # The thread may happen to come by during an attempt, and then releasing is safe too.
    puppet.work_until(lambda row: noted("another thread")(row) or row["cupti"] == "off", "a try")
    puppet.do("join")
    puppet.work_until_released()
    puppet.finish()


def test_a_thread_that_polls_on_a_timer_is_met_when_it_wakes(node, daemon):
    """As NCCL's watchdog does. By chance alone, one attempt in ten would meet it."""
    puppet = Puppet(node)
    puppet.do("background query;doze 190")
    puppet.do("background kernel busy;sync;sleep 1")
    for _ in range(3):
        node.ctl("start", puppet.pid)
        node.ctl("stop", "-q", puppet.pid)
        wait_until(lambda: node.process(puppet.pid)["cupti"] == "off", "CUPTI is released")
    puppet.finish()


@pytest.mark.parametrize("name, released", [("pt_autograd_0", True), ("worker", False)])
def test_a_sleeping_cuda_thread_that_may_be_woken_blocks_release(node, daemon, name, released):
    """PyTorch's backward threads can be woken only by a thread that is held."""
    puppet = Puppet(node)
    puppet.do("background comm ticker|sleep 50")
    leave_a_cuda_thread_asleep(node, puppet, f"comm {name};kernel backward")
    if released:
        puppet.work_until_released()
    else:
        puppet.work_until(noted("(ticker) did not come to a stop"), "release is put off")
    assert puppet.do("finalized") == released


@pytest.mark.parametrize("name", ["cuda_app", "cuda00001400006", "gpudirect", "gpud"])
def test_a_programs_name_does_not_make_its_threads_the_drivers(node, daemon, name):
    puppet = Puppet(node, f"init;comm {name};background sleep 5")
    leave_a_cuda_thread_asleep(node, puppet, "kernel copy")
    puppet.work_until(noted("did not come to a stop"), "release is put off")
    assert puppet.do("finalized") == 0


def test_release_goes_ahead_when_nothing_can_wake_a_sleeping_cuda_thread(node, daemon):
    puppet = Puppet(node)
    leave_a_cuda_thread_asleep(node, puppet, "comm worker;kernel copy")
    puppet.work_until_released()
    assert puppet.do("kernel k;sync;finalized") == 1


@pytest.mark.long
def test_releases_are_rationed_since_each_leaks(node, daemon):
    puppet = Puppet(node)
    for _ in range(32):
        session(node, puppet)
        puppet.work_until_released()
    session(node, puppet)
    assert puppet.do("sleep 400;sync;finalized") == 32
    assert noted("each release leaks")(node.process(puppet.pid))

    node.ctl("start", "--always-release", puppet.pid)
    node.ctl("stop", puppet.pid)
    puppet.work_until_released()


def test_an_early_cuda_12_cupti_is_not_released_under_graphs(node, daemon):
    puppet = Puppet(node, "init;" + MAKE_GRAPH, env={"DOUBLE_CUPTI_VERSION": "22"})
    session(node, puppet)
    puppet.work_until_released()
    session(node, puppet, REPLAY)
    puppet.work_until(noted("older than CUDA 12.5"), "release is put off")
    assert puppet.do("sleep 400;sync;finalized") == 1


def test_release_needs_to_see_all_kinds_of_work(node, daemon):
    puppet = Puppet(node, "init;fail cuptiActivityEnable")
    session(node, puppet)
    assert puppet.do("sleep 900;kernel k;sync;finalized") == 0
    assert noted("only some GPU work")(node.process(puppet.pid))


@pytest.mark.parametrize("before, during", [("begin_capture", ""), ("", "begin_capture")])
def test_release_waits_for_a_capture_to_end(node, daemon, before, during):
    puppet = Puppet(node, "init;" + before)
    session(node, puppet, during)
    assert puppet.do("sleep 900;kernel captured;finalized") == 0
    puppet.do("end_capture")
    puppet.work_until_released(REPLAY)
    puppet.finish()


def test_release_does_not_wait_on_a_kernel_that_was_given_up_on(node, daemon):
    puppet = Puppet(node)
    session(node, puppet, "kernel 600000000 endless;device 0")
    puppet.work_until(noted("still running"), "release is put off")
    assert puppet.do("finalized") == 0


@pytest.mark.parametrize(
    "call, recorded",
    [
        ("cuptiGetVersion", False),
        ("cuptiSubscribe", False),
        ("cuptiGetCallbackName", False),
        ("cuptiActivityRegisterCallbacks", False),
        ("cuptiActivityEnable", False),
        ("cuptiActivityFlushAll", False),
        ("cuptiActivityGetNextRecord", False),
        ("cuptiEnableCallback", True),
        ("cuptiActivityGetNumDroppedRecords", True),
    ],
)
def test_a_failing_call_is_reported_and_the_next_session_works(node, daemon, call, recorded):
    puppet = Puppet(node, f"init;fail {call}")
    assert f"{call}" in session(node, puppet).stderr
    assert count(node, "ranges") == 1
    assert count(node, "kernels") == recorded
    assert recorded or count(node, "losses", "count IS NULL") > 0

    puppet.do("fail nothing")
    session(node, puppet)
    assert node.sql("SELECT range_name FROM kernels") == [("r",)]
    assert count(node, "losses") == 0
    puppet.work_until_released()
    puppet.finish()


@pytest.mark.parametrize("call", ["cuptiGetTimestamp", "cuptiGetStreamIdEx", "cuptiFinalize"])
def test_some_failing_calls_cost_the_trace_nothing(node, daemon, call):
    puppet = Puppet(node, f"init;fail {call}")
    session(node, puppet)
    assert count(node, "kernels", "range_name = 'r' AND start_ns - launch_ns < 1e9") == 1
    if call == "cuptiFinalize":
        puppet.work_until(noted("cuptiFinalize failed"), "the failure shows in ps")
    puppet.do("fail nothing")
    puppet.work_until_released()
    puppet.finish()


def test_cupti_ending_itself_is_reported_and_the_next_session_works(node, daemon):
    puppet = Puppet(node)
    assert "a planted fault" in session(node, puppet, "set fatal 1;kernel unseen").stderr
    assert node.sql("SELECT reason, count FROM losses") == [("cupti_failed", None)]
    session(node, puppet)
    assert count(node, "kernels") == 1
    puppet.finish()


def test_another_profiler_is_named_as_the_cause(node):
    result = trace(node, "other_profiler;init;push r;kernel k;pop")
    assert "another profiler holds CUPTI" in result.stderr
    assert (count(node, "ranges"), count(node, "kernels")) == (1, 0)


def test_a_missing_cupti_is_named_as_the_cause(node):
    result = trace(node, "init;kernel k", env={"GPUD_CUPTI": "/missing/libcupti.so"})
    assert "CUPTI was not found" in result.stderr and "/missing/libcupti.so" in result.stderr


def test_cuda_that_starts_in_mid_session_is_found_without_injection(node, daemon):
    puppet = Puppet(node, "gpud_mark awake", run=None, name="puppet_linked")
    node.ctl("start", puppet.pid)
    puppet.do("init")
    wait_until(lambda: puppet.do("kernel k;sync") == 0 and count(node, "kernels"), "kernels show")
    assert "first milliseconds may be missing" in node.ctl("stop", puppet.pid).stderr
