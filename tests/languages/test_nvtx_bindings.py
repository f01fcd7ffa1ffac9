"""Programs that use NVTX through NVIDIA's own bindings, and know nothing of gpud."""

import shutil
import subprocess
import sys

import pytest
from harness import BUILD, ROOT
from programs import LANGUAGES, find_program
from puppet import count
from rounds import BY_RANGE, UNKNOWN, Job, each_way, nvidia_includes, trace_round, tree, warnings
from victim import stranger

WORKLOADS = ROOT / "tests/workloads"


@pytest.fixture(scope="module")
def cpp(tmp_path_factory):
    output = tmp_path_factory.mktemp("cpp") / "nvtx_cpp"
    source, driver = WORKLOADS / "nvtx_cpp.cpp", BUILD / "doubles/libcuda.so.1"
    compiler = find_program("c++", shutil.which("c++"), installer="the package g++")
    command = [compiler, *nvidia_includes(), source, driver, "-pthread", "-ldl", "-o", output]
    subprocess.run(command, check=True)
    return output


def check_round(node, decorated="decorated", domain="trainer", category="compute"):
    assert tree(node) == [
        ("step", None),
        (decorated, "step"),
        ("pushed ü", "step"),
        ("request", None),
    ]
    assert node.sql(BY_RANGE) == [("in_decorated", decorated, 1), ("in_pushed", "pushed ü", 1)]
    details = "SELECT domain, category_name, payload FROM ranges WHERE payload ORDER BY start_ns"
    assert node.sql(details) == [(domain, category, 7), (None, None, 0.5)]
    assert node.sql("SELECT name FROM marks") == [("checkpoint",)]
    assert warnings(node) == []


@each_way
def test_nvtx3_hpp(node, cpp, way):
    trace_round(node, way, cpp)
    check_round(node, *((UNKNOWN, None, None) if way == "attach" else ()))


@each_way
def test_the_python_package_is_heard_or_said_to_have_switched_itself_off(node, way):
    find_program("nvtx", LANGUAGES / "python/unpacked", installer="scripts/languages")
    node.env["PYTHONPATH"] = str(LANGUAGES / "python")
    trace_round(node, way, sys.executable, WORKLOADS / "nvtx_python.py")
    if way == "attach":
        assert node.sql(BY_RANGE) == [("in_decorated", None, 1), ("in_pushed", None, 1)]
        [warning] = warnings(node)
        assert "Python's nvtx package" in warning and "gpuctl run --idle" in warning
    else:
        check_round(node)


@pytest.mark.parametrize("before", ["load", "call"])
def test_nvtx_3_under_the_name_of_nvtx_2s_library_is_heard_without_a_warning(
    node, shared_nvtx, before
):
    node.start_daemon()
    puppet = stranger(node, f"init;{before} {shared_nvtx}")
    node.ctl("start", puppet.pid)
    puppet.do(f"call {shared_nvtx};kernel k;sync")
    node.ctl("stop", puppet.pid)
    assert (tree(node), warnings(node)) == ([("GC", None)], [])


def test_nvtx_jl_is_said_to_be_off_after_an_attach(node, shared_nvtx):
    node.start_daemon()
    library = shutil.copy(shared_nvtx, node.directory / "libjulia_nvtx_callbacks.so")
    puppet = stranger(node, f"load {library}")
    node.ctl("start", puppet.pid)
    assert "NVTX.activate()" in node.ctl("stop", puppet.pid).stderr


def test_an_id_that_is_kept_in_an_int_ends_its_own_range(node, shared_nvtx):
    """Rust's nvtx crate keeps it so, and so does ctypes unless it is told otherwise."""
    script = """if True:
        import ctypes, sys
        nvtx, ids = ctypes.CDLL(sys.argv[1]), []
        def start(count): ids.extend(nvtx.nvtxRangeStartA(b"r") for _ in range(count))
        def end(count): [nvtx.nvtxRangeEnd(ctypes.c_int64(ids.pop(0))) for _ in range(count)]
        print("ready")
        for line in sys.stdin:
            exec(line)
            print("done")"""
    node.start_daemon()
    job = Job(node, sys.executable, "-uc", script, shared_nvtx)
    for line, ended in (
        ("start(3000); end(3000); start(3000)", 3000),
        ("start(10); end(3000)", 0),
        ("end(10); start(4000); end(4000); start(1); ids.append(ids[0]); end(2)", 4001),
    ):
        node.ctl("start", job.pid)
        job.ask(line)
        node.ctl("stop", job.pid)
        assert count(node, "ranges", "end_ns IS NOT NULL") == ended
    job.finish()


def test_more_ranges_can_be_open_than_have_short_ids(node, shared_nvtx):
    script = """if True:
        import ctypes, sys
        nvtx = ctypes.CDLL(sys.argv[1])
        nvtx.nvtxRangeStartA.restype = ctypes.c_uint64
        for each in [nvtx.nvtxRangeStartA(b"r") for _ in range(10000)]:
            nvtx.nvtxRangeEnd(ctypes.c_uint64(each))"""
    node.ctl("run", "--", sys.executable, "-c", script, shared_nvtx)
    assert count(node, "ranges", "end_ns IS NOT NULL") == 10000
