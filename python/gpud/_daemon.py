"""Connects the library to a daemon: the one that is running, or else a private one."""

import contextlib
import errno
import os
import socket as sockets
import tempfile
from collections.abc import Iterator

from . import _gpuctl, _library
from ._errors import Error
from ._gpuctl import StrPath

# No daemon listens, or none that can be used.
_UNUSABLE = (errno.ENOENT, errno.ECONNREFUSED, errno.ENOTDIR, errno.EXDEV, errno.EAGAIN)
_REASONS = {
    errno.EALREADY: "this process is already in a session, or in a window of watch",
    errno.EXDEV: "the daemon is in another PID namespace",
    errno.EPERM: "another user listens on the daemon's socket",
}


def _failure(code: int, socket: str | None) -> Error:
    otherwise = f"cannot connect to {socket or 'the daemon'}: {os.strerror(code)}"
    return Error(f"cannot trace: {_REASONS.get(code, otherwise)}")


@contextlib.contextmanager
def _private(state_dir: StrPath | None) -> Iterator[str]:
    """gpuctl keeps it until our end of a socket closes, and so not for long if we are killed."""
    where = [] if state_dir is None else [os.path.abspath(state_dir)]
    starter = os.getpid()
    ours, theirs = sockets.socketpair()
    with ours, theirs, tempfile.TemporaryFile() as log:
        for end in ours, theirs:
            end.setblocking(True)  # Whatever the job's default timeout.
        _gpuctl.spawn("--private-daemon", *where, stdin=theirs, stdout=theirs, stderr=log).wait()
        theirs.close()
        said = b""
        try:
            while said.count(0) < 2 and (more := ours.recv(256)):
                said += more
            socket = said.partition(b"\0")[2].rstrip(b"\0")
            if not socket:
                log.seek(0)
                reason = log.readline().decode(errors="replace").strip()
                raise Error(f"the private daemon did not start: {reason}")
            if code := _library.connect(socket):
                raise _failure(code, os.fsdecode(socket))
            yield os.fsdecode(socket)
        finally:
            if os.getpid() == starter:
                # Not close, since forked children hold it too; nor a write, for fear of SIGPIPE.
                ours.shutdown(sockets.SHUT_WR)
                while more := ours.recv(256):
                    said += more
                # A container's first process inherits the keeper after all.
                with contextlib.suppress(ChildProcessError, ValueError):
                    os.waitpid(int(said.partition(b"\0")[0]), 0)


@contextlib.contextmanager
def connected(socket: StrPath | None, state_dir: StrPath | None) -> Iterator[list[str]]:
    """Chooses as `gpuctl run` does. Gives the options that lead gpuctl to the same daemon."""
    if socket is not None and state_dir is not None:
        raise Error("give socket for a daemon that is running, or state_dir for a private one")
    named = None if socket is None else os.path.abspath(socket)
    if state_dir is None:
        code = _library.connect(None if named is None else os.fsencode(named))
        if not code:
            named = named or os.environ.get("GPUD_SOCKET")
            yield [f"--socket={os.path.abspath(named)}"] if named else []
            return
        if named or code not in _UNUSABLE:
            raise _failure(code, named)
    with _private(state_dir) as private:
        yield [f"--socket={private}"]
