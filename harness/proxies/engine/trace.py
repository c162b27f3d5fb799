"""Records one forward pass as a graph of torch's basic operations.

At this level a module, a functional call, an einsum and the inside of a custom autograd function look alike.
So what is read from the graph does not depend on how the network was written.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from harness.proxies.engine.interception import LAYERS, POOLS, EagerDispatchMode, operation_name
from harness.proxies.engine.replacements import tensors_in

PRODUCTS = {"convolution": 0, "mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}
"""For each kind of product, the position of the first of its two factors."""
REARRANGEMENTS = {
    *("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "expand", "alias", "detach"),
    *("t", "transpose", "permute", "select", "slice", "split", "split_with_sizes", "unbind"),
    *("clone", "_to_copy"),
}
"""Operations that move values without changing them."""
ARGUMENTS = {
    **dict.fromkeys(LAYERS, ("input", "weight", "bias")),
    **dict.fromkeys(POOLS, ("input",)),
    functional.batch_norm: ("input", "running_mean", "running_var", "weight", "bias"),
}
"""The calls that a trace lists, and the names of their leading arguments."""


@dataclass(eq=False)
class Call:
    """A call of a torch function, such as functional.linear, which may take several steps."""

    function: Any
    arguments: dict[str, "Step"] = field(default_factory=dict)
    """Those that ARGUMENTS names, if they are tensors."""


@dataclass(eq=False, repr=False)
class Step:
    """A tensor, and the operation that made it."""

    name: str
    """The operation's, such as "addmm", or else "images", "held", "constant" or "overwritten"."""
    value: Tensor
    parents: tuple["Step", ...] = ()
    arguments: tuple[Any, ...] = ()
    """The operation's positional arguments."""
    call: Call = field(default_factory=lambda: Call(None))
    is_in_place: bool = False
    is_pointwise: bool = False
    held: Tensor | None = None
    """The network's own tensor, if this step is the copy of one."""

    def __post_init__(self) -> None:
        self.shape = self.value.shape
        self.from_images: bool = self.name == "images" or any(step.from_images for step in self.parents)
        self.from_weights: bool = self.held is not None or (
            bool(self.parents) and all(step.from_weights for step in self.parents)
        )
        """Whether it is computed from the network's tensors alone."""

    @property
    def image_parents(self) -> list["Step"]:
        return [parent for parent in self.parents if parent.from_images]

    @property
    def is_scaling(self) -> bool:
        """Whether it multiplies or divides features by something that does not depend on the images."""
        if len(self.image_parents) != 1:
            return False
        return self.name == "mul" or (self.name == "div" and self.parents[0].from_images)

    @property
    def factors(self) -> tuple["Step", ...]:
        """The two tensors that a product multiplies. Any other operation has none."""
        return self.parents[PRODUCTS[self.name] :][:2] if self.name in PRODUCTS else ()

    @property
    def source(self) -> "Step":
        """The step that computed these values, before they were rearranged."""
        step = self
        while step.name in REARRANGEMENTS and step.parents:
            step = step.parents[0]
        return step

    def parameters(self) -> list[Tensor]:
        """The network's parameters that it is computed from."""
        return [step.held for step in ancestors([self]) if isinstance(step.held, nn.Parameter)]


def ancestors(steps: Iterable[Step], stop: Callable[[Step], bool] = lambda step: False) -> list[Step]:
    """These steps and all that they are computed from. The walk leaves out, and ends at, each `stop`."""
    found: dict[Step, None] = {}
    waiting = list(steps)
    while waiting:
        if (step := waiting.pop()) not in found and not stop(step):
            found[step] = None
            waiting += step.parents
    return list(found)


