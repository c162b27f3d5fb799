"""Average pooling as a convolution or a matrix product, several times faster than torch's own on the CPU."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function


class WindowMean(Function):
    """Of (B, C, H, W): odd size, stride 1, the same size out, padding not counted."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: int) -> Tensor:
        ctx.size = size
        return window_sum(x, size).div_(window_counts(x, size))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return _Adjoint.apply(dy, ctx.size), None


class _Adjoint(Function):
    @staticmethod
    def forward(ctx: Any, dy: Tensor, size: int) -> Tensor:
        ctx.size = size
        return window_sum(dy / window_counts(dy, size), size)

    @staticmethod
    def backward(ctx: Any, u: Tensor) -> Any:
        return WindowMean.apply(u, ctx.size), None


def window_sum(x: Tensor, size: int) -> Tensor:
    channels = x.shape[1]
    return torch.conv2d(x, x.new_ones(channels, 1, size, size), padding=size // 2, groups=channels)


def window_counts(x: Tensor, size: int) -> Tensor:
    """(1, C, H, W): how many of each window's pixels lie inside the image."""
    return _counts(x.shape[1:], size, x.dtype, x.device)


@lru_cache(maxsize=32)
def _counts(shape: torch.Size, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    ones = torch.ones(1, *shape, dtype=dtype, device=device)
    return window_sum(ones, size).contiguous(memory_format=torch.channels_last)


def window_mean_by_products(x: Tensor, size: int) -> Tensor:
    """The same for float64, which has no fast convolution: a mean down the columns, then along the rows."""
    return _line_means(x.shape[2], size) @ x @ _line_means(x.shape[3], size).T


@lru_cache(maxsize=32)
def _line_means(length: int, size: int) -> Tensor:
    band = torch.ones(length, length, dtype=torch.float64, device="cpu").tril(size // 2).triu(-(size // 2))
    return band / band.sum(1, keepdim=True)
