"""Runs gpuctl."""

import os
import subprocess
from collections.abc import Mapping

from . import _tree
from ._errors import Error

StrPath = str | os.PathLike[str]


def environment() -> dict[str, str]:
    """For gpud's own programs, which must not be traced themselves."""
    tracing = ("GPUD_SESSION", "CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")
    return {name: value for name, value in os.environ.items() if name not in tracing}


def options(keywords: Mapping[str, object]) -> list[str]:
    """None and False are left out, True stands for a flag, and a list is joined with commas."""
    words = []
    for keyword, value in keywords.items():
        option = "--" + keyword.replace("_", "-")
        if isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        if value is not None and value is not False:
            words.append(option if value is True else f"{option}={value}")
    return words


def output_option(path: StrPath) -> str:
    """With the path as it stands, where gpuctl would give a meaning to % and to -."""
    return "--output=" + os.path.abspath(path).replace("%", "%%")


def run(*words: str, text: bytes = b"") -> tuple[str, str]:
    """Gives it `text` to read. Returns what it printed, and its remarks."""
    try:
        result = subprocess.run(
            [_tree.find("bin/gpuctl"), *words],
            input=text,
            capture_output=True,
            env=environment(),
            # Ctrl-C is for Python to act on.
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise Error(f"cannot run gpuctl: {error}") from None
    remarks = result.stderr.decode(errors="replace")
    if result.returncode:
        reason = remarks.strip().removeprefix("gpuctl: ")
        raise Error(reason or f"gpuctl ended with status {result.returncode}")
    return result.stdout.decode(errors="replace"), remarks
