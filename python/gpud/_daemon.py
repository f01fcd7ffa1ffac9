"""Connects the library to a daemon: the one that is running, or else a private one."""

import contextlib
import errno
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator

from . import _gpuctl, _library, _tree
from ._errors import Error
from ._gpuctl import StrPath

_START_S = 30
_SOCKET = "gpud.sock"
_MAX_FOLDER_BYTES = 80  # A socket's path has to be short.
# No daemon listens, or none that can be used.
_UNUSABLE = (errno.ENOENT, errno.ECONNREFUSED, errno.ENOTDIR, errno.EXDEV, errno.EAGAIN)
_REASONS = {
    errno.EALREADY: "this process is already in a session; stop that first",
    errno.ENOSYS: "this process has loaded an older libgpud.so, which owns it",
    errno.EXDEV: "the daemon is in another PID namespace",
    errno.EPERM: "another user listens on the daemon's socket",
}

# The daemon ends at a line or the end of our pipe, and so also if we are killed. PR_SET_PDEATHSIG
# would need code between fork and exec, and would end it with the thread that started it.
_KEEPER = """
exec 3<&0
folder=$1; shift
"$@" & daemon=$!
{ read -r _ <&3; kill $daemon; } 2>/dev/null & waiter=$!
wait $daemon
exec 2>/dev/null
kill $waiter; wait
rm -r "$folder"
"""


def _failure(code: int, socket: str | None) -> Error:
    otherwise = f"cannot connect to {socket or 'the daemon'}: {os.strerror(code)}"
    return Error(f"cannot trace: {_REASONS.get(code, otherwise)}")


def _user_state_dir() -> str:
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(base, "gpud")


def _make_folder() -> str:
    for base in os.environ.get("XDG_RUNTIME_DIR", ""), os.environ.get("TMPDIR", ""), "/tmp":
        if os.path.isabs(base) and len(os.fsencode(base)) <= _MAX_FOLDER_BYTES:
            with contextlib.suppress(OSError):
                return tempfile.mkdtemp(prefix="gpud-", dir=base)
    raise Error("cannot make a directory in /tmp; set TMPDIR")


@contextlib.contextmanager
def _private(state_dir: str) -> Iterator[str]:
    folder = _make_folder()
    socket = os.path.join(folder, _SOCKET)
    command = [_tree.find("bin/gpud"), "--quiet", f"--socket={socket}", f"--state-dir={state_dir}"]
    # These would be about the service that we run in.
    env = _gpuctl.environment()
    for name in "NOTIFY_SOCKET", "LISTEN_FDS":
        env.pop(name, None)
    starter = os.getpid()
    with tempfile.TemporaryFile(dir=folder) as log:
        keeper = subprocess.Popen(
            ["/bin/sh", "-c", _KEEPER, "gpud", folder, *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=env,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _START_S
            while code := _library.connect(os.fsencode(socket)):
                if keeper.poll() is not None:
                    log.seek(0)
                    reason = log.read().decode(errors="replace").strip()
                    raise Error(f"the private daemon did not start: {reason}")
                if code in _REASONS or time.monotonic() > deadline:
                    raise _failure(code, socket)
                time.sleep(0.002)
            yield socket
        finally:
            # A line, since forked children hold the pipe open too.
            if os.getpid() == starter:
                keeper.communicate(b"\n")


@contextlib.contextmanager
def connected(socket: StrPath | None, state_dir: StrPath | None) -> Iterator[list[str]]:
    """Chooses as `gpuctl run` does. Gives the options that lead gpuctl to the same daemon."""
    named = None if socket is None else os.path.abspath(socket)
    if state_dir is None:
        code = _library.connect(None if named is None else os.fsencode(named))
        if not code:
            named = named or os.environ.get("GPUD_SOCKET")
            yield [f"--socket={os.path.abspath(named)}"] if named else []
            return
        if named or code not in _UNUSABLE:
            raise _failure(code, named)
    with _private(os.path.abspath(state_dir or _user_state_dir())) as private:
        yield [f"--socket={private}"]
