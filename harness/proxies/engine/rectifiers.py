"""Finds a forward pass's rectifiers, however they are spelt.

A function mode takes the usual calls cheaply. A dispatch mode beneath it sees the rest, in TorchScript too.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from harness.proxies.engine.activations import Patterns
from harness.proxies.engine.interception import watch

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
    all_patterns: Sequence[Patterns], ordinary: bool, weights: Container[Tensor]
) -> Iterator[None]:
    """Adds each one's units to the patterns, unless it acts on `weights`.

    `ordinary` promises that the usual calls are all there is.
    """

    def record(units: Tensor, smooth: bool) -> None:
        for patterns in all_patterns:
            if patterns.smooth or not smooth:
                patterns.add(units)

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


class _Beneath(TorchDispatchMode):
    def __init__(self, record: Callable[[Tensor, bool], None], weights: Container[Tensor]) -> None:
        super().__init__()
        self._record, self._weights, self.paused = record, weights, False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__.partition(".")[0].removesuffix("_")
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
        elif _is_features(output):
            cuts = name in CUTS and len(args) > 1 and isinstance(args[1], int | float) and args[1] == 0
            if cuts or any(_rectifies(x, output) for x in inputs):
                self._record((output > 0).float(), False)
        return output


def _is_features(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dim() > 1 and value.numel() > 0


def _rectifies(x: Tensor, y: Tensor) -> bool:
    signed = x.shape == y.shape and bool(y.min() == 0 and x.min() < 0 < x.max())
    return signed and torch.equal(y, x.clamp(min=0).to(y))
