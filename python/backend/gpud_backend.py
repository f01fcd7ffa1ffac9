"""scikit-build-core, and two things that it lacks: Debian's libraries without root, and a
platform tag that says which glibc the programs need."""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403 (the hooks that need no change)

GLIBC_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so|ld-linux")


def use_packages() -> None:
    if os.environ.get("GPUD_WHEEL_FROM"):
        return
    script = Path(__file__).with_name("packages.sh")
    result = subprocess.run(["bash", script], stdout=subprocess.PIPE)
    if result.returncode:
        print("Building with what is installed; CMake will say what is missing", file=sys.stderr)
    for entry in os.fsdecode(result.stdout).split("\0"):
        name, _, value = entry.partition("=")
        if value:
            os.environ[name] = value


def needed_glibc(wheel: Path) -> int | None:
    """Its minor version, or None if a program needs any other library."""
    listing = ""
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        for name in archive.namelist():
            if archive.read(name).startswith(b"\x7fELF"):
                command = ["readelf", "--dynamic", "--version-info", archive.extract(name, folder)]
                listing += subprocess.check_output(command, text=True)
    if not all(map(GLIBC_LIBRARY.match, re.findall(r"\(NEEDED\).*\[(.*)\]", listing))):
        return None
    return max(map(int, re.findall(r"GLIBC_2\.(\d+)", listing)), default=None)


def retag(wheel: Path) -> str:
    minor = needed_glibc(wheel)
    if minor is None:
        return wheel.name
    tag = f"--platform-tag=manylinux_2_{minor}_{os.uname().machine}"
    command = [sys.executable, "-m", "wheel", "tags", "--remove", tag, str(wheel)]
    return subprocess.check_output(command, text=True).strip()


def build_wheel(wheel_directory: str, *args: object, **kwargs: object) -> str:
    use_packages()
    return retag(Path(wheel_directory, build.build_wheel(wheel_directory, *args, **kwargs)))


def build_editable(*args: object, **kwargs: object) -> str:
    use_packages()
    return str(build.build_editable(*args, **kwargs))
