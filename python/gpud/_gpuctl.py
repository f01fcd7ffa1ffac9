"""Runs gpuctl."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from . import _tree
from ._errors import Error

StrPath = str | os.PathLike[str]


def _environment() -> dict[str, str]:
    """For gpud's own programs, which must not be traced themselves."""
    tracing = ("GPUD_SESSION", "CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")
    return {name: value for name, value in os.environ.items() if name not in tracing}


def options(keywords: Mapping[str, object]) -> list[str]:
    """None and False are left out, and True stands for a flag."""
    words = []
    for keyword, value in keywords.items():
        option = "--" + keyword.replace("_", "-")
        if isinstance(value, list | tuple):
            if keyword not in ("pid", "rank", "device"):
                raise Error(f"{keyword} takes one value, and not {value!r}")
            value = ",".join(map(str, value))
        if value is not None and value is not False:
            words.append(option if value is True else f"{option}={value}")
    return words


def output_option(path: StrPath) -> str:
    """With the path as it stands, where gpuctl would give a meaning to % and to -."""
    return "--output=" + os.path.abspath(path).replace("%", "%%")


def spawn(*words: str, **streams: Any) -> subprocess.Popen[bytes]:
    command = [str(_tree.find("bin/gpuctl")), *words]
    try:
        # In a session of its own, since Ctrl-C is for Python to act on.
        return subprocess.Popen[bytes](
            command, env=_environment(), start_new_session=True, **streams
        )
    except (OSError, ValueError) as error:
        raise Error(f"cannot run gpuctl: {error}") from None


def _result(process: subprocess.Popen[bytes]) -> tuple[str, str]:
    output, remarks = (text.decode(errors="replace") for text in process.communicate())
    # Not by its status, which is 0 if the job ignores SIGCHLD or reaps all its children.
    if not remarks.endswith("\0"):
        reason = remarks.strip().removeprefix("gpuctl: ")
        raise Error(reason or f"gpuctl ended early, with status {process.returncode or 'unknown'}")
    return output, remarks[:-1]


def run(
    *words: str, text: bytes = b"", undo: Callable[[str], object] | None = None
) -> tuple[str, str]:
    """Gives it `text` to read. Returns what it printed, and its remarks.

    An interruption kills it; or lets it finish, and passes what it printed to `undo`.
    """
    # Not a pipe, whose SIGPIPE could kill the job.
    with tempfile.TemporaryFile() if text else open(os.devnull, "r+b") as source:
        source.write(text)
        source.seek(0)
        pipe = subprocess.PIPE
        with spawn("--confirm", *words, stdin=source, stdout=pipe, stderr=pipe) as process:
            try:
                return _result(process)
            except Error:
                raise
            except BaseException:
                if undo:
                    with contextlib.suppress(Error):
                        undo(_result(process)[0])
                raise
            finally:
                process.kill()
                process.wait()