class Trace:
    """The steps of a pass on `images`. `held` gives the network's own tensor for the `id` of each copy."""

    def __init__(self, images: Tensor, held: Mapping[int, Tensor]) -> None:
        self.batch_size = len(images)
        self.steps: list[Step] = []
        self._outputs: dict[Call, Step] = {}
        self.is_differentiated_by_torch = True
        """False once there is a hook on a gradient, a custom autograd function or a `no_grad` block."""
        self.is_transformed = False
        """Whether a part ran under vmap or another transform of torch.func, which hides its calls."""
        self._held, self._call = held, Call(None)
        # The tensors stay alive here, so that no `id` or address is used twice.
        self._by_tensor: dict[int, tuple[Tensor, Step, Step | None]] = {}
        self._last_write: dict[int, Step] = {}
        self._remember(images, Step("images", images), writes=True)

    @contextmanager
    def recording(self) -> Iterator[None]:
        with _CallRecorder(self._record_call), _StepRecorder(self._record_step):
            yield

    def step_of(self, tensor: Tensor) -> Step:
        """The step that gave this tensor the values that it has now."""
        last_write = self._last_write.get(_address(tensor))
        if id(tensor) in self._by_tensor:
            _, step, known_write = self._by_tensor[id(tensor)]
            if last_write is known_write or last_write is None:
                return step
            step = Step("overwritten", tensor, (step, last_write))  # By a write to another view.
        elif id(tensor) in self._held:
            step = Step("held", tensor, held=self._held[id(tensor)])
        elif last_write is not None:
            step = Step("alias", tensor, (last_write,))
        else:
            step = Step("constant", tensor)
        self._remember(tensor, step, writes=False)
        return step

    def calls_of(self, *functions: Any) -> dict[Call, Step]:
        """The calls of these layers, batch norms or poolings in their order, each with its output."""
        return {call: output for call, output in self._outputs.items() if call.function in functions}

    def _remember(self, tensor: Tensor, step: Step, writes: bool) -> None:
        address = _address(tensor)
        if writes and address:
            self._last_write[address] = step
        self._by_tensor[id(tensor)] = tensor, step, self._last_write.get(address)

    def _record_call(self, function: Any, args: Any, kwargs: Any) -> Any:
        if function is Tensor.register_hook or not torch.is_grad_enabled():
            self.is_differentiated_by_torch = False
        if torch._C._are_functorch_transforms_active():
            self.is_transformed = True
            return function(*args, **kwargs)
        outer, self._call = self._call, (call := Call(function))
        try:
            output = function(*args, **kwargs)
        finally:
            self._call = outer
        if function in ARGUMENTS:
            named = dict(zip(ARGUMENTS[function], args, strict=False)) | kwargs
            call.arguments = {name: self.step_of(x) for name, x in named.items() if isinstance(x, Tensor)}
            self._outputs[call] = self.step_of(output)
        return output

    def _record_step(self, operation: Any, args: Any, kwargs: Any) -> Any:
        name, is_in_place, is_view, is_pointwise = _properties(operation)
        call = self._call
        inputs = tensors_in([*args, *kwargs.values()])
        # These read only the shape and the type of their input.
        is_new = name.endswith("_like") or name.startswith("new_")
        parents = () if is_new else tuple(map(self.step_of, inputs))
        if is_in_place and parents and parents[0].from_images:
            parents[0].value = parents[0].value.clone()
        output = operation(*args, **kwargs)
        for position, tensor in enumerate(tensors_in(output)):
            step = Step(name, tensor, parents, args, call, is_in_place, is_pointwise)
            self._remember(tensor, step, writes=not is_view)
            if not position:
                self.steps.append(step)
        return output


@cache
def _properties(operation: Any) -> tuple[str, bool, bool, bool]:
    """Its name, and whether it writes in place, returns a view, and acts on each value apart."""
    name, reshapes = operation_name(operation), torch.Tag.inplace_view in operation.tags
    is_view = operation.is_view or reshapes or name in ("_unsafe_view", "unsafe_split")
    return name, operation._schema.is_mutable and not reshapes, is_view, torch.Tag.pointwise in operation.tags


def _address(tensor: Tensor) -> int:
    """Where the memory that all of a tensor's views share begins, or 0 if it has none."""
    try:
        return tensor.untyped_storage().data_ptr()
    except RuntimeError:  # It is sparse, or wraps another tensor.
        return 0


class _CallRecorder(TorchFunctionMode):
    def __init__(self, record: Callable[[Any, Any, Any], Any]) -> None:
        super().__init__()
        self._record = record

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._record(func, args, kwargs or {})


class _StepRecorder(EagerDispatchMode):
    def __init__(self, record: Callable[[Any, Any, Any], Any]) -> None:
        super().__init__()
        self._record = record

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._record(func, args, kwargs or {})
