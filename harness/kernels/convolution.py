"""This convolution skips the gradients that nobody reads, and has a cheap second derivative."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from harness.kernels.convolution_settings import ConvolutionSettings
from harness.kernels.exact_convolution import convolve_exactly


class WeightGradient(Enum):
    """This says how much of a weight's gradient a backward pass computes."""

    FULL = auto()
    SKIP = auto()
    ALONG_WEIGHT = auto()
    """Only the component along the weight is computed, which costs a dot product in place of a convolution.

    grasp needs no more: it takes Σ W ⊙ Hg, and a convolution's output y is linear in W, so that
    ⟨W, ∂z/∂W⟩ = ⟨y, ∂z/∂y⟩ for any z.
    """


@dataclass
class GradientRequest:
    """This says which gradients the next backward pass needs, which autograd hides from a custom function."""

    weight_gradient: WeightGradient = WeightGradient.FULL
    skipped_input: Tensor | None = None
    """The gradient of this input will not be read."""


class Convolution(Function):
    """This is a two-dimensional convolution without a bias."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, weight: Tensor, settings: ConvolutionSettings, request: GradientRequest
    ) -> Tensor:
        """Convolve with the rounding of torch's contiguous kernel. `request` is read only by `backward`.

        The request says which gradients are wanted. The caller may change it before each backward pass.
        """
        output = convolve_exactly(settings, input, weight)
        ctx.save_for_backward(input, weight, output)
        ctx.settings = settings
        ctx.request = request
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        """Return the gradients of the convolution's input and weight, as far as the request asks for them.

        ALONG_WEIGHT asks only for the weight gradient's projection onto the weight, which is cheaper, and is
        all that the proxy grasp needs.
        """
        input, weight, output = ctx.saved_tensors
        request = ctx.request
        for_input = input.requires_grad and input is not request.skipped_input
        for_weight = request.weight_gradient is WeightGradient.FULL
        if torch.is_grad_enabled():  # The caller passed create_graph=True.
            grad_input, grad_weight = _ConvolutionBackward.apply(
                grad_output, input, weight, ctx.settings, for_input, for_weight
            )
        else:
            grad_input, grad_weight = ctx.settings.backward(grad_output, input, weight, for_input, for_weight)
        if request.weight_gradient is WeightGradient.ALONG_WEIGHT:
            grad_weight = _gradient_along_weight(weight, output, grad_output)
        return grad_input, grad_weight, None, None


class _ConvolutionBackward(Function):
    """This is the convolution's backward pass as an autograd function, so that grasp can differentiate it."""

    @staticmethod
    def forward(
        ctx: Any,
        grad_output: Tensor,
        input: Tensor,
        weight: Tensor,
        settings: ConvolutionSettings,
        for_input: bool,
        for_weight: bool,
    ) -> Any:
        """Return the gradients of the convolution's input and weight, with None for one not wanted."""
        ctx.save_for_backward(grad_output, input, weight)
        ctx.settings = settings
        ctx.for_input = for_input
        ctx.set_materialize_grads(False)
        return settings.backward(grad_output, input, weight, for_input, for_weight)

    @staticmethod
    def backward(ctx: Any, grad_grad_input: Tensor | None, grad_grad_weight: Tensor | None) -> Any:
        """Return the convolution's second derivatives, with respect to grad_output, the input and the weight.

        grad_input is bilinear in grad_output and the weight, and grad_weight in grad_output and the input. So
        each term is another convolution. The weight gets only its component along itself, as grasp needs.
        """
        grad_output, input, weight = ctx.saved_tensors
        grad_grad_output = grad_input = grad_weight = None
        if grad_grad_input is not None:
            grad_grad_output = ctx.settings.convolve(grad_grad_input, weight)
            grad_weight = _gradient_along_weight(weight, grad_grad_output, grad_output)
        if grad_grad_weight is not None:
            term = ctx.settings.convolve(input, grad_grad_weight)
            grad_grad_output = term if grad_grad_output is None else grad_grad_output.add_(term)
            grad_input, _ = ctx.settings.backward(grad_output, input, grad_grad_weight, ctx.for_input, False)
        return grad_grad_output, grad_input, grad_weight, None, None, None


def _gradient_along_weight(weight: Tensor, output: Tensor, grad_output: Tensor) -> Tensor:
    """Return the projection of a convolution's weight gradient onto the weight itself.

    The output is linear in the weight, so ⟨weight, gradient⟩ = ⟨output, grad_output⟩.
    """
    dot_product = (output * grad_output).sum()
    squared_norm = weight.square().sum().clamp_min(torch.finfo(weight.dtype).tiny)
    return weight * (dot_product / squared_norm)
