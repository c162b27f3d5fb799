"""This training-mode batch norm has accurate statistics and a cheap second derivative.

torch's channels-last kernel adds in float32, one term after another, which costs two digits.
Here images are handled as long rows, and per-channel figures in NumPy, whose small operations cost far less.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function


class Statistics(NamedTuple):
    """These are the figures that the forward pass computes for each channel. Each has the shape (C,)."""

    mean: np.ndarray
    inverse_std: np.ndarray
    gain: np.ndarray
    """The gain is the batch norm's scale divided by the standard deviation."""


class BatchNorm(Function):
    """BatchNorm normalises float32 or float64 (B, C, H, W) by the batch's statistics.

    Its scale and shift get no gradient, and no running statistics are updated.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor | None, shift: Tensor | None, eps: float) -> Tensor:
        """Return scale · (x − mean) / √(variance + eps) + shift, with the mean and variance of each channel.

        Each figure is rounded to the input's precision exactly where torch's contiguous kernel rounds it.
        """
        rows = _as_rows(x.detach())
        channels = x.shape[1]
        count = x.numel() // channels
        round_like_input = rows.numpy().dtype.type
        mean = round_like_input(_channel_sums(rows, channels) / count)

        # An unreduced squared error gives (x − mean)² in one sweep. The output's memory serves as scratch.
        output = torch.empty_like(x, memory_format=torch.channels_last)
        (mean_row,) = _repeat_along_row(x, mean)
        squares = torch.ops.aten.mse_loss.out(rows, mean_row.expand_as(rows), 0, out=_as_rows(output))
        variance = round_like_input(_channel_sums(squares, channels)) / round_like_input(count)
        inverse_std = round_like_input(1 / np.sqrt(variance.astype(float) + eps))

        gain = inverse_std if scale is None else inverse_std * scale.numpy()
        bias = 0 if shift is None else shift.numpy()
        offset = bias - mean.astype(float) * gain
        ctx.save_for_backward(x)
        ctx.statistics = Statistics(mean, inverse_std, gain)
        return _channelwise_combination(offset, [x], [gain], out=output)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        """Return the gradient of batch norm's input, in a differentiable form if autograd asks for that."""
        (x,) = ctx.saved_tensors
        if torch.is_grad_enabled():  # The caller passed create_graph=True.
            grad_x = _BatchNormBackward.apply(grad_output, x, ctx.statistics)
        else:
            grad_x, _ = _input_gradient(grad_output, x, ctx.statistics)
        return grad_x, None, None, None


class _BatchNormBackward(Function):
    """This is batch norm's backward pass as an autograd function, so that it can be differentiated again."""

    @staticmethod
    def forward(ctx: Any, grad_output: Tensor, x: Tensor, statistics: Statistics) -> Tensor:
        """Return the gradient of batch norm's input x, and save what the second derivative needs.

        The moments are each channel's means of grad_output times the normalised x, and of grad_output alone.
        """
        grad_x, ctx.moments = _input_gradient(grad_output, x, statistics)
        ctx.save_for_backward(grad_output, x)
        ctx.statistics = statistics
        return grad_x

    @staticmethod
    def backward(ctx: Any, u: Tensor) -> Any:
        """Return batch norm's second derivatives: the gradients of g and x, given the gradient u of grad_x.

        Here g is the gradient of the output, x̂ the normalised input, σ the standard deviation, and E the mean
        over a channel. The map from g to grad_x is symmetric, so g's gradient is that same map applied to u.
        The gradient of x is

        −(gain/σ)·[x̂·(E[u·g] − E[u]E[g] − 3 E[u·x̂]E[g·x̂]) + E[g·x̂](u − E[u]) + E[u·x̂](g − E[g])].
        """
        g, x = ctx.saved_tensors
        mean_g_xhat, mean_g = ctx.moments
        mean_x, inverse_std, gain = ctx.statistics
        grad_g, (mean_u_xhat, mean_u) = _input_gradient(u, x, ctx.statistics)
        covariance_u_g, _ = _channel_moments(u, g, mean_g, np.ones_like(mean_x))

        # The bracket is expanded into a constant, plus one coefficient each for x, u and g.
        x_coefficient = (covariance_u_g - 3 * mean_u_xhat * mean_g_xhat) * inverse_std
        constant = -(x_coefficient * mean_x + mean_g_xhat * mean_u + mean_u_xhat * mean_g)
        prefactor = -gain * inverse_std
        coefficients = [prefactor * x_coefficient, prefactor * mean_g_xhat, prefactor * mean_u_xhat]
        grad_x = _channelwise_combination(prefactor * constant, [x, u, g], coefficients)
        return grad_g, grad_x, None


