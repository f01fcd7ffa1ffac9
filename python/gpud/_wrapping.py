"""Puts a range around each kind of function. A wrapper is of the same kind as what it wraps."""

import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from . import _library, _nesting

Function = Callable[..., Any]


def _wrap_plain(function: Function, name: str) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not _library.is_recording():
            return function(*args, **kwargs)
        entry = _nesting.begin(name)
        try:
            return function(*args, **kwargs)
        finally:
            _nesting.end(entry)

    return wrapper


def _wrap_coroutine(function: Function, name: str) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        entry = _nesting.begin_if_recording(name)
        try:
            return await function(*args, **kwargs)
        finally:
            _nesting.end(entry)

    return wrapper


# The next two pass values through a list, so that no variable keeps a tensor alive.


def _wrap_generator(function: Function, name: str) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        del args, kwargs
        turns = _nesting.Turns()
        turns.resume()
        entry = _nesting.begin_if_recording(name)
        step = generator.send
        passed: list[Any] = [None]
        try:
            while True:
                passed.append(step(passed.pop()))
                turns.suspend()
                try:
                    passed.append((yield passed.pop()))
                    step = generator.send
                except BaseException as thrown:
                    passed.append(thrown)
                    step = generator.throw
                turns.resume()
        except StopIteration as stop:
            return stop.value
        finally:
            _nesting.end(entry)

    return wrapper


def _send_first(generator: AsyncGenerator[Any, Any], value: None) -> Awaitable[Any]:
    """Hides it from the event loop, which at its end would close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return generator.asend(value)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _wrap_async_generator(function: Function, name: str) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        del args, kwargs
        turns = _nesting.Turns()
        turns.resume()
        entry = _nesting.begin_if_recording(name)
        step: Function = functools.partial(_send_first, generator)
        passed: list[Any] = [None]
        try:
            while True:
                passed.append(await step(passed.pop()))
                turns.suspend()
                try:
                    passed.append((yield passed.pop()))
                    step = generator.asend
                except BaseException as thrown:
                    passed.append(thrown)
                    step = generator.athrow
                turns.resume()
        except StopAsyncIteration:
            return
        finally:
            _nesting.end(entry)

    return wrapper


_KINDS = (
    (inspect.iscoroutinefunction, _wrap_coroutine),
    (inspect.isasyncgenfunction, _wrap_async_generator),
    (inspect.isgeneratorfunction, _wrap_generator),
    (callable, _wrap_plain),
)


def _what_runs(function: Any) -> Any:
    """The function that a call comes down to."""
    while isinstance(function, functools.partial):
        function = function.func
    return function if hasattr(function, "__code__") else type(function).__call__


def wrap(function: Any, name: str | None) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(wrap(function.__func__, name))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"gpud.range takes a name or a function, and not {function!r}")
    if name is None:
        name = getattr(function, "__qualname__", type(function).__qualname__)
    inner = _what_runs(function)
    wrapper = next(make for fits, make in _KINDS if fits(function) or fits(inner))(function, name)
    if (
        inspect.isgeneratorfunction(inner)
        and inner.__code__.co_flags & inspect.CO_ITERABLE_COROUTINE
    ):
        wrapper = types.coroutine(wrapper)
    return functools.update_wrapper(wrapper, function)
