"""Watching and replacing the operations of a forward pass.

A function mode sees `torch.relu(x)` as well as `nn.ReLU`, and leaves no hook on the user's network.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

Handler = Callable[..., Any]
"""Called with the torch function and its arguments, in its place."""

LAYERS = (torch.conv1d, torch.conv2d, torch.conv3d, functional.linear)
POOLS = (
    *(functional.adaptive_avg_pool1d, functional.adaptive_avg_pool2d, functional.adaptive_avg_pool3d),
    *(functional.avg_pool1d, functional.avg_pool2d, functional.avg_pool3d),
    *(torch.mean, Tensor.mean),
)
DROPOUTS = (functional.dropout, functional.alpha_dropout)


class EagerDispatchMode(TorchDispatchMode):
    """Sees torch's basic operations. Nothing is compiled under it, so it need not import the compiler."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


def operation_name(operation: Any) -> str:
    """One name for all forms of a basic operation: "add" for aten.add_.Tensor, or "library::name"."""
    name = operation.__name__.partition(".")[0].removesuffix("_")
    return name if operation.namespace == "aten" else f"{operation.namespace}::{name}"


def ends_in_one_value_a_channel(features: torch.Size, pooled: torch.Size) -> bool:
    """Whether a pooling between these shapes is a global one."""
    return len(features) > 2 and pooled[:2] == features[:2] and pooled[2:].numel() == 1


class Intercept(TorchFunctionMode):
    """Within `with`, calls go to their handlers. What a handler calls goes to the enclosing mode."""

    def __init__(self, handlers: Mapping[Any, Handler]) -> None:
        super().__init__()
        self.handlers = handlers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        handler = self.handlers.get(func)
        return handler(func, *args, **kwargs or {}) if handler else func(*args, **kwargs or {})


def watch(functions: Iterable[Any], handler: Handler) -> Intercept:
    return Intercept(dict.fromkeys(functions, handler))


@contextmanager
def watch_layers(
    layers: Mapping[nn.Module, int],
    weights: Sequence[Tensor],
    record: Callable[[int | None, Tensor, Tensor], Tensor],
) -> Iterator[None]:
    """Pass the output of each convolution and linear call through record(node, weight, output).

    `node` is the position in `weights` of the call's weight. Failing that, it is what `layers` gives for the
    layer that makes the call, with a weight that it has standardised, say. Otherwise it is None.
    """
    node_of, within = {id(weight): node for node, weight in enumerate(weights)}, list[int]()

    def handler(layer: Any, input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        own = next((node for node in within[-1:] if weights[node].shape == weight.shape), None)
        return record(node_of.get(id(weight), own), weight, layer(input, weight, *args, **kwargs))

    def leave(*_: Any) -> None:
        within.pop()

    with hooked(layers, lambda layer, _: within.append(layers[layer]), leave), watch(LAYERS, handler):
        yield


def channel_axis(weight: Tensor, output: Tensor) -> int:
    return output.dim() - weight.dim() + 1


@contextmanager
def hooked(modules: Iterable[nn.Module], before: Handler | None, after: Handler) -> Iterator[None]:
    """For the proxies that are defined on modules. The hooks are gone when the block ends."""
    with ExitStack() as hooks:
        for module in dict.fromkeys(modules):
            if before:
                hooks.enter_context(module.register_forward_pre_hook(before))
            hooks.enter_context(module.register_forward_hook(after))
        yield
