"""These are the operations of a supernet's cell, with their gradients written out.

Under autograd every term, and every gradient of one, would be a new tensor to move through memory. Here one
object serves all the edges that leave a vertex with one operation, and adds to their targets in place.

All features in this module have the shape (B, H, W, C).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from harness.kernels.convolution_settings import SAME_SIZE_3X3
from harness.kernels.pooling import window_counts, window_sum

EPSILON = 1e-5  # This is the default of nn.BatchNorm2d.


@dataclass(eq=False)
class Vertex:
    """A Vertex holds a cell's features at one point, their gradient, and the tensors that its edges share."""

    features: Tensor
    grad_features: Tensor | None = None
    """The edges that read `features` directly add their gradients here."""
    grad_relu: Tensor | None = None
    """The edges that read `relu` add their gradients here."""
    _centred_gradients: dict[tuple["Vertex", ...], Tensor] = field(default_factory=dict)

    @cached_property
    def relu(self) -> Tensor:
        return self.features.relu()

    @cached_property
    def gradient(self) -> Tensor:
        """Return the whole gradient of the features: the direct part, plus the part through the ReLU.

        Read it only once every edge that leaves the vertex has run its backward pass.
        """
        if self.grad_relu is None:
            return torch.zeros_like(self.features) if self.grad_features is None else self.grad_features
        # This is ReLU's backward pass, in place.
        torch.ops.aten.threshold_backward.grad_input(self.grad_relu, self.relu, 0, grad_input=self.grad_relu)
        return _accumulate(self.grad_features, self.grad_relu)

    @cached_property
    def gradient_channel_means(self) -> Tensor:
        return _channel_means(self.gradient)

    @cached_property
    def gradient_before_pooling(self) -> Tensor:
        """Return this vertex's gradient, sent backwards through a 3 × 3 average pooling.

        The pooling does not count its padding, so each window is divided by its own number of pixels.
        """
        return _window_sum(self.gradient / _window_counts(self.gradient))

    def centred_target_gradients(self, targets: tuple["Vertex", ...]) -> Tensor:
        """Return each target's gradient minus its channel means, side by side along the channels.

        The result is cached, since both kinds of convolution that leave this vertex read it.
        """
        if targets not in self._centred_gradients:
            batch, height, width, channels = self.features.shape
            stacked = self.features.new_empty(batch, height, width, len(targets) * channels)
            for target, part in zip(targets, stacked.chunk(len(targets), 3), strict=True):
                torch.sub(target.gradient, target.gradient_channel_means, out=part)
            self._centred_gradients[targets] = stacked
        return self._centred_gradients[targets]


class Operation(ABC):
    """An Operation serves some edges that leave one vertex. Making one runs its forward pass.

    Args:
        source: The vertex that the edges leave.
        targets: The vertex that each edge enters.
        probabilities: The operation's weight on each edge.
        kernel: The edges' kernels, stacked along the output channels, or None if the operation has none.

    Example:
        >>> source, target = Vertex(torch.ones(1, 1, 2, 1)), Vertex(torch.zeros(1, 1, 2, 1))
        >>> skip = Skip(source, (target,), torch.tensor([0.5]), None)
        >>> target.features.flatten().tolist()
        [0.5, 0.5]
        >>> target.gradient = torch.ones(1, 1, 2, 1)
        >>> skip.backward(for_kernel=False)
        >>> source.gradient.flatten().tolist(), skip.probability_gradients().tolist()
        ([0.5, 0.5], [2.0])
    """

    def __init__(
        self, source: Vertex, targets: tuple[Vertex, ...], probabilities: Tensor, kernel: Tensor | None
    ) -> None:
        """Run one operation on the edges from `source` to `targets`, which adds to the targets in place.

        Each edge's output is weighted by its probability. `kernel` stacks the edges' convolution kernels, and
        is None for an operation without weights.
        """
        self.source = source
        self.targets = targets
        self.probabilities = probabilities
        self.forward(kernel)

    @abstractmethod
    def forward(self, kernel: Tensor | None) -> None:
        """Add probability · operation(source) to each target's features, in place.

        Args:
            kernel: The edges' stacked kernels, or None if the operation has none.
        """

    @abstractmethod
    def backward(self, for_kernel: bool) -> Tensor | None:
        """Send the targets' gradients back through the edges, and add them to the source's.

        Args:
            for_kernel: True if the kernel's gradient is needed.

        Returns:
            The kernel's gradient, or None if there is no kernel or it is not needed.
        """

    @abstractmethod
    def probability_gradients(self) -> Tensor:
        """Compute the gradient of each edge's probability. Call `backward` first.

        Returns:
            For each edge, the dot product of its target's gradient with the operation's output.
        """


