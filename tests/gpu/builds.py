"""The programs that the GPU tests run: built when asked for, or taken from $GPUD_PROGRAMS.

As a script, it builds them beforehand: builds.py DIRECTORY ARCHITECTURE [NAME...]
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import rustc
from harness import BUILD, ROOT

WORKLOADS = ROOT / "tests/workloads"
CXX = ["-std=c++17"]
INSPECTED = [*CXX, "-lineinfo", f"-I{ROOT}/client/include"]
WITH_NVCC = {
    "cuda_workload": [*CXX, WORKLOADS / "cuda_workload.cu", "-lcuda"],
    "launch_job": [*CXX, ROOT / "tests/bench/launch_job.cu", "-lcuda"],
    "faults": [*CXX, WORKLOADS / "faults.cu", "-lcuda"],
    "kernel_faults": [*INSPECTED, WORKLOADS / "kernel_faults.cu"],
    "device_ranges": [*INSPECTED, WORKLOADS / "device_ranges.cu"],
    "no_device_ranges": [*INSPECTED, WORKLOADS / "device_ranges.cu", "-DGPUD_NO_DEVICE_RANGES"],
    "lifetimes": [*INSPECTED, WORKLOADS / "lifetimes.cu", "-lcuda"],
    "driver_only": [WORKLOADS / "driver_only.c", "-cudart", "none", "-ldl"],
}
WITH_RUSTC = {"rust_kernel.ptx": rustc.build_kernel, "rust_launcher": rustc.build_launcher}


def build(output, architecture):
    if output.name in WITH_RUSTC:
        WITH_RUSTC[output.name](output)
    elif nvcc := shutil.which(os.environ.get("NVCC", "nvcc")):
        command = [nvcc, "-O2", f"-arch={architecture}", "-o", output, *WITH_NVCC[output.name]]
        subprocess.run(command, check=True)
    else:
        pytest.skip("nvcc is not on the PATH")


def build_all(directory, architecture, names):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: build(directory / name, architecture), names))


def programs(*names):
    """Returns the directory that has them."""
    if not (given := os.environ.get("GPUD_PROGRAMS")):
        build_all(BUILD, "native", names)
        return BUILD
    if missing := [name for name in names if not Path(given, name).exists()]:
        pytest.skip(f"GPUD_PROGRAMS has no {missing[0]}")
    return Path(given).resolve()


def program(name):
    return programs(name) / name


if __name__ == "__main__":
    _, directory, architecture, *names = sys.argv
    Path(directory).mkdir(parents=True, exist_ok=True)
    build_all(Path(directory), architecture, names or [*WITH_NVCC, *WITH_RUSTC])
