"""The measures that need a GPU.

Each tracer has its own copies of a job, which all stay alive and take turns in a shuffled order. So
a drift in the machine's speed meets all alike, and each figure compares turns of the same round.
A turn outlasts two of gpud's flushes, and all of its time counts.
"""

import contextlib
import os
import random
import re
import shutil
import sqlite3
import statistics
from pathlib import Path

from figures import answer, ask, finish, memory_mb, spread, table
from harness import children, wait_until

HERE = Path(__file__).parent
NSYS = os.environ.get("NSYS") or shutil.which("nsys")
NSYS_OPTIONS = "-t cuda,nvtx -s none --cpuctxsw none --cuda-graph-trace node --export sqlite"
UNTRACED = "untraced"
BARE = "bare CUPTI"
GPUD_OPTIONS = {
    "gpud": [],
    "gpud, no session": ["--idle"],
    "gpud, whole graphs": ["--graphs=whole"],
}
STACK_OPTIONS = {"gpud --stacks": ["--stacks"], "gpud --sample-stacks 100": ["--sample-stacks=100"]}
TORCH_OPTIONS = {"torch.profiler": "--profiler", "with_stack=True": "--profiler-with-stack"}
BARE_SETTINGS = {
    BARE: {},
    "bare, 64 KiB buffers": {"BARE_BUFFER_KIB": "64"},
    "bare, 64 KiB, flushed every 50 ms": {"BARE_BUFFER_KIB": "64", "BARE_FLUSH_MS": "50"},
}


class Job:
    """A program under one tracer."""

    def __init__(self, node, tracer, *command):
        self.node = node
        self.tracer = tracer
        self.report = node.directory / f"nsys-{len(node.processes)}"
        env = {}
        options = (GPUD_OPTIONS | STACK_OPTIONS).get(tracer)
        if options is not None:
            command = (node.gpuctl, "run", "-q", *options, "--", *command)
        elif tracer in BARE_SETTINGS:
            library = str(node.build / "bench/libbare_cupti.so")
            env = BARE_SETTINGS[tracer] | {"CUDA_INJECTION64_PATH": library}
        elif tracer == "nsys":
            command = (NSYS, "profile", *NSYS_OPTIONS.split(), "-o", self.report, *command)
        elif tracer in TORCH_OPTIONS:
            command = (*command, TORCH_OPTIONS[tracer])
        self.process = node.spawn(*command, env=env)
        self.has_session = options is not None and "--idle" not in options

    def wait_until_ready(self):
        assert answer(self.process) == "ready"
        self.pid = children(self.process.pid)[0] if self.has_session else self.process.pid
        if self.has_session:
            self.session = wait_until(lambda: self.node.process(self.pid), "it joins")["session"]

    def ask(self, question):
        return float(ask(self.process, question))

    def close_input(self):
        self.process.stdin.close()
        self.process.stdin = None

    def finish(self):
        """Returns how many kernels the tracer kept, or None."""
        output = finish(self.process)
        if self.has_session:
            losses = self.node.sql(
                "SELECT kind, reason, count FROM losses", "--session", self.session
            )
            if losses:
                print(f"\nThe figures of {self.tracer} are void, for it lost:", losses[:10])
            total = "SELECT sum(count) FROM kernel_totals"
            return self.node.value(total, "--session", self.session)
        if self.tracer == "nsys":
            with contextlib.closing(sqlite3.connect(f"{self.report}.sqlite")) as db:
                return db.execute("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL").fetchone()[0]
        kept = re.search(r"kept (\d+)", output)
        return kept and int(kept[1])


def start_jobs(node, tracers, copies, *command):
    tracers = [tracer for tracer in tracers if tracer != "nsys" or NSYS]
    jobs = [Job(node, tracer, *command) for _ in range(copies) for tracer in tracers]
    for job in jobs:
        job.wait_until_ready()
    return jobs


def take_turns(jobs, question, rounds):
    """For each tracer, its time in each round: the mean of its copies'. A first round warms up."""
    times = {job.tracer: [] for job in jobs}
    for number in range(max(round(rounds), 1) + 1):
        turns = [(job.tracer, job.ask(question)) for job in random.sample(jobs, len(jobs))]
        for tracer in times if number else ():
            times[tracer].append(statistics.mean(time for who, time in turns if who == tracer))
    return times


