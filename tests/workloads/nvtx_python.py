"""Uses NVIDIA's nvtx package, for tests/languages. It runs on the stand-in for the driver."""

import ctypes
import sys
import threading

import nvtx  # type: ignore[import-not-found]

cuda = ctypes.CDLL("libcuda.so.1")


def launch(name: bytes) -> None:
    duration_ns = ctypes.c_int64(1000)
    parameters = ctypes.pointer(ctypes.pointer(duration_ns))
    assert cuda.cuLaunchKernel(name, 1, 1, 1, 1, 1, 1, 0, None, parameters, None) == 0


@nvtx.annotate(color=0x112233)  # type: ignore[misc]
def decorated() -> None:
    launch(b"in_decorated")


def do_round() -> None:
    with nvtx.annotate("step", domain="trainer", category="compute", payload=7):
        decorated()
        nvtx.push_range("pushed ü", payload=0.5)
        launch(b"in_pushed")
        nvtx.pop_range()
    nvtx.mark("checkpoint")
    ender = threading.Thread(target=nvtx.end_range, args=[nvtx.start_range("request")])
    ender.start()
    ender.join()
    assert cuda.cuCtxSynchronize() == 0


assert cuda.cuInit(0) == 0
print("ready", flush=True)
for _ in sys.stdin:
    do_round()
    print("done", flush=True)
