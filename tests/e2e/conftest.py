import importlib
import os
import shutil
import subprocess
import sys

import pytest
from harness import BUILD, ROOT


@pytest.fixture(autouse=True)
def doubles(node):
    """The product finds the stand-ins by soname, before any real driver."""
    assert (BUILD / "doubles").is_dir(), "build with -DGPUD_TESTS=ON, as scripts/test does"
    path = node.env.get("LD_LIBRARY_PATH")
    node.env["LD_LIBRARY_PATH"] = f"{BUILD / 'doubles'}{':' + path if path else ''}"
    (gpus := node.directory / "gpus").mkdir()
    gpus.chmod(0o777)
    node.env["DOUBLE_NODE"] = str(gpus)
    node.env.pop("CUDA_VISIBLE_DEVICES", None)
    node.env.pop("RANK", None)
    # LeakSanitizer misreads the thread-local blocks of a library that was loaded late, and crashes.
    # The check of C++'s one-definition rule only slows each program's start.
    node.env["ASAN_OPTIONS"] = "intercept_tls_get_addr=0:detect_odr_violation=0"
    # The puppet calls exit from a signal handler on purpose, as applications do.
    suppressions = ROOT / "tests/tsan.supp"
    node.env["TSAN_OPTIONS"] = f"halt_on_error=1:report_signal_unsafe=0:suppressions={suppressions}"


@pytest.fixture
def daemon(node):
    return node.start_daemon()


@pytest.fixture
def users(node):
    """Two other users, and a copy of the build that they can reach."""
    if os.geteuid() != 0:
        pytest.skip("acting as other users needs root")
    copy = node.directory / "build"
    for part in ("bin", "lib", "doubles", "workloads"):
        shutil.copytree(BUILD / part, copy / part, symlinks=True)
    node.run("chmod", "-R", "a+rX", copy)
    node.build = copy
    node.env["LD_LIBRARY_PATH"] = f"{copy}/doubles:{copy}/lib:{node.env['LD_LIBRARY_PATH']}"
    return 61001, 61002


@pytest.fixture(scope="session")
def pb(tmp_path_factory):
    directory = tmp_path_factory.mktemp("proto")
    command = ["protoc", f"--python_out={directory}", f"-I{ROOT / 'proto'}", "gpud.proto"]
    subprocess.run(command, check=True)
    sys.path.append(str(directory))
    return importlib.import_module("gpud_pb2")
