"""Launches kernels from Python on the stand-in driver. As a program, it is a small training job."""

import ctypes
import functools

import gpud

KERNEL_NS = 1000


@functools.cache
def driver() -> ctypes.CDLL:
    library = ctypes.CDLL("libcuda.so.1")
    assert library.cuInit(0) == 0
    return library


@functools.cache
def _function(name: str) -> ctypes.c_void_p:
    """To the stand-in, a function is the address of its name, which must outlast Python."""
    strdup = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))
    return ctypes.c_void_p(strdup(name.encode()))


def launch(name: str) -> None:
    duration_ns = ctypes.c_int64(KERNEL_NS)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(duration_ns))
    shape = (4, 1, 1, 128, 1, 1, 0)
    assert driver().cuLaunchKernel(_function(name), *shape, None, parameters, None) == 0


if __name__ == "__main__":
    for _ in range(3):
        with gpud.range("step"):
            launch("matmul")
    assert driver().cuCtxSynchronize() == 0
