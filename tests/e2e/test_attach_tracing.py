"""What a trace holds after an attach: NVTX that started without us, and other profilers."""

import os
import shutil
import signal
import sys

import pytest
from harness import SANITIZED, read_line, wait_until
from puppet import MAKE_GRAPH, Puppet, count, program
from victim import maps, status, stranger

UNKNOWN = "(unknown: registered before gpud came)"


def session(node, puppet, script, *options):
    node.ctl("start", *options, puppet.pid)
    puppet.do(script)
    return node.ctl("stop", puppet.pid)


def names(node):
    return [name for (name,) in node.sql("SELECT name FROM ranges ORDER BY start_ns")]


@pytest.mark.parametrize("name", ["puppet", "puppet_fixed"])
@pytest.mark.parametrize("settled", [True, False])
def test_nvtx_is_heard_whether_or_not_it_had_settled_on_nothing(node, daemon, name, settled):
    in_library = f"call {program(node, 'libannotated.so')}"
    before = f"push early;{in_library}" if settled else in_library.replace("call", "load")
    puppet = stranger(node, f"init;{before}", name=name)
    session(node, puppet, f"push step;{in_library};kernel k;pop;pop;mark m;sync")
    assert names(node) == ["step", "in the library"]
    assert node.sql("SELECT range_name FROM kernels") == [("step",)]
    assert (count(node, "marks"), count(node, "losses")) == (1, 0)
    puppet.work_until_released()
    puppet.finish()


@pytest.mark.parametrize("before", ["load", "call"])
def test_nvidias_shared_library_of_nvtx_2_is_heard(node, daemon, before):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--retries=1", "--target", "wheel"]
    if node.run(*pip, "nvidia-nvtx-cu12==12.1.105", status=None).returncode:
        pytest.skip("pip cannot fetch NVIDIA's library")
    nvtx = node.directory / "wheel/nvidia/nvtx/lib/libnvToolsExt.so.1"
    source = """int nvtxRangePushA(const char *), nvtxRangePop(void);
        long run(void) { nvtxRangePushA("two"); nvtxRangePop(); return 0; }"""
    link = ["-x", "none", nvtx, f"-Wl,-rpath,{nvtx.parent}"]
    node.run("cc", "-shared", "-fPIC", "-x", "c", "-", *link, input=source)
    puppet = stranger(node, f"{before} ./a.out")
    session(node, puppet, "call ./a.out")
    assert names(node) == ["two"]
    puppet.finish()


def test_a_library_that_is_loaded_in_mid_session_is_heard_soon(node, daemon):
    puppet = stranger(node)
    node.ctl("start", puppet.pid)
    script = f"call {program(node, 'libannotated.so')}"
    wait_until(lambda: puppet.do(script) == 0 and names(node), "its ranges show")


def test_a_slow_dlopen_does_not_hold_up_the_session(node, daemon):
    source = "int pause(void); __attribute__((constructor)) static void stay(void) { pause(); }"
    node.run("cc", "-shared", "-fPIC", "-x", "c", "-", input=source)
    puppet = stranger(node)
    node.ctl("start", puppet.pid)
    puppet.do("kernel k;sync;background load ./a.out")
    puppet.do("sleep 600;kernel k;sync")
    node.ctl("stop", puppet.pid)
    assert (count(node, "kernels"), count(node, "losses")) == (2, 0)


def test_nvtx_needs_no_variable_of_its_own_beside_cudas(node, daemon):
    env = {"CUDA_INJECTION64_PATH": str(node.build / "lib/libgpud.so")}
    puppet = Puppet(node, "push early;pop;init", run=None, env=env)
    wait_until(lambda: node.process(puppet.pid)["reach"] == "library", "it has connected")
    session(node, puppet, "push r;pop")
    assert names(node) == ["r"]


@pytest.mark.parametrize("before, domain", [("early", None), ("foreign", UNKNOWN)])
def test_a_name_from_before_the_attach_is_unknown(node, daemon, before, domain):
    puppet = stranger(node, f"register {before}")
    session(node, puppet, "registered_range;register late;registered_range")
    assert node.sql("SELECT name, domain FROM ranges ORDER BY start_ns") == [
        (UNKNOWN, domain),
        ("late", "late"),
    ]
    puppet.finish()


def test_another_tools_nvtx_is_left_to_it(node, daemon):
    tool = program(node, "librival.so")
    puppet = stranger(node, "push a;pop", env={"NVTX_INJECTION64_PATH": str(tool)})
    assert "another tool takes them" in session(node, puppet, "push b;pop").stderr
    assert puppet.do(f"call {tool}") == 2 and names(node) == []


def test_cuda_that_starts_after_the_attach_is_traced(node, daemon):
    puppet = stranger(node, "mark m")
    assert "CUDA has not started" in node.ctl("start", puppet.pid).stderr
    assert "libcupti" not in maps(puppet.pid)
    puppet.do("init")
    wait_until(lambda: puppet.do("kernel k;sync") == 0 and count(node, "kernels"), "kernels show")