class Skip(Operation):
    """Skip is the identity. A subclass may apply another linear map that has no weights."""

    def forward(self, kernel: Tensor | None) -> None:
        """Add the source's features, times each edge's probability, to that edge's target."""
        for target, probability in zip(self.targets, self.probabilities, strict=True):
            target.features.addcmul_(self.source.features, probability)

    def input_gradient(self, target: Vertex) -> Tensor:
        """Return a target's gradient, sent backwards through the operation, which here changes nothing."""
        return target.gradient

    def backward(self, for_kernel: bool) -> None:
        """Add the gradient that comes back along each edge, times the edge's probability, to the source's.

        `for_kernel` is ignored, since the operation has no weights.
        """
        source = self.source
        for target, probability in zip(self.targets, self.probabilities, strict=True):
            gradient = self.input_gradient(target)
            if source.grad_features is None:
                source.grad_features = gradient * probability
            else:
                source.grad_features.addcmul_(gradient, probability)

    def probability_gradients(self) -> Tensor:
        """Return each edge's ⟨gradient, output⟩, which for a linear map equals ⟨input gradient, input⟩."""
        features = self.source.features.flatten()
        return torch.stack([self.input_gradient(target).flatten() @ features for target in self.targets])


class AveragePool(Skip):
    """AveragePool takes the mean over 3 × 3 windows, without counting the padding."""

    def forward(self, kernel: Tensor | None) -> None:
        """Pool the source once, and add the result, times each edge's probability, to its target."""
        sums = _window_sum(self.source.features)
        for target, probability in zip(self.targets, self.probabilities, strict=True):
            target.features.addcmul_(sums, probability / _window_counts(sums))

    def input_gradient(self, target: Vertex) -> Tensor:
        """Return a target's gradient, sent backwards through the pooling. All its edges share that tensor."""
        return target.gradient_before_pooling


class ReluConvBatchNorm(Operation):
    """This operation is a ReLU, a convolution, and a batch norm that has no scale or shift."""

    gradient_dot_output: Tensor
    """`backward` sets this to each channel's dot product of the target's gradient and the output."""

    def probability_by_channel(self) -> Tensor:
        """Repeat each edge's probability for each of that edge's output channels."""
        channels = self.source.features.shape[3]
        return self.probabilities[:, None].expand(-1, channels).flatten()

    def probability_gradients(self) -> Tensor:
        """Return each edge's ⟨gradient, output⟩, by adding up the dot products of its channels."""
        return self.gradient_dot_output.view(len(self.targets), -1).sum(1)


class Conv1x1(ReluConvBatchNorm):
    """With a 1 × 1 kernel, the batch norm folds into the kernel, and the output is never stored."""

    def forward(self, kernel: Tensor) -> None:  # type: ignore[override]
        """Add probability · batch_norm(conv(relu(source))) to each target, as one matrix product.

        For the kernel W and r = relu(source), the output's variances σ² are the diagonal of W cov(r) Wᵀ. So
        the normalised output is (W/σ)(r − mean r).
        """
        relu = self.source.relu
        weight = kernel.flatten(1)
        centred_rows = _as_rows(relu) - _repeat_along_row(_channel_means(relu), relu)
        self.centred_input = centred_rows.view(-1, relu.shape[3])
        self.covariance = self.centred_input.T @ self.centred_input / len(self.centred_input)
        # Rounding could leave a variance just below zero.
        variance = (weight @ self.covariance * weight).sum(1, keepdim=True).relu()
        inverse_std = (variance + EPSILON).rsqrt()
        self.gain = self.probability_by_channel()[:, None] * inverse_std
        self.normalised_weight = weight * inverse_std
        self.folded_weight = weight * self.gain
        for target, edge_weight in zip(
            self.targets, self.folded_weight.chunk(len(self.targets)), strict=True
        ):
            _as_pixels(target.features).addmm_(self.centred_input, edge_weight.T)

    def backward(self, for_kernel: bool) -> Tensor | None:
        """Backpropagate through the batch norm and the 1 × 1 convolution, and return the kernel's gradient.

        The convolution's output has the gradient gain·(g − ŷ·mean(g·ŷ)), where g is the targets' centred
        gradient and ŷ the normalised output. ŷ is linear in the centred input, so both terms are products of
        small matrices with that input, or with g. The gain is the edge's probability divided by the output's
        standard deviation. The input's gradient is added to `source.grad_relu`. The result is None unless
        `for_kernel`.
        """
        source = self.source
        gradient = _as_pixels(source.centred_target_gradients(self.targets))
        gradient_by_input = gradient.T @ self.centred_input
        self.gradient_dot_output = (gradient_by_input * self.normalised_weight).sum(1, keepdim=True)
        variance_term = self.gradient_dot_output * self.normalised_weight

        if source.grad_relu is None:
            source.grad_relu = torch.zeros_like(source.features)
        grad_relu = _as_pixels(source.grad_relu)
        grad_relu.addmm_(gradient, self.folded_weight)
        grad_relu.addmm_(self.centred_input, self.folded_weight.T @ variance_term, alpha=-1 / len(gradient))

        if not for_kernel:
            return None
        grad_weight = (gradient_by_input - variance_term @ self.covariance) * self.gain
        return grad_weight[..., None, None]