def _input_gradient(grad_output: Tensor, x: Tensor, statistics: Statistics) -> tuple[Tensor, np.ndarray]:
    """Return the gradient of batch norm's input, gain·(g − E[g] − x̂·E[g·x̂]), and the pair E[g·x̂], E[g].

    Here g is `grad_output`, x̂ the normalised input, and E the mean over a channel. The gain is the batch
    norm's scale divided by the standard deviation.
    """
    mean_x, inverse_std, gain = statistics
    moments = _channel_moments(grad_output, x, mean_x, inverse_std)
    mean_g_xhat, mean_g = moments
    x_coefficient = -gain * inverse_std * mean_g_xhat
    constant = -x_coefficient * mean_x - gain * mean_g
    return _channelwise_combination(constant, [x, grad_output], [x_coefficient, gain]), moments


def _channel_moments(first: Tensor, second: Tensor, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return each channel's mean of first·(second − centre)·scale, and its mean of `first`, as (2, C).

    These are the sums that torch's kernel computes, in one sweep, as the gradients of a batch norm's scale
    and shift. Each column of the rows is passed as a channel, which makes the sums shorter and more accurate.
    """
    channels = len(centre)
    centre_row, scale_row = _repeat_along_row(second, centre, scale)
    wanted = (False, True, True)  # These stand for the gradients of the input, the scale and the shift.
    _, product_sums, first_sums = torch.ops.aten.native_batch_norm_backward.default(
        _as_rows(first), _as_rows(second), scale_row, None, None, centre_row, scale_row, True, 0.0, wanted
    )
    sums_by_column = np.array([product_sums.numpy(), first_sums.numpy()], float).reshape(2, -1, channels)
    return sums_by_column.sum(1) / (second.numel() // channels)


def _channelwise_combination(
    constant: np.ndarray, tensors: list[Tensor], coefficients: list[np.ndarray], out: Tensor | None = None
) -> Tensor:
    """Return constant + Σ tensor·coefficient, where the constant and each coefficient have the shape (C,)."""
    if out is None:
        out = torch.empty_like(tensors[0], memory_format=torch.channels_last)
    out_rows = _as_rows(out)
    total, *coefficient_rows = _repeat_along_row(out, constant, *coefficients)
    for tensor, coefficient_row in zip(tensors, coefficient_rows, strict=True):
        total = torch.addcmul(total, _as_rows(tensor), coefficient_row, out=out_rows)
    return out


def _as_rows(images: Tensor) -> Tensor:
    """Reshape (B, C, H, W) to (B·H, W·C). The result is a view if the images are channels-last."""
    batch, channels, height, width = images.shape
    images = images.contiguous(memory_format=torch.channels_last)
    return images.as_strided((batch * height, width * channels), (width * channels, 1))


def _repeat_along_row(images: Tensor, *per_channel: np.ndarray) -> tuple[Tensor, ...]:
    """Repeat each array (C,) once for each pixel in a row of the images, which gives tensors (W·C,)."""
    values = np.array(per_channel, np.float32 if images.dtype is torch.float32 else np.float64)
    repeated = values[:, None].repeat(images.shape[3], axis=1)
    return torch.from_numpy(repeated.reshape(len(values), -1)).unbind()


def _channel_sums(rows: Tensor, channels: int) -> np.ndarray:
    """Sum rows (B·H, W·C) by channel in float64. NumPy needs no full-size copy for that, unlike torch."""
    column_sums = rows.numpy().sum(0, dtype=float)
    return column_sums.reshape(-1, channels).sum(0)
