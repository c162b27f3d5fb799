"""Runs a user's network as ordinary eager torch, and leaves it as it was.

A deep copy would not do. A lambda, a hook or a loss that refers to one of the network's layers would still
reach the original, and its part of the gradient would be lost. So the network itself runs, on copies of its
tensors, and everything that it holds is put back afterwards.
"""

import copy
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.utils.checkpoint
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

CONTAINERS = (dict, list, set, deque)
STATEFUL = (np.ndarray, np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
"""Besides tensors and containers, a forward pass can change these in place."""
TORCH_ATTRIBUTES = frozenset(vars(nn.Module())) - {"_parameters", "_buffers"}

Place = tuple[Any, Any, Any]
"""A container, a key, and the value that the container holds under that key."""
Snapshot = list[Any]


class State(dict[int, Tensor]):
    """Copies of a network's tensors, by the `id` of the original."""

    left_behind: Snapshot | None = None
    """What the network held after its last pass on these copies. A loss or a backward pass may read it."""


def wrapped_module(module: nn.Module) -> nn.Module | None:
    """The module inside torch.compile, DataParallel or a checkpoint wrapper. None for any other module."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return module.module
    return module._modules.get("_orig_mod", module._modules.get("_checkpoint_wrapped_module"))


def unwrapped(module: nn.Module) -> nn.Module:
    while (inner := wrapped_module(module)) is not None:
        module = inner
    return module


class Sandbox:
    """Knows all that a network holds: in its attributes, in containers, and in the user's objects."""

    def __init__(self, model: nn.Module) -> None:
        self.tensors: list[Place] = []
        self._model, self._stateful, self._containers = model, list[Place](), dict[int, Any]()
        self._parallel = [module for module in model.modules() if isinstance(module, nn.DataParallel)]
        self._add(None, None, model, enter_objects=True)

    @contextmanager
    def running(self, state: State, training: bool, resumable: bool) -> Iterator[None]:
        """Within `with`, the network is in the given mode and holds the tensors of `state`."""
        with self._restoring():
            for container, key, tensor in self.tensors:
                container[key] = state[id(tensor)]
            copies: dict[int, Any] = {}
            for container, key, value in self._stateful:
                container[key] = copy.deepcopy(value, copies)
            for module in self._parallel:
                module.device_ids = []  # Splitting the batch would change batch norm's statistics.
            # A network's own train() may freeze a stage, and frozen layers are scored like the others.
            with torch._C.DisableTorchFunction():  # This is no part of the pass that the proxies watch.
                wanted = [(tensor, tensor.requires_grad) for tensor in state.values()]
                self._model.train(training)
                for tensor, requires_grad in wanted:
                    tensor.requires_grad_(requires_grad)
            yield
            if resumable:
                state.left_behind = self._snapshot()

    @contextmanager
    def resuming(self, state: State) -> Iterator[None]:
        """Within `with`, the network is as its last pass on `state` left it."""
        assert state.left_behind is not None
        with self._restoring():
            self._restore(state.left_behind)
            yield

    @contextmanager
    def _restoring(self) -> Iterator[None]:
        before = self._snapshot()
        try:
            with run_eagerly():
                yield
        finally:
            self._restore(before)

    def _snapshot(self) -> Snapshot:
        return [_items(container) if container else () for container in self._containers.values()]

    def _restore(self, snapshot: Snapshot) -> None:
        for container, items in zip(self._containers.values(), snapshot, strict=True):
            if container or items:
                container.clear()
                (container.update if isinstance(container, dict | set) else container.extend)(items)

    def _add_module(self, module: nn.Module) -> None:
        attributes = vars(module)
        if id(attributes) in self._containers:
            return
        self._containers[id(attributes)] = attributes
        for name, value in attributes.items():
            if name not in TORCH_ATTRIBUTES:
                self._add(attributes, name, value, enter_objects=True)
            elif isinstance(value, CONTAINERS):
                self._containers[id(value)] = value

    def _add(self, container: Any, key: Any, value: Any, enter_objects: bool) -> None:
        """Objects are entered one deep. Beyond that lie trainers and data sets, which are not the network."""
        if isinstance(value, (Tensor, *STATEFUL)):
            if isinstance(container, dict | list | deque):
                (self.tensors if isinstance(value, Tensor) else self._stateful).append(
                    (container, key, value)
                )
        elif isinstance(value, tuple):
            for part in value:
                self._add(value, None, part, enter_objects)
        elif isinstance(value, CONTAINERS):
            if id(value) not in self._containers and _is_mutable(value):
                self._containers[id(value)] = value
                for inner_key, part in value.items() if isinstance(value, dict) else enumerate(value):
                    self._add(value, inner_key, part, enter_objects)
        elif isinstance(value, nn.Module):
            for module in value.modules():
                self._add_module(module)
        elif enter_objects and _is_users_object(value):
            self._add(None, None, vars(value), enter_objects=False)


def _items(container: Any) -> Any:
    return dict(container) if isinstance(container, dict) else list(container)


def _is_mutable(container: Any) -> bool:
    """A library's subclass of dict or list may be frozen."""
    return type(container).__module__ in ("builtins", "collections")


def _is_users_object(value: Any) -> bool:
    if isinstance(value, SimpleNamespace):
        return True
    package = type(value).__module__.partition(".")[0]
    is_library = package == "torch" or package in sys.stdlib_module_names
    return not is_library and isinstance(getattr(value, "__dict__", None), dict)


class Substitution(TorchFunctionMode):
    """Replaces the network's own tensors by their copies, where a closure or a tuple has kept hold of one."""

    def __init__(self, copies: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._copies = copies
        self.was_needed = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = {name: self._replaced(value) for name, value in (kwargs or {}).items()}
        return func(*map(self._replaced, args), **options)

    def _replaced(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._replaced, value))
        if id(value) not in self._copies:
            return value
        self.was_needed = True
        return self._copies[id(value)]


@contextmanager
def run_eagerly() -> Iterator[None]:
    """Within `with`, compiled code runs as it was written, and a checkpoint keeps its activations.

    Neither changes what the network computes, but both hide operations from the proxies that watch them.
    """
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled, and importing it takes seconds.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        # torch has no switch for checkpoints, and users import `checkpoint` itself by name.
        for name, replacement in (
            ("CheckpointFunction", _NoReentrantCheckpoint),
            ("_checkpoint_without_reentrant_generator", _no_checkpoint),
        ):
            stack.callback(setattr, torch.utils.checkpoint, name, getattr(torch.utils.checkpoint, name))
            setattr(torch.utils.checkpoint, name, replacement)
        yield


class _NoReentrantCheckpoint:
    @staticmethod
    def apply(function: Callable[..., Any], preserve_random_state: bool, *args: Any) -> Any:
        return function(*args)


def _no_checkpoint(*args: Any, **kwargs: Any) -> Iterator[None]:
    yield
