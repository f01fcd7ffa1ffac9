"""Traces a block of this process."""

import contextlib
import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from . import _daemon, _gpuctl, _tree
from ._errors import Error
from ._gpuctl import StrPath
from ._trace import Trace

_INJECTION = "CUDA_INJECTION64_PATH"


def _remove(path: Path, maker: int) -> None:
    if os.getpid() == maker:
        path.unlink(missing_ok=True)


def _new_trace(path: StrPath | None) -> Trace:
    if path is None:
        descriptor, name = tempfile.mkstemp(prefix="gpud-", suffix=".db")
        os.close(descriptor)
        trace = Trace(Path(name))
        weakref.finalize(trace, _remove, trace.path, os.getpid())
        return trace
    # Now, and not after an hour's run.
    target = Path(os.path.abspath(path))
    try:
        if target.exists():
            os.close(os.open(target, os.O_WRONLY | os.O_NONBLOCK))
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    return Trace(target)


@contextlib.contextmanager
def _injected() -> Iterator[None]:
    """A CUDA that starts in the block then calls the library, and is traced from its first call."""
    if _INJECTION in os.environ:
        yield
        return
    os.environ[_INJECTION] = str(_tree.find(_tree.LIBRARY))
    try:
        yield
    finally:
        os.environ.pop(_INJECTION, None)


@contextlib.contextmanager
def _session(trace: Trace, daemon: list[str], options: list[str], summary: bool) -> Iterator[None]:
    starter = os.getpid()

    def stop_unsaved(session: str) -> None:
        with contextlib.suppress(Error):
            _gpuctl.run("stop", *daemon, f"--session={session.strip()}", "--quiet")

    session = _gpuctl.run("start", *daemon, *options, str(starter), undo=stop_unsaved)[0].strip()
    trace._live = live = [*daemon, f"--session={session}"]

    def stop() -> None:
        # A forked child leaves the block too.
        if os.getpid() != starter:
            return
        trace._live = None
        quiet = _gpuctl.options({"quiet": not summary})
        try:
            _, remarks = _gpuctl.run("stop", *live, *quiet, _gpuctl.output_option(trace.path))
        except BaseException as error:
            # gpuctl leaves a session running if it cannot write the file.
            stop_unsaved(session)
            if not isinstance(error, Error):
                raise
            reason = str(error).removesuffix("; the session was left as it is")
            raise Error(f"{reason}; save it with gpuctl stop --session {session} -o FILE") from None
        print(remarks, end="", file=sys.stderr)

    try:
        yield
    except BaseException:
        try:
            stop()
        except Error as error:  # The block's own exception matters more.
            print(f"gpud: {error}", file=sys.stderr)
        raise
    stop()


def _with_unit(name: str, value: float | str | None, unit: str, scale: int = 1) -> str | None:
    if value is True:
        raise Error(f"{name} takes a number, and not True")
    if value is None or value is False:
        return None
    return value if isinstance(value, str) else f"{round(value * scale)}{unit}"


@contextlib.contextmanager
def profile(
    path: StrPath | None = None,
    *,
    summary: bool = False,
    duration: float | str | None = None,
    all_api_calls: bool = False,
    profiler_range: bool = False,
    arguments: bool = False,
    always_release: bool = False,
    when_full: Literal["drop", "wait"] | None = None,
    graphs: Literal["node", "whole"] | None = None,
    counters: int | str | None = None,
    inspect: Literal["ranges", "samples"] | None = None,
    stacks: bool | int = False,
    socket: StrPath | None = None,
    state_dir: StrPath | None = None,
) -> Iterator[Trace]:
    """Traces this process for the length of a `with` block, and saves the trace to `path`.

    Without a path, the file is a temporary one that lasts as long as the Trace. Losses and warnings
    go to standard error, and with `summary` so does the rest of gpuctl's summary. The other
    keywords are gpuctl's options: `duration` is in seconds, `counters` in Hz, and a number for
    `stacks` takes the stack of one call in that many.
    """
    _tree.find(_tree.LIBRARY)
    options = _gpuctl.options(
        {
            "duration": _with_unit("duration", duration, "ms", 1000),
            "all_api_calls": all_api_calls,
            "profiler_range": profiler_range,
            "arguments": arguments,
            "always_release": always_release,
            "when_full": when_full,
            "graphs": graphs,
            "counters": _with_unit("counters", counters, "Hz"),
            "inspect": inspect,
            "stacks" if isinstance(stacks, bool) else "sample_stacks": stacks,
        }
    )
    trace = _new_trace(path)
    # In this order: the library reads the environment when it connects, and would rely on it later.
    with (
        _daemon.connected(socket, state_dir) as daemon,
        _injected(),
        _session(trace, daemon, options, summary),
    ):
        yield trace
