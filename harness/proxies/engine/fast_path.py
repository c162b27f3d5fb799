"""The fast path sends the calls of a forward pass to `harness.kernels`, where those cover the case.

Each handler here takes the torch function that it replaces, as `original`, and then that call's arguments.
"""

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
from harness.kernels.convolution import Convolution, GradientRequest
from harness.kernels.convolution_settings import ConvolutionSettings
from harness.kernels.pooling import WindowMean, window_mean_by_matmul
from harness.proxies.engine.interception import Handler, Interceptor, intercept
from harness.proxies.engine.tensors import channels_last_copy


class FastPath(Interceptor):
    """Within `with`, one forward pass on the CPU runs on the fast kernels.

    `weights` are the nodes' weights, and `request` says which gradients each backward pass needs.
    Equal calls share one output, so a network that later writes to such an output would get wrong scores.
    Leaving the `with` block raises a RuntimeError if that happened.
    """

    def __init__(self, weights: Sequence[Tensor], request: GradientRequest) -> None:
        """Map each torch function that has a fast replacement to it, for use within `with`.

        Only convolutions with one of the nodes' `weights` are replaced. `request` tells them which gradients
        a backward pass needs. A ReLU or pooling that is repeated on one input reuses its first output.
        """
        super().__init__(
            {
                torch.conv2d: self._convolution,
                functional.batch_norm: _batch_norm,
                functional.relu: partial(self._call_once, operator.call),
                functional.avg_pool2d: partial(self._call_once, _average_pool),
                functional.adaptive_avg_pool2d: _global_pool,
                functional.scaled_dot_product_attention: _attention,
            }
        )
        self._weight_ids = {id(weight) for weight in weights}
        self._request = request
        self._outputs_by_input = WeakIdKeyDictionary()
        self._shared_outputs: list[tuple[Tensor, int]] = []
        """Each output that was reused is listed with torch's count of writes to it when it was new."""

    def __exit__(self, *error: Any) -> None:
        """Stop replacing torch's functions, and raise if the network overwrote an output that calls shared.

        Equal calls on one input get the same tensor, so writing to it in place would corrupt the scores.
        """
        super().__exit__(*error)
        self.handlers = {}  # They refer back to this object, and the cycle would keep the tensors alive.
        if any(output._version != version for output, version in self._shared_outputs):
            raise RuntimeError("the network writes to an output that was shared")

    def _call_once(self, handler: Handler, original: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Call `handler`, or reuse its output if the same call was already made on this input.

        The edges that leave one vertex of a cell often begin with the same ReLU or pooling.
        """
        if kwargs.get("inplace"):
            return handler(original, input, *args, **kwargs)
        earlier_outputs = self._outputs_by_input.setdefault(input, {})
        call = (original, input._version, torch.is_grad_enabled(), repr((args, kwargs)))
        if call in earlier_outputs:
            output, version = earlier_outputs[call]
            self._shared_outputs.append((output, version))
        else:
            output = handler(original, input, *args, **kwargs)
            earlier_outputs[call] = (output, output._version)
        return output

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
        """Replace `torch.conv2d` by the fast convolution, or by zeros if nothing feeds the layer.

        `original` is torch's function. It runs for a weight that is no node's, and for unsupported arguments.
        """
        if isinstance(padding, str) or input.dim() != 4 or id(weight) not in self._weight_ids:
            return original(input, weight, bias, stride, padding, dilation, groups)
        settings = ConvolutionSettings(_as_pair(stride), _as_pair(padding), _as_pair(dilation), groups)
        if bias is None and _is_constant_zero(input):
            one_image_shape = settings.convolve(input[:1], weight.detach()).shape
            shape = (len(input), *one_image_shape[1:])
            return torch.empty(shape, dtype=input.dtype, memory_format=torch.channels_last).zero_()
        output = Convolution.apply(input, weight, settings, self._request)
        return output if bias is None else output + bias[:, None, None]


def fast_pooling(enabled: bool) -> Interceptor:
    """Return a context in which average pooling alone takes the fast path, if `enabled`."""
    return intercept([functional.avg_pool2d] if enabled else [], _average_pool)


def _attention(original: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Use the fast attention if the call has only a query, a key and a value, with equal batch and heads."""
    if len(args) != 3 or kwargs:
        return original(*args, **kwargs)
    batch_and_heads = args[0].shape[:2]
    if all(tensor.dim() == 4 and tensor.shape[:2] == batch_and_heads for tensor in args):
        return Attention.apply(*args)
    return original(*args)


def _global_pool(original: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Run torch's adaptive pooling, and convert its gradient to channels-last on the way back.

    torch returns that gradient contiguous, and every earlier kernel would have to convert it.
    """
    if input.requires_grad:
        input = input.view_as(input)
        input.register_hook(channels_last_copy)
    return original(input, *args, **kwargs)


def _is_constant_zero(features: Tensor) -> bool:
    """Return whether the features are all zero and need no gradient, as on a branch that nothing feeds.

    Layers on such a branch have no effect, and so no gradient.
    """
    if features.requires_grad or features[0].any():  # The first image usually settles it.
        return False
    return not (features.amax() or features.amin())


def _as_pair(value: Any) -> tuple[int, ...]:
    """Return a convolution's stride, padding or dilation as (height, width), even if it is one number."""
    values = (value,) if isinstance(value, int) else tuple(value)
    return (values[0], values[0]) if len(values) == 1 else values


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
    """Use the fast batch norm for feature maps in training mode, if its scale and shift need no gradient.

    `original` is torch's batch norm, which takes every other case. The fast one updates no running
    statistics. Zeros from a branch that nothing feeds stay zeros, unless there is a shift.
    """
    trains_affine = any(tensor is not None and tensor.requires_grad for tensor in (weight, bias))
    is_float_map = input.dim() == 4 and input.dtype in (torch.float32, torch.float64)
    if training and not trains_affine and is_float_map and input.numel() > input.shape[1]:
        if _is_constant_zero(input) and (bias is None or not bias.any()):
            return input.clone()
        return BatchNorm.apply(input, weight, bias, eps)
    return original(input, running_mean, running_var, weight, bias, training, momentum, eps)


def _average_pool(original: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Use the fast pooling for an odd window that keeps the map's size, and does not count the padding."""
    # nn.AvgPool2d passes: input, kernel_size, stride, padding, ceil_mode, count_include_pad and the divisor.
    match args:
        case (Tensor(ndim=4, is_cpu=True) as features, int(size), 1, padding, False, False, None):
            keeps_size = size % 2 == 1 and padding == size // 2
            if keeps_size and features.dtype is torch.float64:
                return window_mean_by_matmul(features, size)
            if keeps_size and features.dtype in (torch.float32, torch.bfloat16):
                return features.clone() if _is_constant_zero(features) else WindowMean.apply(features, size)
    return original(*args, **kwargs)
