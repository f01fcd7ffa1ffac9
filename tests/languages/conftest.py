import subprocess

import pytest
from e2e.conftest import doubles  # noqa: F401
from harness import ROOT, SANITIZED
from rounds import nvidia_includes


@pytest.fixture(scope="session", autouse=True)
def plain_build():
    if SANITIZED:
        pytest.skip("other people's programs cannot load a sanitized library")


@pytest.fixture(scope="session")
def shared_nvtx(tmp_path_factory):
    output = tmp_path_factory.mktemp("nvtx") / "libnvToolsExt.so"
    source = ROOT / "tests/workloads/nvtx_for_julia.c"
    subprocess.run(["cc", "-shared", "-fPIC", *nvidia_includes(), source, "-o", output], check=True)
    return output
