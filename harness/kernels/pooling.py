"""Average pooling as a convolution or a matrix product is several times faster than torch's on the CPU."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function


class WindowMean(Function):
    """WindowMean is average pooling of (B, C, H, W) with stride 1, which keeps the size of the images."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, size: int) -> Tensor:
        """Average each size × size window, without counting the padding. `size` must be odd."""
        ctx.size = size
        return window_sum(images, size).div_(window_counts(images, size))

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        """Return the gradient of the pooling's input, by a function that is itself differentiable."""
        return _WindowMeanBackward.apply(grad_output, ctx.size), None


class _WindowMeanBackward(Function):
    """This is the pooling's backward pass as an autograd function, so that it can be differentiated again."""

    @staticmethod
    def forward(ctx: Any, grad_output: Tensor, size: int) -> Tensor:
        """Spread the gradient of each window's mean evenly over the window's pixels."""
        ctx.size = size
        return window_sum(grad_output / window_counts(grad_output, size), size)

    @staticmethod
    def backward(ctx: Any, grad_grad_input: Tensor) -> Any:
        """Pool again: pooling is linear, so the backward pass of its backward pass is the pooling itself."""
        return WindowMean.apply(grad_grad_input, ctx.size), None


def window_sum(images: Tensor, size: int) -> Tensor:
    """Sum the size × size window around each pixel, by a depthwise convolution with ones."""
    channels = images.shape[1]
    return torch.conv2d(images, images.new_ones(channels, 1, size, size), padding=size // 2, groups=channels)


def window_counts(images: Tensor, size: int) -> Tensor:
    """Return how many pixels of each size × size window lie inside the image, as (1, C, H, W)."""
    return _cached_window_counts(images.shape[1:], size, images.dtype, images.device)


@lru_cache(maxsize=32)
def _cached_window_counts(shape: torch.Size, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Count each window's pixels inside an image of this shape, by summing windows of ones."""
    ones = torch.ones(1, *shape, dtype=dtype, device=device)
    return window_sum(ones, size).contiguous(memory_format=torch.channels_last)


def window_mean_by_matmul(images: Tensor, size: int) -> Tensor:
    """Average each size × size window by two matrix products: down the columns, and then along the rows.

    This is for float64, which has no fast convolution.
    """
    height, width = images.shape[2:]
    return _moving_average_matrix(height, size) @ images @ _moving_average_matrix(width, size).T


@lru_cache(maxsize=32)
def _moving_average_matrix(length: int, size: int) -> Tensor:
    """Return the band matrix that replaces each entry of a vector by the mean of the `size` around it."""
    radius = size // 2
    band = torch.ones(length, length, dtype=torch.float64, device="cpu").tril(radius).triu(-radius)
    return band / band.sum(1, keepdim=True)
