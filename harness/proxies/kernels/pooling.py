"""Average pooling as a depthwise convolution, which is several times faster than torch's own on the CPU."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function


class WindowMean(Function):
    """Of float32 (B, C, H, W): odd size, stride 1, the same size out, padding not counted."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: int) -> Tensor:
        ctx.size = size
        return _window_sum(x, size).div_(_window_counts(tuple(x.shape[1:]), size))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return _Adjoint.apply(dy, ctx.size), None


class _Adjoint(Function):
    @staticmethod
    def forward(ctx: Any, dy: Tensor, size: int) -> Tensor:
        ctx.size = size
        return _window_sum(dy / _window_counts(tuple(dy.shape[1:]), size), size)

    @staticmethod
    def backward(ctx: Any, u: Tensor) -> Any:
        return WindowMean.apply(u, ctx.size), None


def _window_sum(x: Tensor, size: int) -> Tensor:
    channels = x.shape[1]
    return torch.conv2d(x, x.new_ones(channels, 1, size, size), padding=size // 2, groups=channels)


@lru_cache(maxsize=32)
def _window_counts(shape: tuple[int, ...], size: int) -> Tensor:
    ones = torch.ones(1, *shape, dtype=torch.float32, device="cpu")
    return _window_sum(ones, size).contiguous(memory_format=torch.channels_last)
