"""Python frames, against what each interpreter itself says that they are."""

import json
import os
import sys
from pathlib import Path

import pytest
from harness import PATIENCE_S, ROOT, SANITIZED, read_line, wait_until
from programs import LANGUAGES, find_program
from puppet import count

SCRIPT = ROOT / "tests/workloads/python_shapes.py"
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
FRAMES = """SELECT k.name, k.correlation_id, function, file, line, kind
    FROM kernels k JOIN launch_stacks USING (process_id, correlation_id)
    JOIN stacks USING (stack_id) WHERE kind != 'native' ORDER BY k.correlation_id, depth"""

pytestmark = pytest.mark.skipif(SANITIZED, reason="Python is not built with a sanitizer")


def python(version):
    return find_program(
        "pythons", LANGUAGES / f"python{version}/bin/python3", installer="scripts/languages pythons"
    )


def found_stacks(node):
    """Python reports from `launch`, which then calls `run_kernel` on the same line."""
    found = {}
    for name, launch, *frame, _ in node.sql(FRAMES):
        found.setdefault(launch, [name, []])[1].append(frame)
    return [[name, frames[1:]] for name, frames in found.values()]


def check_stacks(node, output):
    told = [json.loads(line) for line in output.splitlines()]
    assert found_stacks(node) == told
    assert (
        told and count(node, "losses") == count(node, "diagnostics", "message LIKE '%stack%'") == 0
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_frames_are_those_of_pythons_own_traceback(node, version):
    shapes = ["classes", "generators", "threads", "generated", "twins", "native_thread"]
    check_stacks(node, node.ctl("run", "--stacks", python(version), SCRIPT, *shapes).stdout)

    lines = enumerate(SCRIPT.read_text().splitlines(), 1)
    [joins] = [number for number, text in lines if text.endswith("# joins")]
    borrowed = "SELECT function, line FROM stacks WHERE attribution = 'main_thread' AND depth < 99"
    assert node.sql(borrowed)[0] == ("native_thread", joins)


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_frames_come_back_after_the_job_has_closed_our_descriptor(node, daemon, version):
    shapes = ["twins", "close_memory", "classes", "native_thread", "wait", "classes"]
    job = node.spawn(node.gpuctl, "run", "--stacks", python(version), SCRIPT, *shapes)
    before = list(iter(lambda: read_line(job), "ready"))
    wait_until(lambda: "closed a descriptor" in node.diagnostics(), "the library has noticed")
    after = job.communicate(b"\n", timeout=PATIENCE_S)[0].splitlines()
    assert before and after
    assert found_stacks(node)[-len(after) :] == [json.loads(line) for line in after]
    assert "second interpreter" not in node.diagnostics()


def test_an_unprepared_process_gets_frames_that_were_entered_before_the_attach(node, daemon):
    job = node.spawn(sys.executable, SCRIPT, "wait", "classes", "wait")
    assert read_line(job) == "ready"
    node.ctl("start", "--stacks", job.pid)
    job.stdin.write(b"\n")
    lines = list(iter(lambda: read_line(job), "ready"))
    node.ctl("stop", job.pid)
    check_stacks(node, "\n".join(lines))


def test_a_thread_with_the_gil_never_waits_for_the_loader(node):
    node.ctl("run", "--stacks", sys.executable, SCRIPT, "in_loader", timeout=PATIENCE_S)
    assert count(node, "stacks", "function = 'in_loader'") == 1


def test_python_frames_follow_native_ones_that_are_cut(node):
    node.ctl("run", "--stacks", sys.executable, SCRIPT, "through_odd_code")
    first = "SELECT stack_id FROM sync_stacks ORDER BY correlation_id LIMIT 1"
    frames = node.sql(f"SELECT coalesce(function, kind) FROM stacks WHERE stack_id = ({first})")
    assert frames == [("native",), ("cut",), ("through_odd_code",), ("<module>",)]


def test_a_very_deep_stack_keeps_its_inner_frames_and_says_that_it_is_cut(node):
    node.ctl("run", "--stacks", sys.executable, SCRIPT, "deep")
    assert [row[2] or row[5] for row in node.sql(FRAMES)[2:]] == [*["deep"] * 254, "cut"]


@pytest.mark.parametrize("version", ["3.11", "3.14t"])
def test_threads_that_launch_while_the_interpreter_ends_do_no_harm(node, daemon, version):
    for _ in range(int(os.environ.get("GPUD_KILLS", 20)) // 2):
        node.ctl("run", "-q", "--stacks", python(version), SCRIPT, "daemons")
    assert count(node, "stacks", "function = 'daemons.<locals>.forever'") > 200


STRANGER = """
#include <stdint.h>
const unsigned long Py_Version = VERSION;
uintptr_t _PyRuntime[64];
int Py_IsInitialized(void) { return 1; }
void *PyGILState_GetThisThreadState(void) {
    for (int i = 0; i < 64; i++) _PyRuntime[i] = POINTER;
    return _PyRuntime;
}
void call(void (*back)(void)) { back(); back(); }
"""


@pytest.mark.parametrize(
    ("version", "pointer", "name"),
    [
        ("0x030f0000", "0", "Python 3.15"),
        ("0x030d0000", "0xdeadbeef000", "this build of Python"),
        ("0x030c0000", "(uintptr_t)_PyRuntime", "this build of Python"),
    ],
)
def test_an_unknown_interpreter_gets_native_frames_and_a_warning(node, version, pointer, name):
    defines = [f"-DVERSION={version}", f"-DPOINTER={pointer}"]
    node.run("cc", "-shared", "-fPIC", "-o", "odd.so", *defines, "-xc", "-", input=STRANGER)
    shapes = node.build / "workloads/call_shapes"
    result = node.ctl("run", "--stacks", shapes, Path(node.directory, "odd.so"))
    assert f"stacks have only native frames for {name}" in result.stderr
    assert count(node, "stacks", "function = 'call'") == 2
    assert count(node, "stacks", "function = 'main'") == 3
    assert count(node, "stacks", "kind != 'native'") == 0
