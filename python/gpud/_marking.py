"""Ranges, marks and counters."""

import math
from collections.abc import Callable
from typing import Any, SupportsFloat, TypeVar, cast, overload

from . import _library, _nesting, _text, _wrapping

F = TypeVar("F", bound=Callable[..., Any])


class Range:
    """What gpud.range gives. It can be used any number of times, in several tasks at once too."""

    __slots__ = ("_entries", "_name", "_unrecorded")

    def __init__(self, name: str) -> None:
        self._name = name
        self._entries: list[_nesting.Entry] = []
        self._unrecorded = 0

    def __reduce__(self) -> tuple[type["Range"], tuple[str]]:
        """A copy has the name, and is not open."""
        return Range, (self._name,)

    def __enter__(self) -> None:
        if _library.is_recording() and (entry := _nesting.begin(self._name)):
            self._entries.append(entry)
        elif self._entries and any(entry.id for entry in self._entries[:]):
            # Recording has paused, and this block's end must not pass for an outer one's.
            self._entries.append(_nesting.unrecorded())
        else:
            self._unrecorded += 1

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._entries and (entry := self._ending()):
            self._entries.remove(entry)
            _nesting.end(entry)
        else:
            self._unrecorded -= 1

    def _ending(self) -> _nesting.Entry | None:
        entries = self._entries[::-1]
        if len(entries) > 1 or self._unrecorded:
            owner = _nesting.current_owner()
            for entry in entries:
                if entry.owner == owner:
                    return entry
        return None if self._unrecorded or not entries else entries[0]

    def __call__(self, function: F) -> F:
        return cast(F, _wrapping.wrap(function, self._name))


@overload
def range(name: str, /) -> Range: ...
@overload
def range(function: F, /) -> F: ...
def range(name: Any, /) -> Any:
    """A named stretch of the program, to which the GPU work that it launches belongs.

    Use it as `with gpud.range("name"):`, as `@gpud.range("name")`, or as `@gpud.range` for the
    function's own name. In a coroutine it is that task's alone.
    """
    return Range(name) if isinstance(name, str) else _wrapping.wrap(name, None)


def mark(name: str) -> None:
    """Records a named instant."""
    if _library.is_recording():
        _library.mark(_text.encode(name))


def counter(name: str, value: SupportsFloat) -> None:
    """Records a value. It is converted only in a session, since a tensor's waits for the GPU."""
    if _library.is_recording():
        try:
            number = float(value)
        except Exception:  # A job must not fail only because someone has begun to trace it.
            number = math.nan
        _library.counter(_text.encode(name), number)


def is_recording() -> bool:
    """Whether this process is in a session, and that is not paused."""
    return bool(_library.is_recording())
