"""Training-mode batch norm with accurate statistics and a cheap second derivative.

torch's channels-last kernel adds in float32, one term after another, which costs two digits.
Images are handled as long rows, and per-channel figures in NumPy, whose small operations cost far less.
Below, x̂ is the normalised input, γ the scale, σ the standard deviation, and E the mean over a channel.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function


class Statistics(NamedTuple):
    """Each is (C,)."""

    mean: np.ndarray
    inverse_std: np.ndarray
    gain: np.ndarray
    """γ/σ"""


class BatchNorm(Function):
    """Of float32 or float64 (B, C, H, W), on the batch's own statistics. Scale and shift get no gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor | None, shift: Tensor | None, eps: float) -> Tensor:
        # Each figure is rounded to the input's precision just where torch's contiguous kernel rounds it.
        rows, channels = _rows(x.detach()), x.shape[1]
        count, rounded = x.numel() // channels, rows.numpy().dtype.type
        mean = rounded(_channel_sums(rows, channels) / count)
        y = torch.empty_like(x, memory_format=torch.channels_last)
        # (x − mean)² in one sweep: an unreduced squared error.
        squares = torch.ops.aten.mse_loss.out(rows, _tile(x, mean)[0].expand_as(rows), 0, out=_rows(y))
        variance = rounded(_channel_sums(squares, channels)) / rounded(count)
        inverse_std = rounded(1 / np.sqrt(variance.astype(float) + eps))
        gain = inverse_std if scale is None else inverse_std * scale.numpy()
        offset = (0 if shift is None else shift.numpy()) - mean.astype(float) * gain
        ctx.save_for_backward(x)
        ctx.statistics = Statistics(mean, inverse_std, gain)
        return _combine(offset, [x], [gain], out=y)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        (x,), twice = ctx.saved_tensors, torch.is_grad_enabled()
        dx = _Gradient.apply(dy, x, ctx.statistics) if twice else _project(dy, x, ctx.statistics)[0]
        return dx, None, None, None


class _Gradient(Function):
    @staticmethod
    def forward(ctx: Any, dy: Tensor, x: Tensor, statistics: Statistics) -> Tensor:
        dx, ctx.moments = _project(dy, x, statistics)
        ctx.save_for_backward(dy, x)
        ctx.statistics = statistics
        return dx

    @staticmethod
    def backward(ctx: Any, u: Tensor) -> Any:
        """The map from dy to dx is symmetric, so dy's share is the same map applied to u. That of x is

        −(γ/σ²)·[x̂·(E[u·dy] − E[u]E[dy] − 3 E[u·x̂]E[dy·x̂]) + E[dy·x̂](u − E[u]) + E[u·x̂](dy − E[dy])].
        """
        (dy, x), (dy_x, dy_mean), (mean, inverse_std, gain) = ctx.saved_tensors, ctx.moments, ctx.statistics
        of_dy, (u_x, u_mean) = _project(u, x, ctx.statistics)
        covariance, _ = _moments(u, dy, dy_mean, np.ones_like(mean))
        on_x = (covariance - 3 * u_x * dy_x) * inverse_std
        constant = -(on_x * mean + dy_x * u_mean + u_x * dy_mean)
        factor = -gain * inverse_std
        return of_dy, _combine(factor * constant, [x, u, dy], [factor * f for f in (on_x, dy_x, u_x)]), None


def _project(dy: Tensor, x: Tensor, statistics: Statistics) -> tuple[Tensor, np.ndarray]:
    """dx = (γ/σ)·(dy − E[dy] − x̂·E[dy·x̂]), and the moments E[dy·x̂] and E[dy]."""
    mean, inverse_std, gain = statistics
    dy_x, dy_mean = moments = _moments(dy, x, mean, inverse_std)
    on_x = -gain * inverse_std * dy_x
    return _combine(-on_x * mean - gain * dy_mean, [x, dy], [on_x, gain]), moments


def _moments(a: Tensor, b: Tensor, centre: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """E[a·(b − centre)·factor] and E[a] in one sweep, by torch's kernel for γ's and the shift's gradients.

    It takes each column of the rows as a channel, which makes its sums shorter and so more accurate.
    """
    centres, factors = _tile(b, centre, factor)
    _, *sums = torch.ops.aten.native_batch_norm_backward.default(
        _rows(a), _rows(b), factors, None, None, centres, factors, True, 0.0, (False, True, True)
    )
    by_column = np.array([total.numpy() for total in sums], float).reshape(2, -1, len(centre))
    return by_column.sum(1) / (b.numel() // len(centre))


def _combine(
    constant: np.ndarray, tensors: list[Tensor], factors: list[np.ndarray], out: Tensor | None = None
) -> Tensor:
    """constant + Σ tensor·factor, with one constant and factor a channel."""
    out = torch.empty_like(tensors[0], memory_format=torch.channels_last) if out is None else out
    rows = _rows(out)
    total, *tiled = _tile(out, constant, *factors)
    for tensor, factor in zip(tensors, tiled, strict=True):
        total = torch.addcmul(total, _rows(tensor), factor, out=rows)
    return out


def _rows(x: Tensor) -> Tensor:
    """(B·H, W·C): a view, if `x` is channels-last."""
    batch, channels, height, width = x.shape
    x = x.contiguous(memory_format=torch.channels_last)
    return x.as_strided((batch * height, width * channels), (width * channels, 1))


def _tile(like: Tensor, *per_channel: np.ndarray) -> tuple[Tensor, ...]:
    """Each (C,) repeated along one row of `like`."""
    values = np.array(per_channel, np.float32 if like.dtype is torch.float32 else np.float64)
    return torch.from_numpy(values[:, None].repeat(like.shape[3], axis=1).reshape(len(values), -1)).unbind()


def _channel_sums(rows: Tensor, channels: int) -> np.ndarray:
    """In float64, which NumPy does without the full-size copy that torch makes."""
    return rows.numpy().sum(0, dtype=float).reshape(-1, channels).sum(0)
