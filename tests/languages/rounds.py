"""Traces a program that says "ready", and then does a round of work for each line of its input."""

import json
import re

import pytest
from harness import BUILD, PATIENCE_S, read_line
from victim import UNPREPARED

UNKNOWN = "(unknown: registered before gpud came)"
BY_RANGE = "SELECT name, range_name, count(*) FROM kernels GROUP BY 1, 2"
each_way = pytest.mark.parametrize("way", ["run", "idle", "attach"])


def nvidia_includes():
    """The compiler's options for the headers that gpud was built with."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    [command] = [entry["command"] for entry in entries if entry["file"].endswith("nvtx_features.c")]
    directories = re.findall(r"-isystem (\S+)", command)
    # That one hides C++'s <string>.
    return [f"-isystem{each}" for each in directories if not each.endswith("for-cupti")]


class Job:
    def __init__(self, node, *command, env=UNPREPARED):
        self.process = node.spawn(*command, env=env)
        self.pid = self.process.pid
        assert read_line(self.process) == "ready", self.process.stderr.read().decode()

    def ask(self, line=""):
        self.process.stdin.write(line.encode() + b"\n")
        assert (answer := read_line(self.process)), self.process.stderr.read().decode()
        return answer

    def finish(self):
        _, errors = self.process.communicate(timeout=PATIENCE_S)
        assert (self.process.returncode, errors.decode()) == (0, "")


def trace_round(node, way, *command, line=""):
    """In the two ways that start late, a round goes by before the session, and one after it."""
    if way == "run":
        assert node.ctl("run", "--", *command, input=line + "\n").stdout == "ready\ndone\n"
    else:
        node.start_daemon()
        if way == "idle":
            job = Job(node, node.gpuctl, "run", "--idle", "--", *command, env=None)
        else:
            job = Job(node, *command)
        assert job.ask(line) == "done"
        node.ctl("start", job.pid)
        assert job.ask(line) == "done"
        node.ctl("stop", job.pid)
        assert job.ask(line) == "done"
        job.finish()
    assert node.sql("SELECT * FROM losses") == []
    assert node.sql("SELECT name FROM ranges WHERE end_ns IS NULL") == []


def warnings(node):
    return [
        text for (text,) in node.sql("SELECT message FROM diagnostics WHERE severity != 'info'")
    ]


def tree(node):
    """Each range's name and its parent's, in the order in which they began."""
    return node.sql(
        "SELECT r.name, p.name AS parent FROM ranges r LEFT JOIN ranges p ON p.id = r.parent_id "
        "ORDER BY r.start_ns"
    )
