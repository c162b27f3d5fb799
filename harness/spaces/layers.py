"""Layers that several spaces' networks share."""

import torch
from torch import Tensor, nn

from harness.kernels import pooling


def relu_conv_bn(width_in: int, width_out: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.ReLU(),
        nn.Conv2d(width_in, width_out, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(width_out),
    )


def initialise(network: nn.Module, rule: str) -> nn.Module:
    """Draws each convolution and linear layer anew, by that function of torch.nn.init, with no bias."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear):
            getattr(nn.init, f"{rule}_")(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


def stride_stem(network: nn.Module) -> nn.Module:
    """Halves the side of every feature map."""
    next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d)).stride = (2, 2)
    return network


class WindowMean(nn.AvgPool2d):
    """Padded to keep the size, with the padding left out of the mean."""

    def __init__(self, size: int, stride: int = 1) -> None:
        super().__init__(size, stride, size // 2, count_include_pad=False)

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and input.dtype == torch.bfloat16 and self.stride == 1:
            return pooling.WindowMean.apply(input, self.kernel_size)  # torch's own is slow in bfloat16.
        # With padding, CUDA's channels-last kernel misplaces the gradient (pytorch/pytorch#188344).
        return super().forward(input.contiguous() if input.is_cuda else input)


def pooled_head(width: int, classes: int) -> nn.Sequential:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


class Adapted(nn.Module):
    """Gives a network the three channels and the side that it was made for."""

    def __init__(self, network: nn.Module, side: int) -> None:
        super().__init__()
        self.network, self.side = network, side

    def forward(self, images: Tensor) -> Tensor:
        resized = nn.functional.interpolate(images, self.side, mode="bilinear")
        return self.network(resized.expand(-1, 3, -1, -1).contiguous())
