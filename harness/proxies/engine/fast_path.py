"""Sends the calls of a forward pass to `kernels`, where they cover the case. All else stays torch's own."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary

from harness.kernels.attention import Attention
from harness.kernels.batch_norm import BatchNorm
from harness.kernels.convolution import Convolution, Demand
from harness.kernels.geometry import Geometry
from harness.kernels.pooling import WindowMean, window_mean_by_products
from harness.proxies.engine.interception import Handler, Intercept, watch
from harness.proxies.engine.traced_model import channels_last


class FastPath(Intercept):
    """For one forward pass on the CPU. `weights` are the nodes'.

    It shares outputs between calls, so a network that later writes to one in place would get wrong scores.
    Leaving the `with` block raises a RuntimeError if that happened.
    """

    def __init__(self, weights: Sequence[Tensor], demand: Demand) -> None:
        super().__init__(
            {
                torch.conv2d: self._convolution,
                functional.batch_norm: _batch_norm,
                functional.relu: partial(self._once, operator.call),
                functional.avg_pool2d: partial(self._once, _average_pool),
                functional.adaptive_avg_pool2d: _global_pool,
                functional.scaled_dot_product_attention: _attention,
            }
        )
        self._nodes, self._demand = {id(weight) for weight in weights}, demand
        self._outputs_of = WeakIdKeyDictionary()
        self._shared: list[tuple[Tensor, int]] = []

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self.handlers = {}  # They refer back to this object, and the cycle would keep the tensors alive.
        if any(output._version != version for output, version in self._shared):
            raise RuntimeError("the network writes to an output that was shared")

    def _once(self, handler: Handler, original: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Edges that leave one vertex often begin with the same operation, and can share its output."""
        if kwargs.get("inplace"):
            return handler(original, input, *args, **kwargs)
        outputs = self._outputs_of.setdefault(input, {})
        key = (original, input._version, torch.is_grad_enabled(), repr((args, kwargs)))
        if key in outputs:
            self._shared.append(outputs[key])
        else:
            output = handler(original, input, *args, **kwargs)
            outputs[key] = output, output._version
        return outputs[key][0]

    def _convolution(
        self,
        original: Any,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        if isinstance(padding, str) or input.dim() != 4 or id(weight) not in self._nodes:
            return original(input, weight, bias, stride, padding, dilation, groups)
        geometry = Geometry(_pair(stride), _pair(padding), _pair(dilation), groups)
        if bias is None and _is_constant_zero(input):
            _, *shape = geometry.convolve(input[:1], weight.detach()).shape
            return torch.empty(
                len(input), *shape, dtype=input.dtype, memory_format=torch.channels_last
            ).zero_()
        y = Convolution.apply(input, weight, geometry, self._demand)
        return y if bias is None else y + bias[:, None, None]


def fast_pooling(is_allowed: bool) -> Intercept:
    """The fast path for average pooling alone, if the network may take it."""
    return watch([functional.avg_pool2d] if is_allowed else [], _average_pool)


def _attention(original: Any, *args: Any, **kwargs: Any) -> Tensor:
    plain = (
        len(args) == 3 and not kwargs and all(x.dim() == 4 and x.shape[:2] == args[0].shape[:2] for x in args)
    )
    return Attention.apply(*args) if plain else original(*args, **kwargs)


def _global_pool(original: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Its gradient comes back contiguous, and every kernel before it would have to convert that."""
    if input.requires_grad:
        input = input.view_as(input)
        input.register_hook(channels_last)
    return original(input, *args, **kwargs)


def _is_constant_zero(x: Tensor) -> bool:
    """True on a branch that nothing feeds. Layers there have no effect, and so no gradient."""
    return not (x.requires_grad or x[0].any() or x.amax() or x.amin())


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
    covered = input.dim() == 4 and input.dtype in (torch.float32, torch.float64)
    if training and constant_affine and covered and input.numel() > input.shape[1]:
        if _is_constant_zero(input) and (bias is None or not bias.any()):
            return input.clone()
        return BatchNorm.apply(input, weight, bias, eps)
    return original(input, running_mean, running_var, weight, bias, training, momentum, eps)


def _average_pool(original: Any, *args: Any, **kwargs: Any) -> Tensor:
    match args:  # The arguments as nn.AvgPool2d passes them.
        case (Tensor(ndim=4, is_cpu=True) as x, int(size), 1, padding, False, False, None):
            if padding == size // 2 and size % 2 and x.dtype is torch.float64:
                return window_mean_by_products(x, size)
            if padding == size // 2 and size % 2 and x.dtype in (torch.float32, torch.bfloat16):
                return x.clone() if _is_constant_zero(x) else WindowMean.apply(x, size)
    return original(*args, **kwargs)
