"""Drives the built programs as a user would. Shared by the end-to-end and the GPU tests."""

import contextlib
import json
import os
import re
import select
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GPUD_BUILD", ROOT / "build")).resolve()
PATIENCE_S = 60
CACHE = BUILD / "CMakeCache.txt"
SANITIZED = CACHE.exists() and "GPUD_SANITIZE:STRING=\n" not in CACHE.read_text()
# The tests' own queries run the same code thousands of times, and a leak check doubles its cost.
NO_LEAK_CHECK = {"LSAN_OPTIONS": "detect_leaks=0"}


def wait_until(condition, what, patience=PATIENCE_S):
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < patience, f"timed out waiting until {what}"
        # Most conditions run a program, which a long wait should not do without pause.
        time.sleep(min(0.01 + waited / 20, 0.1))
    return result


def query_file(path, sql):
    """Reads a trace with Python's own SQLite, and no help from gpud."""
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def is_silent(process, seconds):
    return not select.select([process.stdout], [], [], seconds)[0]


def read_line(process, patience=PATIENCE_S):
    """From a process started by Node.spawn, whose pipes are unbuffered."""
    assert not is_silent(process, patience), "the process said nothing"
    return process.stdout.readline().decode().strip()


def children(pid):
    """Those that its main thread has started."""
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Node:
    """One test's machine: a socket, state and environment of its own, and what it has started."""

    def __init__(self, directory, build=BUILD):
        self.directory = directory
        self.build = build
        self.socket = directory / "gpud.sock"
        self.state = directory / "state"
        self.log = directory / "gpud.log"
        self.daemon = None
        self.processes = []
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("GPUD_", "XDG_", "NVTX_", "SLURM_", "CUDA_INJECTION"))
        }
        self.env.update(
            GPUD_SOCKET=str(self.socket),
            XDG_STATE_HOME=str(directory / "xdg-state"),
            XDG_CONFIG_HOME=str(directory / "xdg-config"),
            XDG_RUNTIME_DIR=str(directory),
        )

    def _options(self, env, user):
        options = {"env": self.env | (env or {}), "cwd": self.directory}
        if user is not None:
            options.update(user=user, group=user, extra_groups=[])
        return options

    def spawn(self, *command, env=None, user=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [str(word) for word in command],
            bufsize=0,
            start_new_session=True,
            **(self._options(env, user) | pipes | options),
        )
        self.processes.append(process)
        return process

    def run(self, *command, env=None, user=None, status=0, timeout=PATIENCE_S * 2, **options):
        result = subprocess.run(
            [word if isinstance(word, bytes) else str(word) for word in command],
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
            check=False,
            **({"input": ""} | self._options(env, user) | options),
        )
        assert status is None or result.returncode == status, result.stderr
        assert (
            "Sanitizer" not in result.stderr and "runtime error" not in result.stderr
        ), result.stderr
        return result

    @property
    def gpuctl(self):
        return self.build / "bin/gpuctl"

    @property
    def gpud(self):
        return self.build / "bin/gpud"

    def ctl(self, *words, **options):
        return self.run(self.gpuctl, *words, **options)

    def start_daemon(self, config="", prefix=(), flags=(), **options):
        path = self.directory / "gpud.conf"
        path.write_text(config)
        with self.log.open("a") as log:
            self.daemon = self.spawn(
                *prefix,
                self.gpud,
                "--config",
                path,
                "--state-dir",
                self.state,
                *flags,
                stderr=log,
                **options,
            )
        self.wait_for_daemon()
        return self.daemon

    def wait_for_daemon(self):
        def answers():
            assert self.daemon.poll() is None, self.log.read_text()
            return self.ctl("status", status=None, env=NO_LEAK_CHECK).returncode == 0

        wait_until(answers, "the daemon answers")

    def kill_daemon(self):
        self.daemon.kill()
        self.daemon.wait()
        self.daemon = None

    def stop_daemon(self, exiting=False):
        # At exit LeakSanitizer stops the process, and waits for ever if a SIGCONT cancels that.
        if not exiting:
            self.daemon.send_signal(signal.SIGCONT)
        self.daemon.terminate()
        status = self.daemon.wait(PATIENCE_S)
        self.daemon = None
        assert status == 0, self.log.read_text()

    def listing(self, *words, **options):
        return json.loads(self.ctl(*words, "--format", "json", **options).stdout)

    def sql(self, query, *words, env=None, **options):
        """Rows as tuples. Columns are told apart by their names."""
        rows = self.listing("sql", query, *words, env=NO_LEAK_CHECK | (env or {}), **options)
        return [tuple(row.values()) for row in rows]

    def value(self, query, *words, **options):
        [(value,)] = self.sql(query, *words, **options)
        return value

    def lost(self, kind, *words):
        return self.value(
            f"SELECT coalesce(sum(count), 0) FROM losses WHERE kind = '{kind}'", *words
        )

    def diagnostics(self, *words):
        return "\n".join(row[0] for row in self.sql("SELECT message FROM diagnostics", *words))

    def process(self, pid):
        rows = self.listing("ps", env=NO_LEAK_CHECK)
        return next((row for row in rows if row["pid"] == pid), None)

    def is_connected(self, pid):
        return (row := self.process(pid)) and row["reach"] in ("library", "attached")

    def sessions(self, origin, state="complete", **options):
        rows = self.listing("sessions", "--all", env=NO_LEAK_CHECK, **options)
        return [row for row in rows if (row["origin"], row["state"]) == (origin, state)]

    def wait_for_sessions(self, origin, count=1, **options):
        def enough():
            return len(rows := self.sessions(origin, **options)) >= count and rows

        return wait_until(enough, f"there are {count} of origin {origin}")

    def wait_for_recorder(self, pid, **options):
        """Returns the words that name it, once it has a kernel of that process."""

        def recorder():
            for job in self.listing("watch", "jobs", **options):
                words = ("--session", job["recorder"])
                if job["recorder"] and str(pid) in (job["pids"] or "").split(","):
                    seen = f"SELECT count(*) FROM kernels WHERE pid = {pid}"
                    return self.value(seen, *words, **options) and words

        return wait_until(recorder, "the job is being recorded")

    def helpers(self, *words):
        """The daemon's children that were started with these arguments."""
        start = "\0".join(["gpud", *words]).encode()

        def matches(pid):
            with contextlib.suppress(OSError):
                return Path(f"/proc/{pid}/cmdline").read_bytes().startswith(start)

        return list(filter(matches, children(self.daemon.pid)))

    def queries(self):
        return self.helpers("--query-child")

    def store(self, session):
        return self.state / f"session-{session}.db"

    def holds_ms(self):
        """For each attach in the daemon's log, the longest that it held a thread."""
        return [float(ms) for ms in re.findall(r"for under ([\d.]+) ms", self.log.read_text())]

    def close(self):
        try:
            if self.daemon:
                self.stop_daemon()
            assert not self.log.exists() or "Sanitizer" not in self.log.read_text(errors="replace")
        finally:
            for process in self.processes:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                    pipe.close()
