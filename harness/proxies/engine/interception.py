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

Handler = Callable[..., Any]
"""Called with the torch function and its arguments, in its place."""

LAYERS = (torch.conv1d, torch.conv2d, torch.conv3d, functional.linear)
POOLS = (
    *(functional.adaptive_avg_pool1d, functional.adaptive_avg_pool2d, functional.adaptive_avg_pool3d),
    *(functional.avg_pool1d, functional.avg_pool2d, functional.avg_pool3d),
    *(torch.mean, Tensor.mean),
)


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


def watch_layers(weights: Sequence[Tensor], record: Callable[[int | None, Tensor, int], Tensor]) -> Intercept:
    """Pass the output of each convolution and linear call through record(node, output, axis).

    `node` is the weight's position in `weights`, or None, and `axis` is that of the output's channels.
    """
    node_of = {id(weight): node for node, weight in enumerate(weights)}

    def handler(layer: Any, input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        output = layer(input, weight, *args, **kwargs)
        return record(node_of.get(id(weight)), output, output.dim() - weight.dim() + 1)

    return watch(LAYERS, handler)


@contextmanager
def hooked(modules: Iterable[nn.Module], before: Handler | None, after: Handler) -> Iterator[None]:
    """For the proxies that are defined on modules. The hooks are gone when the block ends."""
    with ExitStack() as hooks:
        for module in dict.fromkeys(modules):
            if before:
                hooks.enter_context(module.register_forward_pre_hook(before))
            hooks.enter_context(module.register_forward_hook(after))
        yield


def without_batch_norm() -> Intercept:
    return watch([functional.batch_norm], lambda _, x, *args, **kwargs: x)
