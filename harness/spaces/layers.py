"""The networks of several spaces share these layers. A width is a number of channels."""

import torch
from torch import Tensor, nn

from harness.kernels import pooling


def relu_conv_bn(width_in: int, width_out: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.ReLU(),
        nn.Conv2d(width_in, width_out, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(width_out),
    )


def reinitialise(network: nn.Module, init: str) -> None:
    """Redraw all convolutions and linear layers with `torch.nn.init.<init>_`, and zero their biases."""
    draw_weights = getattr(nn.init, f"{init}_")
    for layer in network.modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear):
            draw_weights(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def set_stem_stride(network: nn.Module, stride: int) -> None:
    """Set the stride of the network's first convolution, which shrinks every later feature map too."""
    stem = next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    stem.stride = (stride, stride)


class WindowMean(nn.AvgPool2d):
    """This average pooling is padded to keep the size, and leaves the padding out of the mean."""

    def __init__(self, size: int, stride: int = 1) -> None:
        """Set up average pooling over `size` × `size` windows, with padding that the mean leaves out."""
        super().__init__(size, stride, size // 2, count_include_pad=False)

    def forward(self, input: Tensor) -> Tensor:
        """Pool as torch does, but avoid one of its kernels that is slow and one that is wrong."""
        if input.is_cpu and input.dtype == torch.bfloat16 and self.stride == 1:
            return pooling.WindowMean.apply(input, self.kernel_size)  # torch's own is slow in bfloat16.
        # With padding, CUDA's channels-last kernel misplaces the gradient (pytorch/pytorch#188344).
        return super().forward(input.contiguous() if input.is_cuda else input)


def pooled_head(width: int, classes: int) -> nn.Sequential:
    """Return global average pooling, followed by a linear classifier."""
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


class InputAdapter(nn.Module):
    """This wrapper gives a network the image size and the three channels that it was made for."""

    def __init__(self, network: nn.Module, side: int) -> None:
        """Wrap a network that needs three-channel images of `side` × `side` pixels."""
        super().__init__()
        self.network = network
        self.side = side

    def forward(self, images: Tensor) -> Tensor:
        """Resize the images, repeat a grey channel three times, and run the network."""
        resized = nn.functional.interpolate(images, self.side, mode="bilinear")
        return self.network(resized.expand(-1, 3, -1, -1).contiguous())
