"""gpud.profile, with and without a daemon."""

import os
import shutil
import signal

import pytest
from harness import ROOT, SANITIZED, query_file, wait_until
from test_python import python

pytestmark = pytest.mark.skipif(SANITIZED, reason="Python cannot load a sanitized library")

TWICE = """
    KERNELS = "SELECT name, range_name FROM kernels"
    with gpud.range("before"), gpud.profile() as first, gpud.range("a"):
        launch("starts_cuda")
        assert first.sql("SELECT state FROM session") == [("recording",)]
    launch("between")
    try:
        with gpud.profile("100%.db", all_api_calls=True) as second, gpud.range("b"):
            os.chdir("/")
            launch("second")
            driver().cuStreamQuery(None)
            raise KeyError
    except KeyError:
        print(first.sql(KERNELS), second.sql(KERNELS), gpud.is_recording())
    assert second.sql("SELECT 1 FROM api_calls WHERE name = 'cuStreamQuery'")
    assert "CUDA_INJECTION64_PATH" not in os.environ
    temporary = first.path
    del first
    assert not temporary.exists()
"""


def check_twice(node, **options):
    result = python(node, TWICE, **options)
    assert result.stdout == "[('starts_cuda', 'a')] [('second', 'b')] False\n"
    assert result.stderr == ""
    assert query_file(node.directory / "100%25.db", "SELECT state FROM session") == [("complete",)]


def private_folders(node):
    return list(node.directory.glob("gpud-*"))


def test_it_needs_no_daemon_and_no_ptrace(node):
    check_twice(node, before=(node.build / "workloads/confine", "kill:ptrace"))
    assert not private_folders(node)
    assert node.value("SELECT name FROM kernels") == "second", "gpuctl finds the session"


def test_it_needs_no_root(node, users):
    for part in "python", "tests/workloads":
        shutil.copytree(ROOT / part, node.directory / "code", dirs_exist_ok=True)
    os.chown(node.directory, users[0], users[0])
    check_twice(node, user=users[0], program="/usr/bin/python3", env={"PYTHONPATH": "code"})


def test_it_uses_a_daemon_that_is_running(node):
    node.start_daemon("[daemon]\nattach = off")
    check_twice(node)
    assert len(node.sessions("user")) == 2


def test_it_moves_between_daemons_after_cuda_has_started(node, daemon):
    python(
        node,
        """
        launch("early")
        for name, where in ("a", {}), ("b", {"state_dir": "own"}), ("c", {"socket": "gpud.sock"}):
            with gpud.profile(**where) as trace:
                launch(name)
            assert trace.sql("SELECT name FROM kernels") == [(name,)]
        """,
    )
    assert len(node.sessions("user")) == 2
    assert node.value("SELECT name FROM kernels", "--state-dir", "own") == "b"


def test_gpuctls_options_are_keywords(node):
    result = python(
        node,
        """
        import time
        options = dict(arguments=True, always_release=True, when_full="wait", graphs="whole")
        with gpud.profile(profiler_range=True, counters=100, summary=True, **options) as trace:
            launch("outside")
            driver().cuProfilerStart()
            launch("inside")
        assert trace.sql("SELECT name FROM kernels") == [("inside",)]
        assert "script.py" in trace.sql("SELECT command FROM processes")[0][0]

        with gpud.profile(duration=0.05, inspect="ranges") as trace:
            while gpud.is_recording():
                time.sleep(0.01)
        assert trace.sql("SELECT state FROM session") == [("complete",)]
        """,
    )
    assert "Top kernels" in result.stderr


def test_stacks_are_taken_at_no_launch_at_all_or_at_some(node):
    result = python(
        node,
        """
        for stacks in False, True, 10:
            with gpud.profile(stacks=stacks) as trace:
                for _ in range(200):
                    launch("kernel")
            print(*trace.sql("SELECT count(*) FROM launch_stacks")[0])
        assert "script.py" in str(trace.report("lines", source="*/script.py"))
        """,
    )
    none, every, sampled = map(int, result.stdout.split())
    assert (none, every) == (0, 200) and 0 < sampled < 100


def test_mistakes_are_explained_before_the_block_runs(node):
    result = python(
        node,
        """
        def refused(*path, **options):
            try:
                with gpud.profile(*path, **options):
                    print("it ran")
            except (gpud.Error, OSError) as error:
                print(str(error).splitlines()[0])

        refused("missing/trace.db")
        refused(".")
        refused(when_full="never")
        refused(socket="missing.sock")
        refused(state_dir="script.py")
        refused(socket="gpud.sock", state_dir="own")
        refused(counters=True)
        with gpud.profile():
            refused()
        """,
    )
    expected = [
        "No such file or directory: '" + str(node.directory / "missing/trace.db"),
        "Is a directory",
        "--when-full",
        "cannot connect to " + str(node.directory / "missing.sock"),
        "the private daemon did not start: ",
        "give socket for a daemon that is running, or state_dir",
        "counters takes a number",
        "already in a session",
    ]
    for line, part in zip(result.stdout.splitlines(), expected, strict=True):
        assert part in line
    assert not private_folders(node)


