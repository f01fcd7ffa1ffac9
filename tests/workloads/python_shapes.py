"""Launches kernels on the stand-in driver from Python frames of every kind.

Each argument names a shape, and "wait" reads a line. For each kernel it prints a line of JSON: the
kernel's name, and the stack as Python itself sees it, from the innermost frame.
"""

import asyncio
import ctypes
import json
import mmap
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

cuda = ctypes.CDLL("libcuda.so.1")
libc = ctypes.CDLL(None)
libc.strdup.restype = ctypes.c_void_p


def report(name: str) -> bytes:
    frame: FrameType | None = sys._getframe(1)
    stack = []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    print(json.dumps([name, stack]), flush=True)
    return name.encode()


def run_kernel(name: bytes, duration_ns: int = 1000) -> None:
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(time := ctypes.c_int64(duration_ns)))
    # CUPTI's records point to the name, even after the interpreter has ended.
    lasting = ctypes.c_void_p(libc.strdup(name))
    cuda.cuLaunchKernel(lasting, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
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


def twins() -> None:
    """Code that differs only in its file's name, which need not be a plain string."""
    for kind in (str, type("Name", (str,), {})):
        for letter in "abcdabcd":
            code = compile("launch('twin')", "", "exec").replace(
                co_filename=kind(f"模型{letter}.py")
            )
            exec(code, {"launch": launch})
            del code


def in_loader() -> None:
    """Launches with the GIL, while another thread has the loader's lock and waits for that."""
    with_gil = ctypes.PyDLL("libcuda.so.1").cuStreamSynchronize
    inside, done = threading.Event(), threading.Event()

    def visit(*_: object) -> int:
        inside.set()
        return int(done.wait())

    visitor = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(visit)
    threading.Thread(target=libc.dl_iterate_phdr, args=(visitor, None)).start()
    inside.wait()
    with_gil(None)
    done.set()


def through_odd_code() -> None:
    """Calls a wait from code that has no tables, and has another use for rbp."""
    launch("before")
    page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    # push rbp; xor ebp, ebp; call rdi; pop rbp; ret
    page.write(bytes.fromhex("55 31ed ffd7 5d c3"))
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)(cuda.cuCtxSynchronize)


def deep(depth: int = 600) -> None:
    deep(depth - 1) if depth else launch("deep")


def native_thread() -> None:
    """A thread with no Python frames waits for the GPU, while this one waits for it."""
    launch("before")
    thread = ctypes.c_ulong()
    pointer, body = ctypes.byref(thread), cuda.cuCtxSynchronize
    # Looked up first, since a lookup has Python frames of its own.
    create, join = libc.pthread_create, libc.pthread_join
    _ = create(pointer, None, body, None), join(thread, None)  # joins


def daemons() -> None:
    """They go on launching while the interpreter ends."""

    def forever(depth: int) -> None:
        while not depth:
            run_kernel(b"daemon", 1)
        forever(depth - 1)

    for _ in range(4):
        threading.Thread(target=forever, args=(200,), daemon=True).start()
    launch("last")


def close_memory() -> None:
    for descriptor in list(Path("/proc/self/fd").iterdir()):
        if descriptor.resolve().name == "mem":
            os.close(int(descriptor.name))


def wait() -> None:
    print("ready", flush=True)
    sys.stdin.readline()


cuda.cuInit(0)
for shape in sys.argv[1:]:
    globals()[shape]()
cuda.cuCtxSynchronize()
