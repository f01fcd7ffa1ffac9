"""Prints what the Python package's calls cost, outside a session and in one."""

import contextlib
import time
import timeit

import gpud

CALLS = 20_000
ROUNDS = 15


def plain() -> None:
    pass


decorated = gpud.range(plain)
STATEMENTS = (
    "with contextlib.nullcontext(): pass",
    "with gpud.range('name'): pass",
    "plain()",
    "decorated()",
    "gpud.mark('name')",
    "gpud.counter('name', 0.5)",
)


def measure() -> list[float]:
    """In microseconds of this thread's CPU time, so that the daemon's work is left out."""
    names = globals() | {"contextlib": contextlib}
    timers = [timeit.Timer(each, timer=time.thread_time, globals=names) for each in STATEMENTS]
    return [min(timer.repeat(ROUNDS, CALLS)) / CALLS * 1e6 for timer in timers]


idle = measure()
with gpud.profile(when_full="wait"):
    recording = measure()
for row in zip(STATEMENTS, idle, recording, strict=True):
    print("{:40} {:5.2f} us idle {:5.2f} us recording".format(*row))
