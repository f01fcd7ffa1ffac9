"""Whatever a process is doing when the attach comes, it does not notice."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest
from harness import SANITIZED, children, read_line, wait_until
from puppet import program
from victim import Victim, code_of, maps, status

# A number after the mode is how many further threads do the same.
MODES = [
    *["malloc", "malloc 0", "malloc 3", "dlopen", "dlopen 0", "dlopen 2", "vector", "vector 1"],
    *["epoll", "read", "semaphore 1", "poll", "suspend", "alarm", "signals", "signals 0"],
]
ATTACHES = int(os.environ.get("GPUD_ATTACHES", 64 if SANITIZED else 2000))
if "avx2" not in Path("/proc/cpuinfo").read_text():
    MODES = [mode for mode in MODES if "vector" not in mode]

unsanitized = pytest.mark.skipif(SANITIZED, reason="the sanitizer's runtime wraps what is tested")


@pytest.mark.long
@pytest.mark.parametrize("mode", MODES)
def test_many_attaches_to_fresh_targets_change_nothing(node, mode):
    node.start_daemon("[storage]\nmax_age = 1s")
    rounds = ATTACHES // len(MODES)
    refusals = []
    for _ in range(rounds):
        victim = Victim(node, mode)
        time.sleep(random.random() / 500)
        result = node.ctl("start", victim.pid, "--duration", "1ms", status=None)
        if result.returncode:
            refusals.append(result.stderr)
        else:
            assert "libgpud" in maps(victim.pid)
        victim.finish()
    holds = sorted(node.holds_ms()) or [0]
    print(
        f"\n{mode}: {rounds - len(refusals)} of {rounds} attached; a thread was held for under "
        f"{holds[len(holds) // 2]} ms (median), and {holds[-1]} ms at most"
    )
    assert all("no safe point" in text for text in refusals), refusals
    assert len(refusals) <= rounds // 100 or SANITIZED


@pytest.mark.parametrize("mode", ["malloc 0", "dlopen", "vector", "poll", "alarm"])
def test_the_target_survives_the_helper_being_killed_at_any_step(node, daemon, mode):
    killed = 0
    for step in range(400):
        if step >= (4 if SANITIZED else 40) and killed >= 3:
            break
        victim = Victim(node, mode)
        start = node.spawn(node.gpuctl, "start", victim.pid, "--duration", "1ms")
        while start.poll() is None and not (helpers := children(daemon.pid)):
            pass
        time.sleep(step % 40 / 4000)
        for helper in helpers if start.poll() is None else []:
            with contextlib.suppress(ProcessLookupError):
                os.kill(helper, signal.SIGKILL)
        killed += b"helper died" in start.communicate()[1]
        if step % 8 == 0 and not SANITIZED:
            # It can be attached to afterwards, whatever the dead helper has left in it.
            wait_until(
                lambda: all(s["state"] != "recording" for s in node.listing("sessions")), "idle"
            )
            node.ctl("start", victim.pid, "--duration", "1ms")
        victim.finish()
    assert killed


@unsanitized
def test_a_target_that_cannot_start_a_thread_goes_on(node, daemon):
    # A new thread's stack is as large as this limit, which does not fit into the other.
    victim = Victim(node, prefix=["prlimit", f"--stack={2 << 30}", f"--as={1 << 30}"])
    assert "limit of threads" in node.ctl("start", victim.pid, status=1).stderr
    victim.finish()


@unsanitized
@pytest.mark.parametrize(
    "mode, limit, reason",
    [("read", "--nofile=6", "open files"), ("deep", "--stack=262144", "short of stack")],
)
def test_a_target_at_a_limit_is_refused(node, daemon, mode, limit, reason):
    victim = Victim(node, mode, prefix=["env", "-i", "prlimit", limit])
    wait_until(lambda: status(victim.pid, "State") == "S", "it waits")
    assert reason in victim.refusal()
    victim.finish()


def test_a_protected_page_among_its_variables_is_not_touched(node, daemon):
    victim = Victim(node, "guarded")
    wait_until(lambda: status(victim.pid, "State") == "S", "it waits")
    node.ctl("start", victim.pid)
    node.ctl("stop", victim.pid)
    victim.finish()


def test_a_thread_in_long_reads_is_not_stopped(node, daemon):
    victim = Victim(node, "stream")
    wait_until(lambda: int(Path(f"/proc/{victim.pid}/io").read_text().split()[1]) > 8e7, "it reads")
    assert "a stop would cut short" in victim.refusal()
    victim.finish()


@unsanitized
def test_a_sleep_goes_on_from_where_it_was(node, daemon):
    victim = Victim(node, "sleep")
    time.sleep(2)
    node.ctl("start", victim.pid)
    # It would be 5 s if it had started afresh.
    assert 3e9 <= int(read_line(victim.process)) < 4.9e9
    victim.finish()


def test_a_signal_that_comes_while_the_thread_is_held_still_ends_its_wait(node, daemon):
    signalled = 0
    for _ in range(300):
        if signalled == 10:
            break
        victim = Victim(node, "pause")
        wait_until(lambda pid=victim.pid: status(pid, "State") == "S", "it waits")
        start = node.spawn(node.gpuctl, "start", victim.pid, "--duration", "1ms")
        while start.poll() is None and status(victim.pid, "State") != "t":
            pass
        victim.process.send_signal(signal.SIGALRM)
        signalled += status(victim.pid, "State") == "t"
        assert read_line(victim.process) == "woken"
        assert start.wait() == 0
        wait_until(lambda pid=victim.pid: status(pid, "State") == "S", "it waits again")
        victim.finish()
    assert signalled


def test_only_padding_changes_in_its_code(node, daemon):
    victim = Victim(node)
    before = dict(code_of(victim.pid))
    node.ctl("start", victim.pid)
    after = dict(code_of(victim.pid))
    [(old, new)] = [(code, after[at]) for at, code in before.items() if after[at] != code]
    changed = [i for i in range(len(old)) if old[i] != new[i]]
    assert changed[0] > len(old) - 4096 and not any(old[changed[0] :])
    victim.finish()


@pytest.mark.parametrize(
    "mode, reason",
    [
        ("handler", "in a signal handler"),
        ("loader_lock", "inside the C library"),
        ("write", "system calls that a stop would cut short"),
        ("low_water", "system calls that a stop would cut short"),
    ],
)
@pytest.mark.long
def test_a_target_without_a_safe_point_is_refused(node, daemon, mode, reason):
    victim = Victim(node, mode)
    wait_until(lambda: status(victim.pid, "State") == "S", "it waits")
    text = victim.refusal()
    assert "no safe point" in text
    # A sanitized helper can be too slow to learn which reason it is.
    assert reason in text or (SANITIZED and "not unwound in time" in text)
    victim.finish()


def test_a_stopped_target_is_refused_and_stays_stopped(node, daemon):
    victim = Victim(node)
    victim.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: status(victim.pid, "State") == "T", "it has stopped")
    assert "is stopped" in victim.refusal()
    assert status(victim.pid, "State") == "T"
    victim.process.send_signal(signal.SIGCONT)
    victim.finish()


@unsanitized
def test_a_target_under_a_debugger_is_refused(node, daemon):
    victim = Victim(node, prefix=["strace", "-D", "-o", os.devnull])
    assert "already traced by process" in (text := victim.refusal()) and "(strace)" in text
    victim.finish()


@pytest.mark.parametrize(
    "compiler, reason",
    [
        (["cc", "-static"], "is statically linked"),
        (["cc", "-static-pie"], "is statically linked"),
        (["musl-gcc"], "uses musl"),
        (["cc", "-fno-asynchronous-unwind-tables"], "without unwind tables"),
    ],
)
def test_a_program_that_cannot_take_the_library_is_refused(node, daemon, compiler, reason):
    if compiler == ["musl-gcc"] and not os.path.exists("/lib/ld-musl-x86_64.so.1"):
        pytest.skip("musl's loader is not installed")
    source = """#include <unistd.h>
        int main(void) { char c; write(1, "ready\\n", 6); return read(0, &c, 1); }"""
    node.run(*compiler, "-x", "c", "-", input=source)
    victim = Victim(node, path=node.directory / "a.out")
    assert reason in victim.refusal()
    victim.process.communicate()
    assert victim.process.returncode == 0


@unsanitized
def test_a_program_that_was_run_through_its_loader_is_attached_to(node, daemon):
    victim = Victim(node, prefix=["/lib64/ld-linux-x86-64.so.2"])
    node.ctl("start", victim.pid)
    victim.finish()


@unsanitized
@pytest.mark.parametrize("mode", ["malloc 2", "read"])
def test_another_allocator_is_kept_clear_of_too(node, daemon, mode):
    for _ in range(20):
        victim = Victim(node, mode, env={"LD_PRELOAD": "libjemalloc.so.2"})
        assert "jemalloc" in maps(victim.pid)
        node.ctl("start", victim.pid, "--duration", "1ms")
        victim.finish()


@unsanitized
def test_a_target_that_is_still_starting_is_waited_for(node, daemon):
    for _ in range(20):
        process = node.spawn("sh", "-c", 'exec env "$0" read', program(node, "victim"))
        node.ctl("start", process.pid, "--duration", "1ms")
        assert read_line(process) == "ready"
        process.send_signal(signal.SIGUSR1)
        assert process.wait() == 0
