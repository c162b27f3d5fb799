"""A convolution's settings define its forward and its backward pass."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from harness.kernels import winograd


@dataclass(frozen=True)
class ConvolutionSettings:
    """These are the settings of a two-dimensional convolution, without its tensors."""

    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    def convolve(self, input: Tensor, weight: Tensor) -> Tensor:
        return torch.conv2d(input, weight, None, self.stride, self.padding, self.dilation, self.groups)

    def backward(
        self, grad_output: Tensor, input: Tensor, weight: Tensor, for_input: bool, for_weight: bool
    ) -> Any:
        """Return the gradients of the convolution's input and weight, with None for one not wanted.

        A 3 × 3 convolution that keeps the image size takes Winograd's algorithm, where that is faster.
        """
        if self == SAME_SIZE_3X3 and weight.shape[2:] == (3, 3) and winograd.is_faster(input, weight):
            return winograd.backward(grad_output, input, weight, for_input, for_weight)
        transposed, output_padding = False, (0, 0)
        settings = (self.stride, self.padding, self.dilation, transposed, output_padding, self.groups)
        grad_input, grad_weight, _ = torch.ops.aten.convolution_backward(
            grad_output, input, weight, None, *settings, (for_input, for_weight, False)
        )
        return (grad_input if for_input else None), (grad_weight if for_weight else None)


SAME_SIZE_3X3 = ConvolutionSettings(stride=(1, 1), padding=(1, 1), dilation=(1, 1), groups=1)
"""With these settings, a 3 × 3 kernel keeps the size of its input."""
