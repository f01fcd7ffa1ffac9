"""Medians with their spread, memory readings, and talking to a job."""

import math
import os
import re
import statistics
from pathlib import Path

from harness import read_line

JOB_PATIENCE_S = 600


def spread(samples, digits=2, sign=""):
    """The median, and half the width of its 95% interval: of the range, for under 8 samples."""
    ordered = sorted(samples)
    middle = (len(ordered) - 1) / 2
    reach = 0.98 * len(ordered) ** 0.5
    low = ordered[max(math.floor(middle - reach + 0.5), 0)]
    high = ordered[min(math.ceil(middle + reach - 0.5), len(ordered) - 1)]
    return f"{statistics.median(ordered):{sign}.{digits}f} ± {(high - low) / 2:.{digits}f}"


def table(title, heading, rows):
    print(f"\n### {title}\n")
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)


def memory_mb(pid, field="VmHWM"):
    """By default, the most that has been resident so far, shared pages included."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def answer(job):
    line = read_line(job, JOB_PATIENCE_S)
    assert line, job.stderr.read().decode()
    return line


def ask(job, question):
    job.stdin.write(f"{question}\n".encode())
    return answer(job)


def finish(job):
    output, errors = job.communicate(timeout=JOB_PATIENCE_S)
    assert job.returncode == 0, errors.decode()
    return output.decode()
