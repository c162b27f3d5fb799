"""Training-mode batch norm with accurate statistics and a cheap second derivative.

torch's channels-last kernel adds in float32, one term after another, which costs two digits.
Below, x̂ is the normalised input, γ the scale, σ the standard deviation, and E the mean over a channel.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

OVER_CHANNEL = (0, 2, 3)


class BatchNorm(Function):
    """Of (B, C, H, W), on the batch's own statistics. Scale and shift get no gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor | None, shift: Tensor | None, eps: float) -> Tensor:
        count = x.numel() // x.shape[1]
        mean = (x.sum(OVER_CHANNEL, dtype=torch.float64) / count).to(x.dtype)
        y = (x - _spread(mean, x)).square_()
        variance = y.sum(OVER_CHANNEL, dtype=torch.float64).to(x.dtype) / count
        inverse_std = (variance.double() + eps).rsqrt().to(x.dtype)
        gain = inverse_std if scale is None else inverse_std * scale
        offset = -mean * gain if shift is None else torch.addcmul(shift, mean, gain, value=-1)
        ctx.save_for_backward(x, gain, mean, inverse_std)
        return torch.addcmul(_spread(offset, x), x, _spread(gain, x), out=y)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return _Gradient.apply(dy, *ctx.saved_tensors), None, None, None


class _Gradient(Function):
    @staticmethod
    def forward(ctx: Any, dy: Tensor, x: Tensor, gain: Tensor, mean: Tensor, inverse_std: Tensor) -> Tensor:
        dx, *moments = _project(dy, x, gain, mean, inverse_std)
        ctx.save_for_backward(dy, x, gain, mean, inverse_std, *moments)
        return dx

    @staticmethod
    def backward(ctx: Any, u: Tensor) -> Any:
        """The map from dy to dx is symmetric, so dy's share is the same map applied to u. That of x is

        −(γ/σ²)·[x̂·(E[u·dy] − E[u]E[dy] − 3 E[u·x̂]E[dy·x̂]) + E[dy·x̂](u − E[u]) + E[u·x̂](dy − E[dy])].
        """
        dy, x, gain, mean, inverse_std, dy_x, dy_mean = ctx.saved_tensors
        of_dy, u_x, u_mean = _project(u, x, gain, mean, inverse_std)
        covariance, _ = _moments(u, dy, dy_mean, torch.ones_like(mean))
        on_x = (covariance - 3 * u_x * dy_x) * inverse_std
        constant = -(on_x * mean + dy_x * u_mean + u_x * dy_mean)
        factor = -gain * inverse_std
        of_x = _combine(factor * constant, (x, factor * on_x), (u, factor * dy_x), (dy, factor * u_x))
        return of_dy, of_x, None, None, None


def _project(dy: Tensor, x: Tensor, gain: Tensor, mean: Tensor, inverse_std: Tensor) -> tuple[Tensor, ...]:
    """dx = (γ/σ)·(dy − E[dy] − x̂·E[dy·x̂]), then E[dy·x̂] and E[dy]."""
    dy_x, dy_mean = _moments(dy, x, mean, inverse_std)
    on_x = -gain * inverse_std * dy_x
    return _combine(-on_x * mean - gain * dy_mean, (x, on_x), (dy, gain)), dy_x, dy_mean


def _moments(a: Tensor, b: Tensor, centre: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
    """E[a·(b − centre)·factor] and E[a], in one sweep: torch's kernel for the gradients of γ and the shift.

    Each image column goes in as channels of its own, which makes the sums shorter and so more accurate.
    """
    batch, channels, height, width = b.shape
    rows = (tensor.permute(0, 2, 3, 1).reshape(batch * height, width * channels) for tensor in (a, b))
    statistics = (centre.repeat(width), factor.repeat(width))
    _, *sums = torch.ops.aten.native_batch_norm_backward(
        *rows, statistics[1], None, None, *statistics, True, 0.0, (False, True, True)
    )
    return (torch.stack(sums).view(2, width, channels).mean(1) / (batch * height)).unbind()


def _combine(constant: Tensor, *terms: tuple[Tensor, Tensor]) -> Tensor:
    """constant + Σ tensor·factor, with one constant and factor a channel."""
    (first, factor), *others = terms
    total = torch.addcmul(_spread(constant, first), first, _spread(factor, first))
    for tensor, factor in others:
        total.addcmul_(tensor, _spread(factor, first))
    return total


def _spread(values: Tensor, like: Tensor) -> Tensor:
    """(C,) repeated to a channels-last (1, C, 1, W): torch's inner loops then run over whole image rows."""
    return values.expand(1, 1, like.shape[3], -1).contiguous().permute(0, 3, 1, 2)
