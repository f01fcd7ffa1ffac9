"""Who may attach to what."""

import os
import shutil
import signal

import pytest
from harness import children, wait_until
from puppet import program
from victim import Victim, maps, status, stranger

YAMA = "/proc/sys/kernel/yama/ptrace_scope"


def test_a_user_attaches_to_their_own_process_and_it_is_logged(node, users):
    alice, bob = users
    node.start_daemon(flags=["--quiet"])
    puppet = stranger(node, user=alice)
    assert "another user" in node.ctl("start", puppet.pid, user=bob, status=1).stderr
    assert "libgpud" not in maps(puppet.pid)

    node.ctl("start", puppet.pid, user=alice)
    puppet.do("kernel k;sync")
    node.ctl("stop", puppet.pid, user=alice)
    assert node.value("SELECT count(*) FROM kernels", user=alice) == 1
    log = node.log.read_text()
    assert f"did not attach to process {puppet.pid} for user {bob}" in log
    assert f"attached to process {puppet.pid} (puppet) for user {alice}" in log


@pytest.mark.parametrize(
    "kind, reason",
    [
        ("undumpable", "is not dumpable"),
        ("setuid", "is setuid"),
        ("group", "another group"),
        ("capability", "privileges that you lack"),
    ],
)
def test_a_user_may_not_attach_where_they_could_not_debug(node, users, kind, reason):
    alice, bob = users
    node.start_daemon()
    ids = {
        "setuid": [f"--ruid={bob}", f"--euid={alice}", f"--regid={alice}"],
        "group": [f"--reuid={alice}", f"--regid={bob}"],
        "capability": [
            f"--reuid={alice}",
            f"--regid={alice}",
            "--inh-caps=+kill",
            "--ambient-caps=+kill",
        ],
    }.get(kind, [f"--reuid={alice}", f"--regid={alice}"])
    mode = "undumpable" if kind == "undumpable" else "read"
    victim = Victim(node, mode, ["setpriv", "--clear-groups", *ids])
    wait_until(lambda: status(victim.pid, "State") == "S", "it waits")
    assert reason in victim.refusal(user=alice)
    findings = node.listing("doctor", victim.pid, user=alice, status=1)
    assert [row["check"] for row in findings] == ["daemon", "driver", "permission"]

    node.ctl("start", victim.pid)
    victim.process.kill()


def test_hiding_processes_in_proc_opens_no_way_round(node, users):
    alice, _ = users
    mount = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t proc -o hidepid=2 none /proc && exec "$@"',
        "sh",
    ]
    if node.run(*mount, "true", status=None).returncode:
        pytest.skip("/proc cannot be mounted here")
    node.start_daemon(prefix=[*mount, "setpriv", "--clear-groups", "--regid=0"])
    victim = Victim(node, "undumpable", user=alice)
    wait_until(lambda: status(victim.pid, "State") == "S", "it waits")
    assert "is not dumpable" in victim.refusal(user=alice)
    node.ctl("start", Victim(node, user=alice).pid, user=alice)


@pytest.mark.parametrize("scope, allowed", [(1, True), (2, False)])
def test_yama_keeps_users_from_the_system_daemon_only_at_2(node, users, scope, allowed):
    """Only the daemon sees this setting. The kernel's own stays as it is."""
    alice, _ = users
    script = f"""mount -t tmpfs none /proc/sys/kernel && mkdir {os.path.dirname(YAMA)} &&
        echo {scope} >{YAMA} && exec "$@" """
    pretend = ["unshare", "--mount", "sh", "-c", script, "sh"]
    if node.run(*pretend, "true", status=None).returncode:
        pytest.skip("nothing can be mounted here")
    node.start_daemon(prefix=pretend)
    result = node.ctl("start", Victim(node, user=alice).pid, user=alice, status=0 if allowed else 1)
    assert allowed or "ptrace_scope is 2" in result.stderr


def test_the_administrator_can_keep_attaching_to_root(node, users):
    alice, bob = users
    node.start_daemon(f"[daemon]\nattach = root\nadmin_group = {bob}")
    puppet = stranger(node, user=alice)
    assert "only administrators" in node.ctl("start", puppet.pid, user=alice, status=1).stderr
    assert node.listing("ps", user=alice)[0]["reach"] == "none"
    node.ctl("start", puppet.pid, user=bob)


def test_the_administrator_can_turn_attaching_off(node):
    node.start_daemon("[daemon]\nattach = Off")
    victim = Victim(node)
    assert "attach = off" in victim.refusal()
    assert "attach = off" in node.ctl("doctor", victim.pid, status=1).stdout
    victim.finish()


def test_a_users_own_daemon_attaches_where_yama_allows(node, users):
    alice, _ = users
    os.chown(node.directory, alice, alice)
    node.start_daemon(user=alice)
    puppet = stranger(node, user=alice)
    if os.path.exists(YAMA) and open(YAMA).read().strip() != "0":  # noqa: SIM115
        assert "ptrace_scope" in node.ctl("start", puppet.pid, user=alice, status=1).stderr
        return
    node.ctl("start", puppet.pid, user=alice)
    puppet.do("kernel k;sync")
    node.ctl("stop", puppet.pid, user=alice)
    assert node.value("SELECT count(*) FROM kernels", user=alice) == 1


def test_a_reused_pid_is_not_attached_to(node):
    """The helper is kept waiting while the target ends and another process takes its PID."""
    if not os.access("/proc/sys/kernel/ns_last_pid", os.W_OK) or os.geteuid() != 0:
        pytest.skip("choosing a PID needs root")
    shutil.copytree(node.build / "bin", node.directory / "tree/bin")
    shutil.copytree(node.build / "lib", node.directory / "tree/lib")
    victim_path = program(node, "victim")
    node.build = node.directory / "tree"
    helper = node.build / "lib/gpud-attach"
    helper.rename(helper.with_name("real"))
    helper.write_text(
        '#!/bin/sh\nkill -STOP $$\nexec "${0%/*}/real"\n'.replace("${0%/*}", str(helper.parent))
    )
    helper.chmod(0o755)
    daemon = node.start_daemon()

    first = Victim(node, path=victim_path)
    start = node.spawn(node.gpuctl, "start", first.pid)
    [waiting] = wait_until(lambda: children(daemon.pid), "the helper has started")
    wait_until(lambda: status(waiting, "State") == "T", "the helper waits")
    first.finish()

    def take_its_pid():
        with open("/proc/sys/kernel/ns_last_pid", "w") as last:
            last.write(str(first.pid - 1))
        other = Victim(node, path=victim_path)
        return other if other.pid == first.pid else other.finish()

    second = wait_until(take_its_pid, "another process has the PID")
    os.kill(waiting, signal.SIGCONT)
    assert b"has ended" in start.communicate()[1]
    assert "libgpud" not in maps(second.pid)
    second.finish()
