"""Tells which task a thread is running, in a way that the library can too.

An event loop runs each task in a contextvars.Context of its own, and CPython keeps the address of
the current one in the thread's state. The library reads that word at each launch. So a switch of
tasks costs nothing and needs no hook, in asyncio, uvloop and Trio alike.
"""

import contextvars
import ctypes
import functools

_WORD_BYTES = ctypes.sizeof(ctypes.c_size_t)
_WORDS_SEARCHED = 40


def _thread_state() -> int:
    return int(ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThreadState_Get", ctypes.pythonapi))())


@functools.cache
def _context_offset() -> int | None:
    """Found by trial, since it differs between releases."""
    state = _thread_state()
    contexts = contextvars.Context(), contextvars.Context()
    for offset in range(0, _WORDS_SEARCHED * _WORD_BYTES, _WORD_BYTES):
        word = ctypes.c_size_t.from_address(state + offset)
        if all(context.run(getattr, word, "value") == id(context) for context in contexts):
            return offset
    return None


def running_word() -> ctypes.c_size_t | None:
    """The calling thread's, which lasts as long as its threading.local values do."""
    offset = _context_offset() if hasattr(ctypes, "pythonapi") else None
    return None if offset is None else ctypes.c_size_t.from_address(_thread_state() + offset)
