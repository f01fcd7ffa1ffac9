"""Ranges for PyTorch's modules and training steps. Importing this imports torch."""

import functools
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from . import _library, _nesting

__all__ = ["Annotation", "annotate"]

_CLAIMED = "gpud"


def _is_recording() -> bool:
    # The compiler then sees hooks that do nothing, and its graph stays whole.
    return not torch.compiler.is_compiling() and bool(_library.is_recording())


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


class _Calls(threading.local):
    def __init__(self) -> None:
        # For each module that is running: it, its range, and the number of its first node.
        self.modules: list[tuple[object, _nesting.Entry | None, int]] = []


class Annotation:
    """The hooks that annotate has added. They stay until `remove`, or the end of a `with`."""

    def __init__(self, backward: bool) -> None:
        self._backward = backward
        self._hooks: list[Any] = []
        self._calls = _Calls()
        self._step: _nesting.Entry | None = None
        self._update: _nesting.Entry | None = None
        self._running_nodes: dict[object, _nesting.Entry | None] = {}

    def __enter__(self) -> "Annotation":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.remove()

    def remove(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        self._end_failed_nodes()
        self._end_step()

    def _watch_module(self, module: Any, name: str) -> None:
        def before(*_: object) -> None:
            if _is_recording():
                first = torch.autograd._get_sequence_nr()
                self._calls.modules.append((module, _nesting.begin(name), first))

        def after(_: object, __: object, output: object) -> None:
            if torch.compiler.is_compiling():
                return
            calls = self._calls.modules
            # PyTorch does not call this after a KeyboardInterrupt, so inner calls may be left.
            while any(call[0] is module for call in calls):
                called, entry, first = calls.pop()
                _nesting.end(entry)
                if called is module:
                    if self._backward:
                        self._watch_nodes(_nodes_since(first, output), f"{name} backward")
                    return

        self._hooks.append(module.register_forward_pre_hook(before, prepend=True))
        self._hooks.append(module.register_forward_hook(after, always_call=True))

    def _watch_nodes(self, nodes: Iterator[Any], name: str) -> None:
        """Hooks on nodes change no graph, where a module's backward hooks forbid in-place work."""
        caller = _nesting.current_owner()
        for node in nodes:
            # Inner modules have returned first, and claimed theirs.
            if _CLAIMED not in node.metadata:
                node.metadata[_CLAIMED] = key = object()
                node.register_prehook(functools.partial(self._begin_node, key, name, caller))
                node.register_hook(functools.partial(self._end_node, key))

    def _begin_node(self, key: object, name: str, caller: int, *_: object) -> None:
        if _is_recording():
            self._end_node(key)
            self._running_nodes[key] = _nesting.begin(name, caller)

    def _end_node(self, key: object, *_: object) -> None:
        _nesting.end(self._running_nodes.pop(key, None))

    def _end_failed_nodes(self, *_: object) -> None:
        """A node that raises never calls its second hook."""
        if not torch.compiler.is_compiling() and torch._C._current_graph_task_id() < 0:
            for key in list(self._running_nodes):
                self._end_node(key)

    def _watch_steps(self, model: Any, optimizer: Any) -> None:
        self._hooks.append(model.register_forward_pre_hook(self._begin_step, prepend=True))
        self._hooks.append(optimizer.register_step_pre_hook(self._begin_update))
        self._hooks.append(optimizer.register_step_post_hook(self._end_step))

    def _begin_step(self, *_: object) -> None:
        if torch.is_grad_enabled() and _is_recording() and not self._step:
            self._step = _nesting.begin("step")

    def _begin_update(self, *_: object) -> None:
        if _is_recording():
            _nesting.end(self._update)
            self._update = _nesting.begin("optimizer")

    def _end_step(self, *_: object) -> None:
        if not torch.compiler.is_compiling():
            _nesting.end(self._update)
            _nesting.end(self._step)
            self._step = self._update = None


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
    if not isinstance(model, torch.jit.ScriptModule):
        hook = model.register_forward_pre_hook(annotation._end_failed_nodes, prepend=True)
        annotation._hooks.append(hook)
    if optimizer is not None:
        annotation._watch_steps(model, optimizer)
    return annotation
