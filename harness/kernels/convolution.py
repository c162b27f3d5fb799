"""Convolution with a cheap second derivative."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from harness.kernels.geometry import Geometry
from harness.kernels.ordered import convolve_in_order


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


class Convolution(Function):
    """y = x ∗ W, without bias."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, geometry: Geometry, demand: Demand) -> Tensor:
        y = convolve_in_order(geometry, x, weight)
        ctx.save_for_backward(x, weight, y)
        ctx.geometry, ctx.demand = geometry, demand
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight, y = ctx.saved_tensors
        wanted = ctx.demand.weight_gradient
        outputs = (x.requires_grad and x is not ctx.demand.unwanted, wanted is WeightGradient.FULL)
        if torch.is_grad_enabled():
            dx, dw = _Gradient.apply(dy, x, weight, ctx.geometry, outputs)
        else:
            dx, dw = ctx.geometry.adjoints(dy, x, weight, *outputs)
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