def test_an_old_cupti_on_the_path_is_not_loaded_ahead_of_a_frameworks(node, daemon):
    """The framework brings a newer one beside its runtime, and needs that one."""
    (old := node.directory / "old").mkdir()
    (wheel := node.directory / "wheel").mkdir()
    for directory in (old, wheel):
        shutil.copy(node.build / "doubles/libcupti.so.13", directory)
    shutil.copy(program(node, "libplugin.so"), wheel / "libcudart.so.13")
    path = f"{old}:{node.env['LD_LIBRARY_PATH']}"
    puppet = stranger(node, "mark m", env={"LD_LIBRARY_PATH": path})
    node.ctl("start", puppet.pid)
    assert puppet.do(f"sleep 100;load {wheel}/libcudart.so.13") == 1
    puppet.do("init")
    wait_until(lambda: puppet.do("kernel k;sync") == 0 and count(node, "kernels"), "kernels show")
    assert str(wheel / "libcupti") in maps(puppet.pid) and str(old) not in maps(puppet.pid)


@pytest.mark.parametrize("restart", [False, True])
def test_exec_in_mid_session_is_followed_and_its_gap_is_reported(node, daemon, restart):
    puppet = Puppet(node, run=None)
    node.ctl("start", puppet.pid)
    if restart:
        node.stop_daemon()
        node.start_daemon()
        wait_until(lambda: node.process(puppet.pid)["reach"] == "attached", "it is back by itself")
        node.ctl("start", puppet.pid)
    puppet.do("mark before")
    puppet.tell("exec repeat 100000 mark after;sleep 5")
    wait_until(lambda: count(node, "marks", "name = 'after'"), "it is back")
    assert "attached to again" in node.ctl("stop", puppet.pid).stderr
    assert node.value("SELECT count(DISTINCT process_id) FROM marks") == 2


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's allocator can hang in a fork")
def test_a_child_of_an_attached_process_gets_no_thread(node, daemon):
    puppet = stranger(node)
    node.ctl("start", puppet.pid)
    puppet.tell("fork push r;pop;count_threads")
    assert (read_line(puppet.process), read_line(puppet.process)) == ("1", "0")


def test_a_session_of_another_daemon_is_left_alone(node, daemon):
    puppet = stranger(node)
    node.ctl("start", puppet.pid)
    other = {"GPUD_SOCKET": str(node.directory / "other.sock")}
    second = node.spawn(node.gpud, "--state-dir", "other", env=other)
    wait_until(lambda: node.ctl("status", env=other, status=None).returncode == 0, "it answers")
    assert "session of another daemon" in node.ctl("start", puppet.pid, env=other, status=1).stderr
    puppet.do("mark m")
    node.ctl("stop", puppet.pid)
    assert count(node, "marks") == 1
    node.ctl("start", puppet.pid, env=other)
    second.terminate()
    assert second.wait() == 0


def test_a_process_whose_main_thread_has_ended_is_attached_to(node, daemon):
    puppet = stranger(node, "background mark m;sleep 5")
    puppet.tell("end_thread")
    wait_until(lambda: status(puppet.pid, "State") == "Z", "the main thread has ended")
    node.ctl("start", puppet.pid)
    wait_until(lambda: count(node, "marks"), "marks show")


@pytest.mark.long
def test_one_graph_goes_through_100_sessions_that_start_at_once_after_an_idle_stop(node, daemon):
    puppet = stranger(node, "init;" + MAKE_GRAPH)
    for _ in range(100):
        session(node, puppet, "graph driver;sync")
        assert node.sql("SELECT count(*), (SELECT count(*) FROM losses) FROM kernels") == [(3, 0)]
    puppet.work_until_released("graph driver;sync")
    puppet.finish()


def test_stop_returns_on_a_target_that_is_hung(node, daemon):
    puppet = stranger(node)
    node.ctl("start", puppet.pid)
    puppet.do("push r;kernel 600000000 endless;pop")
    os.kill(puppet.pid, signal.SIGSTOP)
    assert "unresponsive" in node.ctl("stop", puppet.pid).stderr
    assert names(node) == ["r"]
    os.kill(puppet.pid, signal.SIGCONT)
    assert puppet.do("finalized") == 0


def rival(node, name):
    return shutil.copy(program(node, "librival.so"), node.directory / name)


@pytest.mark.parametrize(
    "library, name",
    [
        ("libtorch_cpu.so", "torch.profiler"),
        ("xla_cuda_plugin.so", "JAX's profiler"),
        ("libToolsInjection64.so", "Nsight Systems"),
    ],
)
def test_a_profiler_that_came_first_is_named(node, daemon, library, name):
    puppet = stranger(node, f"init;call {rival(node, library)}")
    [finding] = [
        f for f in node.listing("doctor", puppet.pid, status=None) if f["check"] == "profiler"
    ]
    assert name in finding["finding"] and finding["status"] != "ok" and finding["remedy"]
    assert name in session(node, puppet, "push r;kernel k;pop").stderr
    assert (count(node, "ranges"), count(node, "kernels")) == (1, 0)
    puppet.finish()


def test_a_profiler_fails_during_our_session_and_works_after_it(node, daemon):
    library = rival(node, "libtorch_cpu.so")
    puppet = stranger(node, f"init;load {library}")
    assert "no other profiler" in node.ctl("doctor", puppet.pid).stdout
    node.ctl("start", puppet.pid)
    assert puppet.do(f"kernel k;call {library}") == 39
    puppet.do("kernel k;sync")
    node.ctl("stop", puppet.pid)
    assert count(node, "kernels") == 2
    puppet.work_until_released()
    assert puppet.do(f"call {library}") == 0