def show_times(title, times):
    def added(tracer):
        return [own - base for own, base in zip(times[tracer], times[UNTRACED], strict=True)]

    def ratio(tracer, other):
        if tracer == UNTRACED or other not in times:
            return ""
        return spread([own / statistics.median(added(other)) for own in added(tracer)])

    others = [other for other in (BARE, "nsys", *TORCH_OPTIONS) if other in times]
    rows = [
        [
            tracer,
            f"{statistics.median(own):,.{2 if own[0] < 100 else 0}f}",
            spread(
                [100 * a / b for a, b in zip(added(tracer), times[UNTRACED], strict=True)], 2, "+"
            ),
            *(ratio(tracer, other) for other in others),
        ]
        for tracer, own in times.items()
    ]
    table(title, ["", "µs", "added, %", *(f"× what {other} adds" for other in others)], rows)


def show_kept(jobs):
    for job in jobs:
        job.close_input()
    kept = {}
    for job in jobs:
        if (count := job.finish()) is not None:
            kept[job.tracer] = kept.get(job.tracer, 0) + count
    print("\nKernels kept:", "; ".join(f"{tracer} {count:,}" for tracer, count in kept.items()))


def build_launch_job(node):
    program = node.directory / "launch_job"
    if not program.exists():
        node.run("nvcc", "-O2", "-arch=native", "-o", program, HERE / "launch_job.cu")
    return program


def launches(node, scale):
    tracers = [UNTRACED, *BARE_SETTINGS, "gpud", "gpud, no session", "nsys"]
    jobs = start_jobs(node, tracers, 4, build_launch_job(node))
    show_times("An empty launch", take_turns(jobs, "launch 20000", 9 * scale))
    show_kept(jobs)


def steps(node, scale):
    tracers = [UNTRACED, BARE, *GPUD_OPTIONS, "nsys", "torch.profiler"]
    jobs = start_jobs(node, tracers, 2, "python3", HERE / "torch_job.py")
    show_times("A graph replay", take_turns(jobs, "graph 25", 8 * scale))
    by_node = [job for job in jobs if "whole" not in job.tracer]
    show_times("A launch-bound GPT-2 step", take_turns(by_node, "small 5", 60 * scale))
    first_copies = [job for job in by_node[: len(by_node) // 2] if "no session" not in job.tracer]
    show_times("A GPU-bound GPT-2 step", take_turns(first_copies, "large 2", 30 * scale))
    show_kept(jobs)


def stacks(node, scale):
    jobs = start_jobs(node, [UNTRACED, "gpud", *STACK_OPTIONS], 3, "python3", HERE / "torch_job.py")
    # One copy will do for a cost so large, and each of its turns ends in seconds of work.
    jobs += start_jobs(node, ["with_stack=True"], 1, "python3", HERE / "torch_job.py")
    times = take_turns(jobs, "small 5", 40 * scale)
    show_times("A launch-bound GPT-2 step, with stacks", times)
    for tracer in STACK_OPTIONS:
        turns = zip(times[tracer], times["gpud"], times[UNTRACED], strict=True)
        points = spread([100 * (own - plain) / base for own, plain, base in turns], 1, "+")
        print(f"\n{tracer} adds {points} points to plain tracing.")
    show_kept(jobs)


def flood(node, scale):
    first_s, total_s = max(round(15 * scale), 1), max(round(60 * scale), 2)
    plans = [(tracer, [max(first_s // 4, 1)]) for tracer in BARE_SETTINGS]
    plans.append(("gpud", [first_s, total_s - first_s]))
    rows = []
    for tracer, spans in plans:
        [job] = start_jobs(node, [tracer], 1, build_launch_job(node))
        emitted = 0
        peaks = []
        for seconds in spans:
            emitted += round(job.ask(f"flood {seconds}"))
            peaks.append(f"{memory_mb(job.pid):.0f} after {emitted:,}")
        job.close_input()
        rate = f"{emitted / sum(spans) / 1e6:.2f}"
        rows.append(
            [
                tracer,
                sum(spans),
                rate,
                f"{emitted:,}",
                f"{(kept := job.finish()):,}",
                "; ".join(peaks),
            ]
        )
    heading = ["", "seconds", "million kernels/s", "ran", "kept", "the job's peak MB"]
    table("A flood of graph replays", heading, rows)
    size = node.listing("sessions")[-1]["size_bytes"]
    print(f"\nStored: {size / kept:.1f} bytes a kernel.", end=" ")
    print(f"The daemon's peak, without its children: {memory_mb(node.daemon.pid):.0f} MB.")
