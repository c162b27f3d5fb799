"""A convolution's settings define its forward and its backward pass."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

MIN_SAFE_CHANNELS = 16
"""With fewer input channels than a vector holds, torch 2.13 corrupts memory in the channels-last weight
gradient of a strided 1 × 1 convolution."""


@dataclass(frozen=True)
class ConvolutionSettings:
    """These are the settings of a two-dimensional convolution, without its tensors."""

    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    def output_shape(self, input_shape: torch.Size, weight_shape: torch.Size) -> tuple[int, ...]:
        """Return the shape (B, C, H, W) of the convolution's output."""
        axes = zip(input_shape[2:], weight_shape[2:], self.stride, self.padding, self.dilation, strict=True)
        sides = [
            (side + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
            for side, kernel, stride, padding, dilation in axes
        ]
        return (input_shape[0], weight_shape[0], *sides)

    def convolve(self, input: Tensor, weight: Tensor) -> Tensor:
        return torch.conv2d(input, weight, None, self.stride, self.padding, self.dilation, self.groups)

    def backward(
        self, grad_output: Tensor, input: Tensor, weight: Tensor, for_input: bool, for_weight: bool
    ) -> Any:
        """Return the gradients of the convolution's input and weight, with None for one not wanted."""
        is_strided_1x1 = weight.shape[2:] == (1, 1) and self.stride != (1, 1)
        if for_weight and is_strided_1x1 and weight.shape[1] < MIN_SAFE_CHANNELS:
            # `contiguous` would leave a 1 × 1 weight the strides from which torch infers channels-last.
            grad_output, input, weight = (
                tensor.clone(memory_format=torch.contiguous_format) for tensor in (grad_output, input, weight)
            )
        transposed, output_padding = False, (0, 0)
        settings = (self.stride, self.padding, self.dilation, transposed, output_padding, self.groups)
        grad_input, grad_weight, _ = torch.ops.aten.convolution_backward(
            grad_output, input, weight, None, *settings, (for_input, for_weight, False)
        )
        return (grad_input if for_input else None), (grad_weight if for_weight else None)


SAME_SIZE_3X3 = ConvolutionSettings(stride=(1, 1), padding=(1, 1), dilation=(1, 1), groups=1)
"""With these settings, a 3 × 3 kernel keeps the size of its input."""
