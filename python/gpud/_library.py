"""The functions of libgpud.so. Without the library, nothing is ever recording."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from . import _tree
from ._errors import Error


def _load() -> ctypes.PyDLL | str:
    try:
        # PyDLL keeps the GIL, which a thread could otherwise wait 5 ms for after each call.
        return ctypes.PyDLL(str(_tree.find(_tree.LIBRARY)))
    except (Error, OSError) as error:
        return str(error)


_library = _load()


def _function(name: str, result: Any, *arguments: Any) -> Callable[..., int]:
    if isinstance(_library, str):
        return lambda *_: 0
    function = _library[name]
    function.restype = result
    if arguments:
        function.argtypes = arguments
    return function


_is_recording = _function("gpud_is_recording", c_int)
start = _function("gpud_task_range_start", c_uint64, c_char_p, c_uint64)
use = _function("gpud_task_range_use", None, c_uint64, c_size_t, c_void_p)
end = _function("gpud_range_end", None, c_uint64)
mark = _function("gpud_mark", None, c_char_p)
counter = _function("gpud_counter", None, c_char_p, c_double)


def is_recording() -> int:
    return _is_recording()


# torch.compile traces this in its place, so that a range does not break a graph.
vars(is_recording)["_torchdynamo_inline"] = lambda: 0


def connect(socket: bytes | None) -> int:
    """Moves to that daemon, or to the usual one. Returns 0 or an errno."""
    if isinstance(_library, str):
        raise Error(f"cannot trace: {_library}")
    # It waits, so other threads get the GIL.
    function = ctypes.CFUNCTYPE(c_int, c_char_p)(("gpud_connect", _library))
    return -int(function(socket))
