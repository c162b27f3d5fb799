"""Finds a forward pass's rectifiers, however they are spelt.

A function mode takes the usual calls cheaply. A dispatch mode beneath it sees the rest, in TorchScript too.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from harness.proxies.engine.interception import EagerDispatchMode, operation_name, watch

RELU_CALLS = (functional.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_)
SMOOTH_CALLS = (functional.gelu, functional.silu)
RELUS = {"relu", "leaky_relu", "rrelu_with_noise", "_prelu_kernel"}
SMOOTH = {"gelu", "silu"}
CUTS = {"clamp", "clamp_min", "hardtanh", "threshold"}
"""Rectifiers if their first bound is zero. ReLU6 is a hardtanh."""
SUSPECTS = CUTS | {"maximum", "fmax", "where", "mul", "masked_fill", "index_put"}
"""Rectifiers if they return max(x, 0), as is any operation that is not torch's own."""


@contextmanager
def watch_rectifiers(
    record: Callable[[Tensor, bool], None], ordinary: bool, weights: Container[Tensor]
) -> Iterator[None]:
    """Calls record(units, smooth) for each one, unless it acts on `weights`. A unit is on if it is positive.

    `ordinary` promises that the usual calls are all there is.
    """

    def usual_call(activation: Any, *args: Any, **kwargs: Any) -> Tensor:
        beneath.paused = True
        output = activation(*args, **kwargs)
        if output not in weights:
            record(output.detach(), activation in SMOOTH_CALLS)
        beneath.paused = False
        return output

    beneath = _Beneath(record, weights)
    with watch(RELU_CALLS + SMOOTH_CALLS, usual_call), nullcontext() if ordinary else beneath:
        yield


class _Beneath(EagerDispatchMode):
    def __init__(self, record: Callable[[Tensor, bool], None], weights: Container[Tensor]) -> None:
        super().__init__()
        self._record, self._weights, self.paused = record, weights, False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operation_name(func)
        if (
            self.paused
            or (args and args[0] in self._weights)
            or (func.namespace == "aten" and name not in RELUS | SMOOTH | SUSPECTS)
        ):
            return func(*args, **kwargs or {})
        inputs = [x.clone() if func._schema.is_mutable else x for x in args if _is_features(x)]
        output = func(*args, **kwargs or {})
        if name in RELUS | SMOOTH:
            self._record(((inputs or args)[0] > 0).float(), name in SMOOTH)
        elif _is_features(output) and (cuts_at_zero(name, args) or any(rectifies(x, output) for x in inputs)):
            self._record((output > 0).float(), False)
        return output


def _is_features(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dim() > 1 and value.numel() > 0


def cuts_at_zero(name: str, arguments: Sequence[Any]) -> bool:
    return name in CUTS and len(arguments) > 1 and isinstance(arguments[1], int | float) and arguments[1] == 0


def rectifies(x: Tensor, y: Tensor) -> bool:
    """Whether y is max(x, 0), and x has both signs."""
    signed = x.shape == y.shape and bool(y.min() == 0 and x.min() < 0 < x.max())
    return signed and torch.equal(y, x.clamp(min=0).to(y))
