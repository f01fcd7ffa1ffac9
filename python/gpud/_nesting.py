"""Keeps the open ranges of each owner, and tells the library which of them is the innermost.

An owner is a task while an event loop runs on the thread, and otherwise the thread. Ranges may end
in any order, and anywhere: the garbage collector closes a generator wherever it happens to run.
"""

import atexit
import ctypes
import gc
import itertools
import sys
import threading
from contextvars import ContextVar

from . import _library, _tasks, _text

NOBODY = 0
# Without the interpreter's word, tasks' ranges go to this, which no thread is ever seen to run.
_UNKNOWN_TASK = 1


class Entry:
    """A range in the trace. Its id is 0 once it has ended."""

    __slots__ = ("context", "given", "id", "owner", "parent")
    id: int
    owner: int
    # When it came to its owner, by _clock.
    given: int
    parent: "Entry | None"
    # Keeps the owner's Context alive, so that no other task gets its address.
    context: object


_stacks: dict[int, list[Entry]] = {}
# New tasks, and asyncio.to_thread, inherit this, and so give their ranges a parent.
_latest: ContextVar[Entry | None] = ContextVar("gpud", default=None)
_clock = itertools.count()

# Before Python 3.12 the collector can run inside ContextVar.set, and a second set there crashes.
_COLLECTS_ANYWHERE = sys.version_info < (3, 12)
# Its __init__ keeps the collector's latest phase. A callback in Python would swallow a Ctrl-C.
_collector = Exception()


def _set_latest(entry: Entry | None) -> object:
    if _COLLECTS_ANYWHERE:
        # Only now, so that a process that is never traced pays nothing.
        if not _collector.args:
            _collector.args = ("stop",)
            gc.callbacks.append(_collector.__init__)  # type: ignore[misc]
        if _collector.args[0] == "start":
            return None
    return _latest.set(entry)


class _Thread:
    def __init__(self) -> None:
        self.ident = threading.get_ident()
        self.word: ctypes.c_size_t | None = None
        self.address: int | None = None

    def task(self) -> int:
        if self.word is None:
            self.word = _tasks.running_word()
            if self.word is None:
                return _UNKNOWN_TASK
            self.address = ctypes.addressof(self.word)
        # A thread has no Context until it first needs one.
        return self.word.value or self.ident

    def retire(self) -> None:
        """Its word is about to be freed, and the next thread may get its ident."""
        left_open = _stacks.pop(self.ident, None)
        if (left_open or self.address) and self.ident == threading.get_ident():
            _library.use(0, self.ident, None)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.retire()


class _Local(threading.local):
    def __init__(self) -> None:
        self.thread = _Thread()


_local = _Local()
atexit.register(lambda: _local.thread.retire())


def current_owner() -> int:
    # Every event loop sets these hooks for as long as it runs.
    thread = _local.thread
    return thread.task() if sys.get_asyncgen_hooks()[0] else thread.ident


def _nearest_open(entry: Entry | None) -> Entry | None:
    while entry and not entry.id:
        entry = entry.parent
    return entry


def _give(entry: Entry, owner: int) -> None:
    entry.owner = owner
    entry.given = next(_clock)
    entry.context = _set_latest(entry)
    _stacks.setdefault(owner, []).append(entry)
    _library.use(entry.id, owner, _local.thread.address)


def _take_back(entry: Entry) -> None:
    owner, entry.owner = entry.owner, NOBODY
    stack = _stacks.get(owner, [])
    if entry in stack:
        stack.remove(entry)
        if not stack:
            _stacks.pop(owner, None)
        _library.use(stack[-1].id if stack else 0, owner, _local.thread.address)
    entry.context = None


def begin(name: str, caller: int = NOBODY) -> Entry | None:
    """`caller` is the owner that this thread works for. Returns None if nothing is recorded."""
    owner = current_owner()
    stack = _stacks.get(owner) or _stacks.get(caller)
    entry = Entry()
    entry.parent = parent = stack[-1] if stack else _nearest_open(_latest.get())
    entry.id = _library.start(_text.encode(name), parent.id if parent else 0)
    if not entry.id:
        return None
    _give(entry, owner)
    return entry


def begin_if_recording(name: str, caller: int = NOBODY) -> Entry | None:
    return begin(name, caller) if _library.is_recording() else None


def unrecorded() -> Entry:
    """Stands for a range that is not in the trace."""
    entry = Entry()
    entry.id, entry.owner, entry.parent = 0, current_owner(), None
    return entry


def end(entry: Entry | None) -> None:
    if entry:
        ended, entry.id = entry.id, 0
        _library.end(ended)
        _take_back(entry)
        # Or ranges that each outlast the one before would form a chain without end.
        entry.parent = _nearest_open(entry.parent)


class Turns:
    """Keeps a generator's ranges from its consumer, between a yield and the next resumption."""

    def __init__(self) -> None:
        self._held: list[Entry] = []

    def resume(self) -> None:
        # Outside a session too, since recording may begin during this turn.
        self._resumed = next(_clock)
        self._consumers_latest = _latest.get()
        for entry in self._held:
            if entry.id:
                _give(entry, current_owner())

    def suspend(self) -> None:
        if _stacks or self._held:
            stack = _stacks.get(current_owner(), ())
            self._held = [entry for entry in tuple(stack) if entry.given > self._resumed]
            for entry in self._held:
                _take_back(entry)
            if self._held:
                _set_latest(self._consumers_latest)
