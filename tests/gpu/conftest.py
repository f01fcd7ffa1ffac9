"""These tests need a real GPU. With -s they print what they measured."""

import shutil
import subprocess

import pytest
from harness import BUILD, ROOT


def has_gpu():
    return (
        shutil.which("nvidia-smi")
        and b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
    )


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if not has_gpu():
        pytest.skip("no NVIDIA GPU here")


def compile_cuda(source):
    program = BUILD / source.stem
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on the PATH")
    command = ["nvcc", "-O2", "-std=c++17", "-arch=native", "-o", program, source, "-lcuda"]
    subprocess.run(command, check=True)
    return program


@pytest.fixture(scope="session")
def workload(gpu):
    return compile_cuda(ROOT / "tests/workloads/cuda_workload.cu")


@pytest.fixture(scope="session")
def launch_job(gpu):
    return compile_cuda(ROOT / "tests/bench/launch_job.cu")


@pytest.fixture(scope="session")
def faults(gpu):
    return compile_cuda(ROOT / "tests/workloads/faults.cu")


@pytest.fixture(scope="session")
def torch(gpu):
    if subprocess.run(["python3", "-m", "pip", "show", "-q", "torch", "transformers"]).returncode:
        pytest.skip("python3 has no PyTorch and transformers")
