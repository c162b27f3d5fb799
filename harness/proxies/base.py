"""The types that the proxies' formulas and the engine share. Importing them does not import torch."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from enum import Flag, StrEnum, auto
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

import numpy as np

from harness.core.status import Status

if TYPE_CHECKING:
    from torch import Tensor

Precision = Literal["float32", "bf16"]
"""The number format of the passes over the batch.

The other passes gain too little from bfloat16, or need every digit.
"""

Result = TypeVar("Result")
Reading: TypeAlias = Generator[Sequence["Tensor"], Sequence["Tensor"], Result]
"""A Reading is a computation that calls `read` to get tensors from the device, and then returns a result."""


def read(*tensors: "Tensor") -> Reading[list["Tensor"]]:
    """Return these tensors on the CPU, to a formula that calls this with `yield from`.

    Each read from a GPU makes the host wait. So the formula pauses here while the other proxies queue their
    work, and the engine then fetches the tensors of them all in one transfer. A formula should read once.

    Example:
        >>> def largest_weight(probe):
        ...     maxima = yield from read(*(weight.max() for weight in probe.network.weights))
        ...     return float(max(maxima))
    """
    fetched: Sequence[Tensor] = tensors
    if not all(tensor.is_cpu for tensor in tensors):
        fetched = yield tensors
    return [tensor.detach().cpu() for tensor in fetched]


@dataclass(frozen=True, eq=False)
class Score:
    """A Score is the result of one proxy on one network.

    Attributes:
        value: The score. Higher is better. It is NaN unless the status is "ok".
        nodes: One value for each convolution and linear layer, which sum to `value`. It is None if the proxy
            has no values per layer.
        status: How the computation ended. `status.is_transient` says whether another try might succeed.
        reason: The explanation of any status other than "ok".

    Examples:
        >>> score = Score(3.0, nodes=np.array([1.0, 2.0]))
        >>> score.value, str(score.status)
        (3.0, 'ok')
    """

    value: float
    nodes: np.ndarray | None = None
    status: Status = Status.OK
    reason: str = ""


class Degenerate(Exception):
    """A proxy raises this if its value is undefined on this network and batch."""


class NotApplicable(Exception):
    """A proxy raises this if it has no meaning on this kind of network."""


class Need(Flag):
    """A Need is something that a proxy reads from the pass over the batch, which records nothing else."""

    NOTHING = 0
    GRADIENTS = auto()
    """The proxy reads the loss's gradient with respect to each weight."""
    OUTPUT_GRADIENTS = auto()
    """The proxy reads the loss's gradient with respect to each layer's output."""
    CURVATURE = auto()
    """The proxy reads the product of the loss's Hessian with its gradient."""
    JACOBIAN = auto()
    """The proxy reads the gradient of the summed logits with respect to the images."""
    RELU_PATTERNS = auto()
    """The proxy reads which ReLU units are on for each image."""
    UNIT_PATTERNS = auto()
    """The proxy reads which ReLU, GELU and SiLU units are on for each image."""
    EXACT_ZEROS = auto()
    """The proxy tells a weight's gradient of zero from one that is merely tiny."""


class Nodes(StrEnum):
    """Nodes says which kind of value a proxy gives each convolution and linear layer."""

    NONE = "none"
    WEIGHT_SUM = "a sum over the layer's weights"
    LAYER_VALUE = "one figure for the layer"
    IF_GIVEN = "as the function returns it, if it returns one for each layer"
