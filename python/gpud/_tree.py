"""Finds the installed tree: the folder that has bin/gpuctl, bin/gpud and lib/libgpud.so.1."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ._errors import Error

LIBRARY = "lib/libgpud.so.1"


def _candidates() -> Iterator[Path]:
    if named := os.environ.get("GPUD_PREFIX"):
        yield Path(named).absolute()
        return
    packages = Path(__file__).absolute().parent.parent
    # A wheel's files go to PREFIX for PREFIX/lib/pythonX.Y/site-packages, and with uv's --target
    # beside the package.
    if packages.name in ("site-packages", "dist-packages") and len(packages.parents) > 2:
        yield packages.parents[2]
    yield packages
    yield Path(sys.prefix)
    # gpuctl run names its library here.
    if os.path.isabs(injected := os.environ.get("CUDA_INJECTION64_PATH", "")):
        yield Path(injected).parent.parent
    for folder in os.get_exec_path():
        if os.path.isabs(folder) and os.access(program := Path(folder, "gpuctl"), os.X_OK):
            yield program.resolve().parent.parent


_prefix = next((path for path in _candidates() if os.path.isfile(path / LIBRARY)), None)


def find(relative: str) -> Path:
    if _prefix is None:
        raise Error(
            f"gpud's {LIBRARY} was not found; install gpud's wheel, put gpuctl on the PATH, or "
            "set GPUD_PREFIX to the folder that gpud was built or installed in"
        )
    return _prefix / relative


def exists() -> bool:
    return _prefix is not None
