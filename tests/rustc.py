"""Builds the Rust crate, and the programs in workloads/rust, with rustc alone."""

import os
import shutil
import subprocess

from harness import ROOT
from programs import LANGUAGES, find_program

CRATE = ROOT / "rust"
WORKLOADS = ROOT / "tests/workloads/rust"


def find_tool(name):
    return find_program(name, shutil.which(name), installer="rustup")


def for_device():
    """Options for nvptx64, whose `core` scripts/languages builds."""
    sysroot = LANGUAGES / "nvptx"
    find_program("nvptx", sysroot / "built", installer="scripts/languages nvptx")
    return ["--target=nvptx64-nvidia-cuda", "-Ctarget-cpu=sm_75", f"--sysroot={sysroot}", "-O"]


def build(source, output, common=(), own=(), compiler="rustc"):
    """`common` are options for the crate too. The kernel needs unstable features."""
    env = os.environ | {"RUSTC_BOOTSTRAP": "1"} if source == "kernel.rs" else None
    crate = output.with_name(f"libgpud_for_{output.stem}.rlib")
    for words in (
        ["--crate-name=gpud", "--crate-type=rlib", CRATE / "src/lib.rs", "-o", crate],
        [f"--extern=gpud={crate}", WORKLOADS / source, "-o", output, *own],
    ):
        command = [find_tool(compiler), "--edition=2021", "-Dwarnings", *common, *words]
        subprocess.run(command, check=True, env=env)
    crate.unlink()
    return output


def build_kernel(output, common=(), **options):
    own = ["--crate-type=cdylib", "--emit=asm"]
    return build("kernel.rs", output, [*for_device(), *common], own, **options)


def build_launcher(output, **options):
    return build("launcher.rs", output, ["-O"], ["-Cstrip=debuginfo"], **options)