class Conv3x3(ReluConvBatchNorm):
    """With a 3 × 3 kernel, all the edges run as one wide convolution."""

    def forward(self, kernel: Tensor) -> None:  # type: ignore[override]
        """Add probability · batch_norm(conv(relu(source))) to each target."""
        self.kernel = kernel
        output = SAME_SIZE_3X3.convolve(self.source.relu.movedim(-1, 1), kernel).movedim(1, -1).contiguous()

        # Statistics are taken for each column of the images, and combined by the law of total variance.
        column_statistics = torch.batch_norm_update_stats(_as_rows(output), None, None, 0.0)
        column_means, column_variances = (values.view(output.shape[2:]) for values in column_statistics)
        mean = column_means.mean(0)
        variance = (column_variances + (column_means - mean).square()).mean(0)
        self.inverse_std = (variance + EPSILON).rsqrt()
        self.gain = self.probability_by_channel() * self.inverse_std
        _as_rows(output).sub_(_repeat_along_row(mean, output))
        self.centred_output = output

        edge_outputs = output.chunk(len(self.targets), 3)
        edge_gains = self.gain.chunk(len(self.targets))
        for target, edge_output, edge_gain in zip(self.targets, edge_outputs, edge_gains, strict=True):
            target.features.addcmul_(edge_output, edge_gain)

    def backward(self, for_kernel: bool) -> Tensor | None:
        """Backpropagate through the batch norm and the 3 × 3 convolution, and return the kernel's gradient.

        The convolution's output has the gradient gain·(g − ŷ·mean(g·ŷ)), where g is the targets' centred
        gradient and ŷ the normalised output. The gain is the edge's probability divided by the output's
        standard deviation. The input's gradient is added to `source.grad_relu`. The result is None unless
        `for_kernel`.
        """
        source = self.source
        output = self.centred_output
        gradient = _as_rows(source.centred_target_gradients(self.targets))

        # torch's kernel for the gradient of a batch norm's scale gives Σ g·ŷ for each column in one sweep.
        scale = _repeat_along_row(self.inverse_std, output)
        zero_mean = torch.zeros_like(scale)
        only_scale_gradient = (False, True, False)
        _, column_sums, _ = torch.ops.aten.native_batch_norm_backward.default(
            gradient,
            _as_rows(output),
            scale,
            None,
            None,
            zero_mean,
            scale,
            True,
            EPSILON,
            only_scale_gradient,
        )
        self.gradient_dot_output = column_sums.view(output.shape[2:]).sum(0)

        # The stored output is not needed again, so it is overwritten by its gradient.
        pixel_count = output.shape[:3].numel()
        output_coefficient = -self.gain * self.inverse_std * self.gradient_dot_output / pixel_count
        _as_rows(output).mul_(_repeat_along_row(output_coefficient, output))
        _as_rows(output).addcmul_(gradient, _repeat_along_row(self.gain, output))
        grad_output = output.movedim(-1, 1)

        grad_relu, grad_kernel = SAME_SIZE_3X3.backward(
            grad_output, source.relu.movedim(-1, 1), self.kernel, for_input=True, for_weight=for_kernel
        )
        source.grad_relu = _accumulate(source.grad_relu, grad_relu.movedim(1, -1).contiguous())
        return grad_kernel


# Conv3x3 is last, and so first on the way back: Conv1x1 then adds to its gradient in place.
OPERATIONS: dict[str, type[Operation]] = {
    "skip_connect": Skip,
    "avg_pool_3x3": AveragePool,
    "nor_conv_1x1": Conv1x1,
    "nor_conv_3x3": Conv3x3,
}


def _accumulate(total: Tensor | None, term: Tensor) -> Tensor:
    """Add a term to a running total in place, or start the total with it."""
    return term if total is None else total.add_(term)


def _as_pixels(features: Tensor) -> Tensor:
    """View (B, H, W, C) as (B·H·W, C)."""
    return features.view(-1, features.shape[3])


def _as_rows(features: Tensor) -> Tensor:
    """View (B, H, W, C) as (B·H, W·C). Over long rows, torch's sums are both faster and more accurate."""
    return features.view(-1, features.shape[2] * features.shape[3])


def _repeat_along_row(per_channel: Tensor, features: Tensor) -> Tensor:
    """Repeat values (C,) once for each pixel in a row of the features, which gives (W·C,)."""
    return per_channel.expand(features.shape[2:]).flatten()


def _channel_means(features: Tensor) -> Tensor:
    """Return the mean of each channel of (B, H, W, C): first over the batch and height, then the width."""
    return _as_rows(features).mean(0).view(features.shape[2:]).mean(0)


def _window_sum(features: Tensor) -> Tensor:
    """Sum the 3 × 3 window around each pixel of (B, H, W, C)."""
    # ROCm's depthwise convolution does not return channels-last, hence `contiguous`.
    return window_sum(features.movedim(-1, 1), 3).movedim(1, -1).contiguous()


def _window_counts(features: Tensor) -> Tensor:
    """Return how many pixels of each 3 × 3 window lie inside the image, as (1, H, W, C)."""
    return window_counts(features.movedim(-1, 1), 3).movedim(1, -1)
