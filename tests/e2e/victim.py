"""Drives tests/workloads/victim.c, a program that notices whatever an attach does to it."""

import signal
import subprocess
from pathlib import Path

from harness import PATIENCE_S, read_line
from puppet import Puppet, program

# A process that cannot find the daemon, so that only an attach can reach it.
UNPREPARED = {"GPUD_SOCKET": "/nowhere"}


def stranger(node, script="init", env=None, **settings):
    """A puppet that was started without gpud."""
    return Puppet(node, script, run=None, env=UNPREPARED | (env or {}), **settings)


def maps(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def status(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field + ":"))


def code_of(pid):
    """All that the process can execute."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in maps(pid).splitlines():
            if " r-xp " in line:
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                memory.seek(start)
                yield start, memory.read(end - start)


class Victim:
    def __init__(self, node, mode="read", prefix=(), path=None, env=None, **settings):
        command = [*prefix, path or program(node, "victim"), *mode.split()]
        self.node = node
        self.mode = mode
        self.process = node.spawn(*command, env=UNPREPARED | (env or {}), **settings)
        self.pid = self.process.pid
        assert read_line(self.process) == "ready", self.process.stderr.read()

    def refusal(self, **settings):
        """What `gpuctl start` says. It must leave no session and no trace in the process."""
        before = dict(code_of(self.pid))
        result = self.node.ctl("start", self.pid, status=1, **settings)
        assert result.stdout == "" and self.node.listing("sessions") == []
        assert dict(code_of(self.pid)) == before and "libgpud" not in maps(self.pid)
        return result.stderr

    def finish(self):
        """Ends it, and checks that it has noticed nothing."""
        self.process.send_signal(signal.SIGUSR1)
        try:
            output, errors = self.process.communicate(timeout=PATIENCE_S)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"victim {self.mode} hangs") from None
        assert (self.process.returncode, errors) == (0, b""), self.mode
        assert output.endswith(b"ok\n")
        self.node.processes.remove(self.process)
