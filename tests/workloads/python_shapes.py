"""Launches kernels on the stand-in driver from Python frames of every kind.

Each argument names a shape, and "wait" reads a line. For each kernel it prints a line of JSON: the
kernel's name, and the stack as Python itself sees it, from the innermost frame.
"""

import asyncio
import ctypes
import json
import sys
import threading
from collections.abc import Iterator
from types import FrameType

cuda = ctypes.CDLL("libcuda.so.1")
names: dict[str, bytes] = {}


def report(name: str) -> bytes:
    frame: FrameType | None = sys._getframe(1)
    stack = []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    print(json.dumps([name, stack]), flush=True)
    return names.setdefault(name, name.encode())


def run_kernel(name: bytes, duration_ns: int = 1000) -> None:
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(time := ctypes.c_int64(duration_ns)))
    cuda.cuLaunchKernel(name, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    del time


def launch(name: str) -> None:
    run_kernel(report(name))


class Layer:
    def __init__(self, name: str) -> None:
        launch(name)

    def __call__(self, name: str) -> None:
        [launch(each) for each in sorted([name], key=lambda text: launch(f"{text} from C") or 0)]  # type: ignore[func-returns-value]


def classes() -> None:
    # Often enough for the interpreter to specialise the calls.
    for _ in range(100):
        Layer("constructor")("call")


def generators() -> None:
    def numbers() -> Iterator[int]:
        launch("generator")
        yield 1
        try:
            raise KeyError
        except KeyError:
            launch("handler")

    async def task() -> None:
        await asyncio.sleep(0)
        launch("coroutine")

    sum(numbers())
    asyncio.run(task())


def threads() -> None:
    started = threading.Thread(target=lambda: [launch("thread") for _ in range(100)])  # type: ignore[func-returns-value]
    started.start()
    started.join()


def generated() -> None:
    """Code that is freed, whose address the next takes. Its lines are far apart, and go back."""
    for number, file in enumerate(["a.py", "b.py", "é.py", "模型.py", "🐍'\";.py"] * 4):
        gap = "\n" * 150 * number
        text = f"def größe():\n launch({gap}'generated {number}'\n)\ngröße()"
        exec(compile(text, file, "exec"), {"launch": launch})


def deep(depth: int = 600) -> None:
    deep(depth - 1) if depth else launch("deep")


def native_thread() -> None:
    """A thread with no Python frames waits for the GPU, while this one waits for it."""
    launch("before")
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    pointer, body = ctypes.byref(thread), cuda.cuCtxSynchronize
    _ = libc.pthread_create(pointer, None, body, None), libc.pthread_join(thread, None)  # joins


def daemons() -> None:
    """They go on launching while the interpreter ends."""

    def forever(depth: int) -> None:
        while not depth:
            run_kernel(b"daemon", 1)
        forever(depth - 1)

    for _ in range(4):
        threading.Thread(target=forever, args=(200,), daemon=True).start()
    launch("last")


def shares() -> None:
    """One kernel, of whose time the first line has three quarters."""
    for _ in range(3000):
        run_kernel(b"shared", 300)  # three quarters
        run_kernel(b"shared", 100)
    cuda.cuCtxSynchronize()


def wait() -> None:
    print("ready", flush=True)
    sys.stdin.readline()


cuda.cuInit(0)
for shape in sys.argv[1:]:
    globals()[shape]()
cuda.cuCtxSynchronize()
