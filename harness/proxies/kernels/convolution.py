"""Convolution with a cheap second derivative."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from harness.proxies.kernels import winograd

COLLIDING_PLANE = 1024
"""Planes of this many pixels collide in the cache, so that two transposes are quicker than one."""


class WeightGradient(Enum):
    FULL = auto()
    SKIP = auto()
    RADIAL = auto()
    """Only the component along the weight itself, which costs a dot product in place of a convolution.

    grasp needs no more: it takes Σ W ⊙ Hg, and a convolution's output y is linear in W, so that
    ⟨W, ∂z/∂W⟩ = ⟨y, ∂z/∂y⟩ for any z.
    """


@dataclass
class Demand:
    """What the backward pass under way wants. Autograd does not tell a custom function."""

    weight_gradient: WeightGradient = WeightGradient.FULL
    unwanted: Tensor | None = None
    """An input whose gradient will not be read."""


@dataclass(frozen=True)
class Geometry:
    """A two-dimensional convolution without its tensors."""

    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        return torch.conv2d(x, weight, None, self.stride, self.padding, self.dilation, self.groups)

    def adjoints(self, dy: Tensor, x: Tensor, weight: Tensor, of_x: bool, of_weight: bool) -> Any:
        """(dx, dW), with None for one that is not asked for."""
        if self == SAME_SIZE and weight.shape[2:] == (3, 3) and winograd.pays_off(x, weight):
            return winograd.adjoints(dy, x, weight, of_x, of_weight)
        settings = (self.stride, self.padding, self.dilation, False, (0, 0), self.groups)
        dx, dw, _ = torch.ops.aten.convolution_backward(
            dy, x, weight, None, *settings, (of_x, of_weight, False)
        )
        return dx if of_x else None, dw if of_weight else None


SAME_SIZE = Geometry(stride=(1, 1), padding=(1, 1), dilation=(1, 1), groups=1)


class Convolution(Function):
    """y = x ∗ W, without bias."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, geometry: Geometry, demand: Demand) -> Tensor:
        if weight.shape[2:] == (1, 1):
            y = geometry.convolve(x, weight)
        else:  # The channels-last kernel would add the same terms in another order.
            y = _to_channels_last(geometry.convolve(_to_contiguous(x), weight.contiguous()))
        ctx.save_for_backward(x, weight, y)
        ctx.geometry, ctx.demand = geometry, demand
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight, y = ctx.saved_tensors
        wanted = ctx.demand.weight_gradient
        outputs = (x.requires_grad and x is not ctx.demand.unwanted, wanted is WeightGradient.FULL)
        dx, dw = _Gradient.apply(dy, x, weight, ctx.geometry, outputs)
        if wanted is WeightGradient.RADIAL:
            dw = _radial(weight, y, dy)
        return dx, dw, None, None


class _Gradient(Function):
    """(dy, x, W) to (dx, dW). Only grasp differentiates it, so W's share is always radial."""

    @staticmethod
    def forward(ctx: Any, dy: Tensor, x: Tensor, weight: Tensor, geometry: Geometry, outputs: Any) -> Any:
        ctx.save_for_backward(dy, x, weight)
        ctx.geometry, (ctx.of_x, _) = geometry, outputs
        ctx.set_materialize_grads(False)
        return geometry.adjoints(dy, x, weight, *outputs)

    @staticmethod
    def backward(ctx: Any, ddx: Tensor | None, ddw: Tensor | None) -> Any:
        dy, x, weight = ctx.saved_tensors
        of_dy = of_x = of_weight = None
        if ddx is not None:
            of_dy = ctx.geometry.convolve(ddx, weight)
            of_weight = _radial(weight, of_dy, dy)
        if ddw is not None:
            term = ctx.geometry.convolve(x, ddw)
            of_dy = term if of_dy is None else of_dy.add_(term)
            of_x, _ = ctx.geometry.adjoints(dy, x, ddw, ctx.of_x, False)
        return of_dy, of_x, of_weight, None, None


def _radial(weight: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    """The multiple of `weight` whose dot product with it is ⟨y, dy⟩."""
    return weight * ((y * dy).sum() / weight.square().sum().clamp_min(torch.finfo(weight.dtype).tiny))


def _to_contiguous(x: Tensor) -> Tensor:
    if x.is_contiguous():
        return x
    return _rotate(x.permute(0, 2, 3, 1))


def _to_channels_last(x: Tensor) -> Tensor:
    batch, channels, height, width = x.shape
    if height * width < COLLIDING_PLANE:
        return _rotate(x.reshape(batch, 1, channels, -1)).view(batch, height, width, -1).permute(0, 3, 1, 2)
    return _rotate(_rotate(x)).permute(0, 3, 1, 2)


def _rotate(x: Tensor) -> Tensor:
    """(B, P, Q, R) to contiguous (B, R, P, Q). channel_shuffle does it faster than a copy."""
    batch, p, q, r = x.shape
    as_channels = x.reshape(1, batch, 1, p * q * r).permute(0, 3, 1, 2)
    return torch.channel_shuffle(as_channels, p * q).permute(0, 2, 3, 1).reshape(batch, r, p, q)
