"""Real CUDA jobs, and what the tests ask of them."""

import gzip
import os
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from harness import ROOT, read_line, wait_until

FRAMEWORKS = ROOT / "tests/workloads/frameworks.py"
WITHOUT_PATHS = """
    UPDATE raw_diagnostics SET message = substr(message, 1, instr(message, ' from /') - 1)
    WHERE message LIKE '% from /%';
    UPDATE raw_strings SET text = substr(text, 1, instr(text, ' from /') - 1)
    WHERE text LIKE '% from /%';
    UPDATE raw_strings SET text = substr(text, instr(text, '/tests/workloads/') + 1)
    WHERE text LIKE '/%/tests/workloads/%';
    UPDATE raw_strings SET text = substr(text, instr(text, '/site-packages/') + 1)
    WHERE text LIKE '/%/site-packages/%';
    VACUUM"""


def keep(path):
    if directory := os.environ.get("GPUD_KEEP"):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(WITHOUT_PATHS)
        Path(directory, f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def launch(node, *command, **options):
    """A job that knows nothing of gpud: it does not even have the daemon's socket."""
    job = node.spawn(*command, env={"GPUD_SOCKET": "/nowhere"}, **options)
    assert read_line(job, 120) == "ready", job.stderr.read().decode()
    return job


def ask(job, question):
    job.stdin.write(question.encode() + b"\n")
    answer = read_line(job)
    assert answer, job.stderr.read().decode()
    return float(answer)


def finish_job(job):
    output, errors = job.communicate(timeout=60)
    assert (job.returncode, output.strip()) == (0, b"all results were right"), errors


def thread_census(pid):
    """How many threads have each name, and are in each system call."""
    census = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            name = (task / "comm").read_text().strip()
            census[name, (task / "syscall").read_text().split()[0]] += 1
    return census


def wait_for_release(node, pid):
    deadline = time.monotonic() + 20
    while (row := node.process(pid))["cupti"] != "off":
        assert time.monotonic() < deadline, (row["note"], thread_census(pid))
        time.sleep(0.02)


def check_graph_launches(node, losses=None):
    """Each recorded launch has all its kernels. Returns how many that is. Nothing may be lost,
    unless there is a list to note that in."""
    per_launch = """
        SELECT DISTINCT coalesce(k.count, 0) FROM api_calls c
        LEFT JOIN (SELECT correlation_id, count(*) AS count FROM kernels GROUP BY 1) k
            USING (correlation_id)
        WHERE c.name = 'cuGraphLaunch'"""
    [(kernels,)] = node.sql(per_launch)
    assert node.value("SELECT count(*) FROM kernels WHERE NOT start_ns >= launch_ns") == 0
    # Only a call that was under way as the session began, one a thread, can be unknown.
    unknown = "SELECT count(DISTINCT correlation_id) FROM kernels WHERE launch_ns IS NULL"
    first_launch = "SELECT min(start_ns) FROM api_calls"
    assert node.value(unknown) <= 4
    assert node.value(f"{unknown} AND start_ns > ({first_launch}) + 50e6") == 0
    if lost := node.sql("SELECT kind, reason, count FROM losses"):
        assert losses is not None, (lost, node.diagnostics())
        losses.append((lost, node.diagnostics()))
    return kernels


def trace_graph_launches(node, job, awaited="1", options=("--always-release",), losses=None):
    """One session, which lasts until a kernel that matches `awaited` shows."""
    node.ctl("start", *options, job.pid)
    wait_until(lambda: node.value(f"SELECT count(*) FROM kernels WHERE {awaited}"), "kernels show")
    node.ctl("stop", "-q", job.pid)
    return check_graph_launches(node, losses)
