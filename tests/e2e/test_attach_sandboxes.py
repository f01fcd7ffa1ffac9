"""Attaching through seccomp filters, into containers, and from under the daemon's own sandbox."""

import os
import shutil
import subprocess

import pytest
from harness import ROOT, SANITIZED, children, read_line, wait_until
from puppet import Puppet, program
from victim import Victim, maps, status, stranger

WORK = "push step;kernel k;pop;sync"
PR_GET_NAME = 16


def reads_filters():
    return int(status("self", "CapEff"), 16) >> 21 & 1 and status("self", "Seccomp") == "0"


def makes_containers():
    probe = ["unshare", "--map-root-user", "--mount", "--net", "--pid", "--fork", "--mount-proc"]
    return subprocess.run([*probe, "true"], capture_output=True).returncode == 0


privileged = pytest.mark.skipif(not reads_filters(), reason="reading filters needs CAP_SYS_ADMIN")
contained = pytest.mark.skipif(not makes_containers(), reason="namespaces cannot be made here")
unsanitized = pytest.mark.skipif(SANITIZED, reason="the sanitizer's runtime makes calls of its own")


def confined(node, rule):
    return [program(node, "confine"), rule]


def trace_a_step(node, puppet, pid=None):
    node.ctl("start", pid or puppet.pid)
    puppet.do(WORK)
    node.ctl("stop", pid or puppet.pid)
    assert node.sql("SELECT name, range_name FROM kernels") == [("k", "step")]


@privileged
def test_a_container_runtimes_filter_allows_it(node, daemon):
    puppet = stranger(node, prefix=confined(node, "container"))
    trace_a_step(node, puppet)
    puppet.finish()


@privileged
@pytest.mark.parametrize(
    "rule", ["kill:memfd_create", "errno:socketpair", "errno:clone3", f"kill:prctl:{PR_GET_NAME}"]
)
def test_a_filter_that_forbids_a_call_is_refused_by_that_name(node, daemon, rule):
    victim = Victim(node, prefix=confined(node, "container") + confined(node, rule))
    assert f"seccomp filter that forbids {rule.split(':')[1]}" in victim.refusal()
    victim.finish()


@privileged
@unsanitized
@pytest.mark.parametrize("first", range(4))
def test_no_filter_gets_the_target_killed(node, daemon, first):
    """Each system call in turn is made fatal, unless the puppet cannot do without it."""
    # A sync sleeps only if its kernel is still running, so WORK alone may hide that need.
    alone = f"init;{WORK};sleep 1"
    outcomes = set()
    for number in [*range(first, 335, 4), *range(424 + first, 452, 4)]:
        prefix = confined(node, f"kill:{number}")
        if node.run(*prefix, program(node), alone, "-", input="\n", status=None).returncode:
            continue
        puppet = stranger(node, prefix=prefix)
        result = node.ctl("start", puppet.pid, "--arguments", status=None)
        assert result.returncode == 0 or "forbids" in result.stderr, (number, result.stderr)
        puppet.do(WORK)
        if result.returncode == 0:
            node.ctl("stop", "-q", puppet.pid)
        puppet.finish()
        outcomes.add(result.returncode)
    assert outcomes == {0, 1}


def test_a_filter_that_cannot_be_read_is_refused(node):
    node.start_daemon(prefix=confined(node, "errno:acct"))
    victim = Victim(node, prefix=confined(node, "container"))
    assert "only a daemon with CAP_SYS_ADMIN can read" in victim.refusal()
    victim.finish()


@pytest.mark.parametrize("rule, works", [("container", True), ("errno:rt_sigpending", False)])
def test_a_daemon_under_the_same_filter_tries_the_calls_itself(node, rule, works):
    script = '"$0" --state-dir state 2>gpud.log & trap "kill $!" EXIT; "$1" init -'
    shell = node.spawn(*confined(node, rule), "sh", "-c", script, node.gpud, program(node))
    wait_until(lambda: node.ctl("status", status=None).returncode == 0, "the daemon answers")
    [row] = wait_until(lambda: node.listing("ps"), "the puppet has started")
    result = node.ctl("start", row["pid"], status=0 if works else 1)
    shell.stdin.write(WORK.encode() + b"\n")
    assert read_line(shell) == "0"
    if works:
        node.ctl("stop", row["pid"])
        assert node.sql("SELECT range_name FROM kernels") == [("step",)]
    else:
        assert "forbids rt_sigpending" in result.stderr
    shell.communicate()
    assert shell.returncode == 0


