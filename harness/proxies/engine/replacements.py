"""Operations that some passes must remove or replace, and the care that this takes."""

from collections.abc import Callable, Container, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from harness.proxies.engine.interception import DROPOUTS, Handler, Intercept, watch


class FromWeights(TorchFunctionMode):
    """Contains the given tensors, and all that is computed from them alone within `with`."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self._known = WeakIdKeyDictionary(dict.fromkeys(tensors))

    def __contains__(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor) and tensor in self._known

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        inputs = tensors_in([*args, *(kwargs or {}).values()])
        of_weights = bool(inputs) and all(tensor in self._known for tensor in inputs)
        output = func(*args, **kwargs or {})
        for tensor in tensors_in(args[0] if func is Tensor.__setitem__ else output):
            if of_weights:
                self._known[tensor] = None
            else:
                self._known.pop(tensor, None)
        return output


def standard_calls() -> Intercept:
    """Gives batch norm the one form that the passes watch, and dropout one mask in any memory layout."""

    def batch_norm(
        original: Any,
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
        cudnn_enabled: bool,
    ) -> Tensor:
        return functional.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)

    def dropout(original: Any, input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        if not (training and p) or input.is_contiguous():
            return original(input, p, training, inplace)
        output = original(input.contiguous(), p, training)  # torch draws the mask in the order of memory.
        return input.copy_(output) if inplace else output

    handlers: dict[Any, Handler] = dict.fromkeys(DROPOUTS, dropout)
    return Intercept(handlers | {torch.batch_norm: batch_norm})


class InFloat64(TorchFunctionMode):
    """Keeps a pass in float64, though the network casts its features or makes constants of another type."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.float, Tensor.half, Tensor.bfloat16):
            func = Tensor.double
        options = {name: _in_float64(value) for name, value in (kwargs or {}).items()}
        return _in_float64(func(*map(_in_float64, args), **options))


def _in_float64(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.double() if value.is_floating_point() else value
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value


def without_batch_norm(weights: Container[Tensor], copy: bool) -> Intercept:
    """A call on `weights` is no layer: it standardises a kernel, and stays.

    `copy` is for a network that may write to a batch norm's output, and so must not get its input back.
    """

    def handler(original: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if input in weights:
            return original(input, *args, **kwargs)
        return input.clone() if copy else input

    return watch([functional.batch_norm], handler)


def for_one_image(met: Callable[[], object] = lambda: None) -> Intercept:
    """A batch norm that sees one value a channel has no spread to divide by. It acts as it does when new.

    `met` is called for each.
    """

    def handler(original: Any, input: Tensor, mean: Any, variance: Any, *args: Any, **kwargs: Any) -> Tensor:
        if input.numel() > input.shape[1]:
            return original(input, mean, variance, *args, **kwargs)
        met()
        options = dict(zip(("weight", "bias", "training", "momentum", "eps"), args, strict=False)) | kwargs
        if mean is None or options.get("training"):
            mean, variance = input.new_zeros(input.numel()), input.new_ones(input.numel())
        return original(input, mean, variance, **options | {"training": False})

    return watch([functional.batch_norm], handler)


def twice_differentiable() -> Intercept:
    """torch has no second derivative of hardsigmoid. Values and first derivatives stay as they are."""

    def handler(original: Any, input: Tensor, inplace: bool = False) -> Tensor:
        output = _Hardsigmoid.apply(input)
        return input.copy_(output) if inplace else output

    return watch([functional.hardsigmoid], handler)


class _Hardsigmoid(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.sloped = x.abs() < 3
        return torch.ops.aten.hardsigmoid(x)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        return dy * ctx.sloped * (1 / 6)


def tensors_in(values: Any) -> list[Tensor]:
    """It runs on every operation, where torch's own tree_leaves takes several times as long."""
    if isinstance(values, list | tuple):
        return [tensor for value in values for tensor in tensors_in(value)]
    return [values] if isinstance(values, Tensor) else []
