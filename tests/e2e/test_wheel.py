"""pip installs all of gpud, which then works outside the checkout.

With GPUD_TEST_GIT_INSTALL=1, the last commit is also built from scratch, which takes minutes."""

import os
import re
import shutil
import signal
import sys

import pytest
from harness import BUILD, ROOT, SANITIZED

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(SANITIZED, reason="Python cannot load a sanitized library"),
]

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
PROFILE = """
import gpud, standin_cuda
with gpud.profile() as trace:
    standin_cuda.launch("own")
print(trace.sql("SELECT name, median(duration_ns) FROM kernels"), gpud.__file__)
"""


def install(node, source, **options):
    """Into a new environment, which is then all that the node has of gpud."""
    venv = node.directory / "venv"
    node.run(sys.executable, "-m", "venv", "--without-pip", venv)
    node.run(*PIP, "--python", venv / "bin/python", "install", source, **options)

    shutil.copy(ROOT / "tests/workloads/standin_cuda.py", node.directory)
    node.env["PATH"] = f"{venv}/bin:/usr/bin:/bin"
    node.env.pop("PYTHONPATH", None)
    return venv


def check_main_job(node, venv):
    result = node.run("gpuctl", "run", "-o", "trace.db", "--", "python", "standin_cuda.py")
    assert "3 kernels" in result.stderr and "nothing lost" in result.stderr
    assert "matmul" in node.run("gpuctl", "report", "trace.db").stdout
    query = "SELECT range_name, count(*) AS n FROM kernels GROUP BY 1"
    assert node.run("gpuctl", "sql", "--format=csv", query).stdout == "range_name,n\nstep,3\n"
    # As when nobody has activated the environment.
    result = node.run(venv / "bin/python", "-c", PROFILE, env={"PATH": "/usr/bin:/bin"})
    assert result.stdout.startswith(f"[('own', 1000.0)] {venv}/")


def test_the_wheel_runs_the_main_job_and_leaves_a_command_as_it_was(node):
    node.run(*PIP, "wheel", ROOT, env={"GPUD_WHEEL_FROM": str(BUILD)}, timeout=600)
    [wheel] = node.directory.glob("*.whl")
    venv = install(node, wheel)
    check_main_job(node, venv)
    assert list(venv.glob("lib/*/site-packages/gpud/py.typed"))

    programs = [venv / "bin/gpud", venv / "bin/gpuctl", *venv.glob("lib/*gpud*")]
    versions = re.findall(r"GLIBC_2\.(\d+)", node.run("readelf", "-V", *programs).stdout)
    release = node.ctl("--version").stdout.split()[1]
    assert wheel.name == f"gpud-{release}-py3-none-manylinux_2_{max(map(int, versions))}_x86_64.whl"

    def inherited(*before):
        """Under the C locale and with SIGUSR1 ignored, which a launcher might not pass on."""
        words = (
            "env",
            "-u",
            "LANG",
            "-u",
            "LC_ALL",
            f"--ignore-signal={signal.SIGUSR1:d}",
            *before,
        )
        status = node.run(*words, "grep", "^Sig[BI]", "/proc/self/status").stdout
        return set((status + node.run(*words, "env").stdout).splitlines())

    changed = {line.partition("=")[0] for line in inherited() ^ inherited("gpuctl", "run", "--")}
    injection = {"CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"}
    assert changed == injection | {"GPUD_SESSION", "GPUD_SOCKET"}


@pytest.mark.skipif(not os.environ.get("GPUD_TEST_GIT_INSTALL"), reason="it builds all again")
def test_an_install_from_git_runs_the_main_job(node):
    commit = node.run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    check_main_job(node, install(node, f"git+file://{ROOT}@{commit}", timeout=1800))
