"""Watching and replacing the operations of a forward pass.

A function mode sees `torch.relu(x)` as well as `nn.ReLU`, and leaves no hook on the user's network.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from harness.proxies.kernels.batch_norm import BatchNorm
from harness.proxies.kernels.convolution import Convolution, Demand, Geometry
from harness.proxies.kernels.pooling import WindowMean
from harness.proxies.subject import channels_last

Handler = Callable[..., Any]
"""Called with the torch function and its arguments, in its place."""

LAYERS = (torch.conv1d, torch.conv2d, torch.conv3d, functional.linear)
RELUS = (functional.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_)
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


def watch_layers(weights: Sequence[Tensor], record: Callable[[int, Tensor, int], Tensor]) -> Intercept:
    """Pass the output of each layer that applies one of `weights` through record(node, output, axis).

    `axis` is that of the output's channels.
    """
    node_of = {id(weight): node for node, weight in enumerate(weights)}

    def handler(layer: Any, input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        output = layer(input, weight, *args, **kwargs)
        node = node_of.get(id(weight))
        return output if node is None else record(node, output, output.dim() - weight.dim() + 1)

    return watch(LAYERS, handler)


def without_batch_norm() -> Intercept:
    return watch([functional.batch_norm], lambda _, x, *args, **kwargs: x)


def fast_pooling() -> Intercept:
    return watch([functional.avg_pool2d], _average_pool)


def fast_kernels(weights: Sequence[Tensor], demand: Demand) -> Intercept:
    """Route through `kernels` what they cover, with `weights` the nodes'. All else stays torch's own."""
    nodes = {id(weight) for weight in weights}

    def convolution(
        original: Any,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        if isinstance(padding, str) or input.dim() != 4 or id(weight) not in nodes:
            return original(input, weight, bias, stride, padding, dilation, groups)
        geometry = Geometry(_pair(stride), _pair(padding), _pair(dilation), groups)
        if bias is None and _is_constant_zero(input):
            blank = geometry.convolve(input[:1], weight.detach())
            return channels_last(blank.expand(len(input), -1, -1, -1))
        y = Convolution.apply(input, weight, geometry, demand)
        return y if bias is None else y + bias[:, None, None]

    return Intercept(
        {torch.conv2d: convolution, functional.batch_norm: _batch_norm, functional.avg_pool2d: _average_pool}
    )


def _is_constant_zero(x: Tensor) -> bool:
    """True on a branch that nothing feeds. A convolution there has no effect, and so no gradient."""
    return not (x.requires_grad or x[0].any() or x.count_nonzero())


def _pair(value: Any) -> tuple[int, ...]:
    values = (value,) if isinstance(value, int) else tuple(value)
    return values * (2 // len(values))


def _batch_norm(
    original: Any,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    constant_affine = not any(tensor is not None and tensor.requires_grad for tensor in (weight, bias))
    if training and constant_affine and input.dim() == 4 and input.numel() > input.shape[1]:
        return BatchNorm.apply(input, weight, bias, eps)
    return original(input, running_mean, running_var, weight, bias, training, momentum, eps)


def _average_pool(original: Any, *args: Any, **kwargs: Any) -> Tensor:
    match args:  # The arguments as nn.AvgPool2d passes them.
        case (Tensor(ndim=4, dtype=torch.float32, is_cpu=True) as x, int(size), 1, padding, False, False, None):
            if padding == size // 2 and size % 2:
                return WindowMean.apply(x, size)
    return original(*args, **kwargs)
