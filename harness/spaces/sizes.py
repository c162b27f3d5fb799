"""A network's size is its number of parameters and of multiply-accumulates. A user may limit both."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from harness.core.options import StrictModel


class Sizes(NamedTuple):
    """These two sizes equal the values of the proxies `params` and `flops`."""

    params: float
    flops: float
    """This counts the multiply-accumulates for one image."""


class ConvolutionShape(NamedTuple):
    """These figures of a convolution are all that its size depends on."""

    fan_in: int
    """Each output channel has this many weights."""
    width: int
    """The output has this many channels."""
    side: int
    """The output is a square of this many pixels a side."""


def convnet_sizes(convolutions: Sequence[ConvolutionShape], head_width: int, classes: int) -> Sizes:
    """Return the sizes of a network of bias-free convolutions, each with a batch norm, and a linear head."""
    params = (head_width + 1) * classes
    flops = head_width * classes
    for fan_in, width, side in convolutions:
        params += (fan_in + 2) * width  # The batch norm adds a scale and a shift to each channel.
        flops += fan_in * width * side**2
    return Sizes(params, flops)


class Limits(StrictModel):
    """These are the largest sizes that a user accepts. None means that there is no limit."""

    max_params: float | None = Field(default=None, gt=0)
    max_flops: float | None = Field(default=None, gt=0)

    def allow(self, sizes: Sizes) -> bool:
        """Tell whether a network of these sizes is within both limits."""
        params_fit = self.max_params is None or sizes.params <= self.max_params
        flops_fit = self.max_flops is None or sizes.flops <= self.max_flops
        return params_fit and flops_fit
