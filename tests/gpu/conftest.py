"""These tests need a real GPU. With -s they print what they measured."""

import ctypes
import os
import shutil
import subprocess

import pytest
from builds import program
from harness import query_file

NAMED_CUPTI = os.environ.get("GPUD_CUPTI")


def has_gpu():
    return (
        shutil.which("nvidia-smi")
        and b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
    )


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if not has_gpu():
        pytest.skip("no NVIDIA GPU here")


def version_of(cupti):
    version = ctypes.c_uint32()
    assert ctypes.CDLL(cupti).cuptiGetVersion(ctypes.byref(version)) == 0
    return version.value


@pytest.fixture(autouse=True)
def named_cupti(node):
    """Gives $GPUD_CUPTI to the jobs, and checks that the test's traces were made with that one."""
    if not NAMED_CUPTI:
        yield
        return
    node.env["GPUD_CUPTI"] = path = os.path.abspath(NAMED_CUPTI)
    yield
    sql = "SELECT message FROM diagnostics WHERE message LIKE 'using CUPTI %'"
    if node.daemon:
        node.stop_daemon()
    stores = list(node.directory.rglob("session-*.db"))
    said = {message for store in stores for (message,) in query_file(store, sql)}
    print("\n", *said)
    assert said == {f"using CUPTI {version_of(path)} from {path}"} or not stores


@pytest.fixture(scope="session")
def any_cupti():
    """For a test whose job brings its own CUPTI, or cannot reach the one that is named."""
    if NAMED_CUPTI:
        pytest.skip("it would not use GPUD_CUPTI")


@pytest.fixture(scope="session")
def workload(gpu):
    return program("cuda_workload")


@pytest.fixture(scope="session")
def launch_job(gpu):
    return program("launch_job")


@pytest.fixture(scope="session")
def faults(gpu):
    return program("faults")


@pytest.fixture(scope="session")
def torch(gpu, any_cupti):
    if subprocess.run(["python3", "-m", "pip", "show", "-q", "torch", "transformers"]).returncode:
        pytest.skip("python3 has no PyTorch and transformers")
