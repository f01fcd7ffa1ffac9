"""Ranges for PyTorch's modules and training steps. Importing this imports torch."""

import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from . import _library, _nesting

__all__ = ["Annotation", "annotate"]

_CLAIMED = "gpud"


def _nodes_of(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value.grad_fn
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _nodes_of(item)


def _nodes_since(first: int, output: object) -> Iterator[Any]:
    """The part of the backward graph that has been made since that sequence number."""
    waiting = list(_nodes_of(output))
    seen = set()
    while waiting:
        node = waiting.pop()
        # A node that leads nowhere stands for a parameter, and outlives the step.
        if node is None or node in seen or node._sequence_nr() < first or not node.next_functions:
            continue
        seen.add(node)
        waiting.extend(following for following, _ in node.next_functions)
        yield node


class _Backward:
    """Hooks on nodes change no graph, where a module's backward hooks forbid in-place work."""

    def __init__(self) -> None:
        self._running: dict[object, _nesting.Entry | None] = {}

    def watch(self, nodes: Iterator[Any], name: str) -> None:
        caller = _nesting.current_owner()
        for node in nodes:
            # Inner modules have returned first, and claimed theirs.
            if _CLAIMED not in node.metadata:
                node.metadata[_CLAIMED] = key = object()
                node.register_prehook(functools.partial(self._begin_node, key, name, caller))
                node.register_hook(functools.partial(self._end_node, key))

    def _begin_node(self, key: object, name: str, caller: int, *_: object) -> None:
        self._end_node(key)
        self._running[key] = _nesting.begin_if_recording(name, caller)

    def _end_node(self, key: object, *_: object) -> None:
        _nesting.end(self._running.pop(key, None))

    def end_failed_nodes(self) -> None:
        """A node that raises never calls its second hook."""
        if self._running and torch._C._current_graph_task_id() < 0:
            for key in list(self._running):
                self._end_node(key)


class _Calls(threading.local):
    """The modules that this thread is in."""

    def __init__(self, backward: _Backward | None) -> None:
        self._backward = backward
        # A name, its range, and the number of the first node that it may make.
        self._stack: list[tuple[str, _nesting.Entry | None, int]] = []

    def enter(self, name: str, *_: object) -> None:
        if _library.is_recording():
            if self._backward:
                self._backward.end_failed_nodes()
            self._stack.append((name, _nesting.begin(name), torch.autograd._get_sequence_nr()))

    def leave(self, name: str, module: object, inputs: object, output: object) -> None:
        if self._stack and any(call[0] == name for call in self._stack):
            while self._stack[-1][0] != name:
                self._end_last()
            first = self._end_last()
            if self._backward:
                self._backward.watch(_nodes_since(first, output), f"{name} backward")

    def _end_last(self) -> int:
        _, entry, first = self._stack.pop()
        _nesting.end(entry)
        return first

    def end_all(self) -> None:
        """PyTorch calls no hook after a KeyboardInterrupt."""
        while self._stack:
            self._end_last()
        if self._backward:
            self._backward.end_failed_nodes()


class _Steps:
    def __init__(self) -> None:
        self._step: _nesting.Entry | None = None
        self._update: _nesting.Entry | None = None

    def begin(self, *_: object) -> None:
        if not self._step and torch.is_grad_enabled():
            self._step = _nesting.begin_if_recording("step")

    def begin_update(self, *_: object) -> None:
        _nesting.end(self._update)
        self._update = _nesting.begin_if_recording("optimizer")

    def end(self, *_: object) -> None:
        _nesting.end(self._update)
        _nesting.end(self._step)
        self._step = self._update = None


class Annotation:
    """The hooks that annotate has added. They stay until `remove`, or the end of a `with`."""

    def __init__(self, backward: bool) -> None:
        self._handles: list[Any] = []
        self._calls = _Calls(_Backward() if backward else None)
        self._steps = _Steps()

    def __enter__(self) -> "Annotation":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.remove()

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()
        self._calls.end_all()
        self._steps.end()

    def _add(self, register: Callable[..., Any], act: Callable[..., None], **options: bool) -> None:
        # A plain function, which deepcopy shares. The compiler sees one that does nothing.
        def hook(*arguments: object) -> None:
            if not torch.compiler.is_compiling() and self._handles:
                act(*arguments)

        self._handles.append(register(hook, **options))

    def _watch_module(self, module: Any, name: str) -> None:
        enter = functools.partial(self._calls.enter, name)
        leave = functools.partial(self._calls.leave, name)
        self._add(module.register_forward_pre_hook, enter, prepend=True)
        self._add(module.register_forward_hook, leave, always_call=True)

    def _watch_steps(self, model: Any, optimizer: Any) -> None:
        self._add(model.register_forward_pre_hook, self._steps.begin, prepend=True)
        self._add(optimizer.register_step_pre_hook, self._steps.begin_update)
        self._add(optimizer.register_step_post_hook, self._steps.end)


def annotate(
    model: "torch.nn.Module",
    optimizer: "torch.optim.Optimizer | None" = None,
    *,
    name: str | None = None,
    depth: int | None = None,
    backward: bool = True,
) -> Annotation:
    """Gives each call of the model and of its modules a range, whenever a session records.

    The ranges are named like "Net.blocks.0", after `name` or the model's class. `depth` leaves out
    modules that lie deeper; with 0 only the model has one. With `backward`, a module's part of the
    backward pass is in "Net.blocks.0 backward". With an optimizer, a "step" lasts from the model's
    first call with gradients to the end of optimizer.step(), which is "optimizer".
    """
    annotation = Annotation(backward)
    root = type(model).__name__ if name is None else name
    for path, module in model.named_modules():
        levels = path.count(".") + 1 if path else 0
        # TorchScript takes no hooks.
        if (depth is None or levels <= depth) and not isinstance(module, torch.jit.ScriptModule):
            annotation._watch_module(module, f"{root}.{path}" if path else root)
    if optimizer is not None:
        annotation._watch_steps(model, optimizer)
    return annotation