@privileged
@unsanitized
def test_a_daemon_that_may_not_ptrace_uses_the_helper_service(node):
    """As the shipped units do."""
    service = node.directory / "attach.sock"
    helper = node.build / "lib/gpud-attach"
    node.spawn("systemd-socket-activate", "--accept", "--inetd", f"--listen={service}", helper)
    wait_until(service.exists, "the service listens")
    node.start_daemon(prefix=confined(node, "errno:ptrace"), flags=["--attach-socket", service])
    puppet = stranger(node, prefix=confined(node, "container"))
    trace_a_step(node, puppet)
    puppet.finish()


def contain(node, *files):
    """A puppet in a container that has only the driver, and `files`. Returns it and its PID."""
    (root := node.directory / "root").mkdir()
    (root / "app").mkdir()
    for path in [program(node), node.build / "doubles/libcuda.so.1", *files]:
        shutil.copy(path, root / "app")
    launcher = [ROOT / "tests/workloads/contain.sh", root]
    puppet = Puppet(
        node, run=None, prefix=launcher, path="/app/puppet", env={"LD_LIBRARY_PATH": "/app"}
    )
    [pid] = children(puppet.pid)
    return puppet, pid


@contained
def test_a_container_is_given_the_library_the_connection_and_cupti(node, daemon):
    puppet, pid = contain(node)
    for kind in ("pid", "mnt", "net", "user"):
        assert os.readlink(f"/proc/{pid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    for _ in range(2):
        trace_a_step(node, puppet, pid)
        assert "using CUPTI 130001 from the daemon's" in node.diagnostics()
        wait_until(lambda: puppet.do(WORK) == 0 and node.process(pid)["cupti"] == "off", "release")
    assert node.sql("SELECT pid, inner_pid FROM processes") == [(pid, 1)]
    assert "PID, mount, network, user" in node.ctl("doctor", pid).stdout

    # It cannot find a new daemon by itself, and is not given a second copy of the library.
    node.stop_daemon()
    node.start_daemon()
    trace_a_step(node, puppet, pid)
    assert len({line.split()[4] for line in maps(pid).splitlines() if "libgpud" in line}) == 1
    puppet.finish()


@contained
def test_what_cannot_work_in_a_container_is_refused_by_name(node, daemon):
    puppet, _ = contain(node)
    assert "a PID namespace for its children" in node.ctl("start", puppet.pid, status=1).stderr
    without_proc = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
    victim = Victim(node, prefix=without_proc)
    assert "has no /proc" in victim.refusal()
    assert "has no /proc" in node.ctl("doctor", victim.pid, status=1).stdout


@contained
def test_a_container_keeps_its_own_cupti_if_that_fits(node, daemon):
    puppet, pid = contain(node, node.build / "doubles/libcupti.so.13")
    trace_a_step(node, puppet, pid)
    assert "from /app/libcupti.so.13" in node.diagnostics()


@contained
def test_a_container_with_an_old_cupti_is_given_another(node):
    node.start_daemon(f"[daemon]\ncupti_dir = {node.build}/doubles")
    puppet, pid = contain(node, node.build / "doubles/libcupti.so.11")
    assert puppet.do("load /app/libcupti.so.11") == 1
    trace_a_step(node, puppet, pid)
    assert f"from the daemon's {node.build}/doubles/libcupti.so.13" in node.diagnostics()


@contained
@privileged
def test_a_process_with_another_clock_is_refused(node, daemon):
    if not os.path.exists("/proc/self/timens_offsets"):
        pytest.skip("this kernel has no time namespaces")
    victim = Victim(node, prefix=["unshare", "--time", "--monotonic=1000"])
    assert "its own time namespace" in victim.refusal()
    victim.finish()
