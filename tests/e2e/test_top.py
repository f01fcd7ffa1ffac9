"""gpuctl top."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios

import pytest
from harness import PATIENCE_S, wait_until
from puppet import Puppet

BUSY = "background repeat 100000 push step;kernel 3000 tensor_gemm;kernel 1000 dram_copy;sync;pop"


def test_gpus_and_processes_show_with_nothing_traced(node, daemon):
    (node.directory / "gpus/throttle.3").write_text("4")
    puppet = Puppet(node, "init;kernel 60000000 tensor_gemm", env={"CUDA_VISIBLE_DEVICES": "3"})
    gpus = node.listing("top", "gpus")
    assert [gpu["watts"] for gpu in gpus] == list(range(100, 108))
    assert gpus[3]["tensor_%"] == pytest.approx(90, abs=25) and gpus[2]["tensor_%"] == 0
    assert (gpus[3]["note"], gpus[3]["nvlink_GB/s"]) == ("throttled: power_cap", None)
    assert [gpu["state"] for gpu in gpus[2:4]] == ["ok", "slowed"]

    view = node.ctl("top", "--interval=500ms").stdout
    assert f" {puppet.pid} " in view and "512 MiB" in view and "gpuctl start PID" in view
    assert "\033" not in view and node.listing("sessions") == []


def test_kernels_and_ranges_are_those_since_the_last_view(node, daemon):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("push old;kernel 50000 finished;sync;pop")
    wait_until(lambda: node.value("SELECT count(*) FROM kernels"), "the old kernel is stored")
    puppet.do(BUSY)
    gemm, copy = node.listing("top", "kernels")
    assert (gemm["kernel"], gemm["mean_ns"], gemm["pid"]) == ("tensor_gemm", 3_000_000, puppet.pid)
    assert (copy["kernel"], copy["%"]) == ("dram_copy", pytest.approx(25, abs=3))
    assert [row["range"] for row in node.listing("top", "ranges")] == ["step"]
    assert "(1 more: --limit all)" in node.ctl("top", "--limit=1", "--interval=500ms").stdout


def test_a_user_sees_figures_only_for_their_own_gpus(node, users):
    alice, bob = users
    node.start_daemon()
    hers = Puppet(node, user=alice, env={"CUDA_VISIBLE_DEVICES": "1"})
    Puppet(node, user=bob, env={"CUDA_VISIBLE_DEVICES": "6"})
    node.ctl("start", hers.pid, user=alice)
    hers.do(BUSY)
    gpus = node.listing("top", "--interval=500ms", user=bob)
    assert [gpu["gpu"] for gpu in gpus if gpu["watts"] or gpu["sm_%"] is not None] == [6]
    assert gpus[1]["note"] == "no process of yours is on it"
    assert "tensor_gemm" not in node.ctl("top", "--interval=500ms", user=bob).stdout
    assert "tensor_gemm" in node.ctl("top", "--interval=500ms", user=alice).stdout


@pytest.mark.parametrize("ending", ["q", signal.SIGINT, "daemon"])
def test_the_terminal_is_given_back_and_names_stay_text(node, daemon, ending):
    puppet = Puppet(node)
    node.ctl("start", puppet.pid)
    puppet.do("background repeat 100000 push \033[31mred;kernel 1000 k;sync;pop")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 80, 0, 0))
    modes = termios.tcgetattr(theirs)
    top = node.spawn(
        node.gpuctl, "top", "--interval=500ms", stdin=theirs, stdout=theirs, env={"TERM": "xterm"}
    )
    shown = b""

    def read_until(text):
        nonlocal shown
        while text not in shown:
            assert select.select([ours], [], [], PATIENCE_S)[0], shown
            shown += os.read(ours, 65536)

    read_until(b"red")
    lines = re.sub(r"\033\[\??\d*\w", "", shown.decode()).splitlines()
    assert max(map(len, lines)) == 80 and re.fullmatch(" +gpu +state .* celsius.*>", lines[3])
    assert termios.tcgetattr(theirs) != modes
    if ending == "q":
        os.write(ours, b"q")
    elif ending == "daemon":
        node.kill_daemon()
    else:
        top.send_signal(ending)
    read_until(b"\033[?1049l")
    assert top.wait(PATIENCE_S) == {"q": 0, "daemon": 1}.get(ending, -signal.SIGINT)
    assert termios.tcgetattr(theirs) == modes and b"\033[31m" not in shown
    os.close(ours)
    os.close(theirs)


@pytest.mark.long
def test_a_driver_that_hangs_from_the_start_is_named(node, daemon):
    (node.directory / "gpus/hang.8").touch()
    assert "NVML does not answer" in node.ctl("top", "--interval=500ms", "--format=json").stderr


def test_without_a_driver_it_says_so(node):
    node.start_daemon(env={"DOUBLE_NO_DRIVER": "1"})
    assert "NVML cannot start: Driver Not Loaded" in node.ctl("top", "--interval=500ms").stdout


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["4242"], "gpus, processes, kernels or ranges"),
        (["--interval=10ms"], "from 500ms to 1h"),
        (["--count=2", "--format=json"], "for one view"),
    ],
)
def test_wrong_usage(node, words, why):
    assert why in node.ctl("top", *words, status=2).stderr
