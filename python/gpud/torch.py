"""Ranges for PyTorch's modules and training steps. Importing this imports torch."""

import copy
import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from . import _library, _nesting

__all__ = ["Annotation", "annotate"]

_CLAIMED = "gpud"


def _nodes_of(value: object, within: tuple[int, ...] = ()) -> Iterator[Any]:
    items: Iterable[object] = ()
    if isinstance(value, torch.Tensor):
        yield value.grad_fn
    elif isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
    elif dataclasses.is_dataclass(value):
        items = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if id(value) not in within:
        for item in items:
            yield from _nodes_of(item, (*within, id(value)))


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


class _Hooks:
    """Those on one module or optimizer. They can be taken off, and put on again."""

    def __init__(self, target: object) -> None:
        self._target = weakref.ref(target)
        self._wanted: list[tuple[str, Callable[..., None], dict[str, bool]]] = []
        self._handles: list[Any] = []
        self._attribute = f"_gpud_{id(self):x}"

    def add(self, register: str, act: Callable[..., None], **options: bool) -> None:
        def hook(*arguments: object) -> None:
            # The compiler sees a hook that does nothing.
            if not torch.compiler.is_compiling() and self._handles:
                act(*arguments)

        self._wanted.append((register, hook, options))

    def before_call(self, act: Callable[..., None]) -> None:
        """The last to be added runs first."""
        self.add("register_forward_pre_hook", act, prepend=True)

    def put_on(self) -> None:
        if not self._handles and (target := self._target()) is not None:
            for register, hook, options in self._wanted:
                self._handles.append(getattr(target, register)(hook, **options))
            vars(target)[self._attribute] = self

    def take_off(self) -> None:
        while self._handles:
            self._handles.pop().remove()
        if (target := self._target()) is not None:
            vars(target).pop(self._attribute, None)

    def __deepcopy__(self, memo: dict[int, Any]) -> None:
        """Called as an attribute of the target. Through the memo, handles lead to the copy."""
        for handle in self._handles:
            copy.deepcopy(handle, memo).remove()

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A shallow copy of the target keeps the attribute, and must still pickle."""
        return type(None), ()


class _FusedLayer:
    """Any hook in an encoder layer ends its fused inference, so it has them only to train."""

    def __init__(self, layer: Any, parts: list[_Hooks]) -> None:
        self._layer = weakref.ref(layer)
        self._parts = parts

    def follow_mode(self, *_: object) -> None:
        training = getattr(self._layer(), "training", False)
        for part in self._parts:
            if training:
                part.put_on()
            else:
                part.take_off()


class Annotation:
    """The hooks that annotate has added. They stay until `remove`, or the end of a `with`."""

    def __init__(self, backward: bool) -> None:
        self._hooks: dict[int, _Hooks] = {}
        self._calls = _Calls(_Backward() if backward else None)
        self._steps = _Steps()

    def __enter__(self) -> "Annotation":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.remove()

    def remove(self) -> None:
        for hooks in self._hooks.values():
            hooks.take_off()
        self._calls.end_all()
        self._steps.end()

    def _on(self, target: object) -> _Hooks:
        return self._hooks.setdefault(id(target), _Hooks(target))

    def _watch_module(self, module: Any, name: str) -> None:
        leave = functools.partial(self._calls.leave, name)
        self._on(module).before_call(functools.partial(self._calls.enter, name))
        self._on(module).add("register_forward_hook", leave, always_call=True)

    def _watch_steps(self, model: Any, optimizer: Any) -> None:
        self._on(model).before_call(self._steps.begin)
        self._on(optimizer).add("register_step_pre_hook", self._steps.begin_update)
        self._on(optimizer).add("register_step_post_hook", self._steps.end)

    def _put_on(self, model: Any) -> None:
        layers = []
        for module in model.modules():
            if isinstance(module, torch.nn.TransformerEncoderLayer) and id(module) in self._hooks:
                parts = [self._on(part) for part in module.modules() if id(part) in self._hooks]
                layers.append(layer := _FusedLayer(module, parts))
                # Without its hooks, only a call of the model can tell that it trains again.
                self._on(module).before_call(layer.follow_mode)
                self._on(model).before_call(layer.follow_mode)
        for hooks in self._hooks.values():
            hooks.put_on()
        for layer in layers:
            layer.follow_mode()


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
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, and not {type(model).__name__}")
    if optimizer is not None and not hasattr(optimizer, "register_step_pre_hook"):
        raise TypeError(f"the second argument is the optimizer, and cannot be {optimizer!r}")
    annotation = Annotation(backward)
    root = type(model).__name__ if name is None else name
    for path, module in model.named_modules():
        levels = path.count(".") + 1 if path else 0
        # TorchScript takes no hooks.
        if (depth is None or levels <= depth) and not isinstance(module, torch.jit.ScriptModule):
            annotation._watch_module(module, f"{root}.{path}" if path else root)
    if optimizer is not None:
        annotation._watch_steps(model, optimizer)
    try:
        annotation._put_on(model)
    except BaseException:
        annotation.remove()
        raise
    return annotation