def test_without_the_library_it_says_what_to_install(node):
    result = python(node, "gpud.profile().__enter__()", env={"GPUD_PREFIX": "/"}, status=1)
    assert "gpud.Error: gpud's lib/libgpud.so.1 was not found; install" in result.stderr


def test_a_forked_child_leaves_the_session_alone(node):
    python(
        node,
        """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with gpud.profile() as trace, gpud.range("parent"):
            if not (child := os.fork()):
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0 and trace.path.exists()
            launch("late")
        assert trace.sql("SELECT name, range_name FROM kernels") == [("late", "parent")]
        """,
    )
    assert not private_folders(node)


def test_it_ends_although_a_child_was_forked_while_its_daemon_started(node):
    script = """
        import socket
        socketpair = socket.socketpair
        parent_ends, parent_lives = os.pipe()

        def shared_with_a_child():
            ends = socketpair()
            if not os.fork():
                os.close(parent_lives)
                os.read(parent_ends, 1)
                os._exit(0)
            print("forked")
            return ends

        socket.socketpair = shared_with_a_child
        with gpud.profile() as trace:
            launch("k")
        print(trace.sql("SELECT name FROM kernels"))
    """
    assert python(node, script).stdout == "forked\n[('k',)]\n"
    assert not private_folders(node)


def test_a_killed_process_leaves_its_session_and_no_daemon(node):
    script = """
        with gpud.profile():
            gpud.mark("last words")
            os.kill(os.getpid(), 9)
    """
    python(node, script, status=-signal.SIGKILL)
    wait_until(lambda: not private_folders(node), "the daemon has ended")
    assert node.value("SELECT name FROM marks") == "last words"


def test_the_private_daemon_is_apart_from_the_jobs_signals_and_children(node):
    script = """
        import signal, socket, struct
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        with gpud.profile(), contextlib.suppress(ChildProcessError):
            os.wait()
        try:
            gpud.profile(state_dir="script.py").__enter__()
        except gpud.Error as error:
            print(error)
        with contextlib.suppress(gpud.Error), gpud.profile() as trace:
            with contextlib.suppress(gpud.Error):
                trace.sql("SELECT 1" + " " * 100000, pid="none")
            [folder] = [name for name in os.listdir() if name.startswith("gpud-")]
            with socket.socket(socket.AF_UNIX) as peer:
                peer.connect(f"{folder}/gpud.sock")
                [keeper] = struct.unpack("i", peer.getsockopt(1, socket.SO_PEERCRED, 4))
            with open(f"/proc/{keeper}/task/{keeper}/children") as daemon:
                os.kill(int(daemon.read()), signal.SIGKILL)
    """
    said = python(node, script).stdout
    assert "the private daemon did not start: " in said and "script.py" in said
    assert not private_folders(node)


@pytest.mark.parametrize("children", ["SIG_DFL", "SIG_IGN"])
def test_a_session_that_cannot_be_saved_ends_and_is_named(node, daemon, children):
    script = f"""
        import signal
        signal.signal(signal.SIGCHLD, signal.{children})
        os.mkdir("gone")
        try:
            with gpud.profile("gone/trace.db"):
                os.rmdir("gone")
        except gpud.Error as error:
            print(gpud.is_recording(), error)
    """
    said = python(node, script).stdout
    assert said.startswith("False ") and said.endswith("gpuctl stop --session 1 -o FILE\n")


def test_ctrl_c_during_the_start_leaves_no_session_running(node, daemon):
    script = """
        import subprocess
        communicate = subprocess.Popen.communicate

        def interrupted(process, *_, **__):
            subprocess.Popen.communicate = communicate
            process.wait()
            raise KeyboardInterrupt

        subprocess.Popen.communicate = interrupted
        with contextlib.suppress(KeyboardInterrupt), gpud.profile():
            print("it ran")
        print(gpud.is_recording())
    """
    assert python(node, script).stdout == "False\n"


def test_a_daemon_that_dies_does_not_hide_the_blocks_exception(node, daemon):
    script = f"""
        with gpud.profile():
            os.kill({daemon.pid}, 9)
            raise KeyError("mine")
    """
    lines = python(node, script, status=1).stderr.splitlines()
    node.kill_daemon()
    assert lines[0].startswith("gpud: ") and lines[-1] == "KeyError: 'mine'"
