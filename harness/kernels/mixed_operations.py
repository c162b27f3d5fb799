"""The operations of a supernet's cell, with their gradients written out.

Under autograd every term, and every gradient of one, would be a new tensor to move through memory. Here one
object serves all the edges that leave a vertex, and adds its shares to their targets in place.

Images are (B, H, W, C). Below, r = ReLU(x), p is an operation's probability, d is the gradient at an edge's
target, ŷ is a convolution's output after batch norm, and E is the mean over a channel.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from harness.kernels.geometry import SAME_SIZE
from harness.kernels.pooling import window_counts, window_sum

EPSILON = 1e-5  # That of nn.BatchNorm2d.


@dataclass(eq=False)
class Vertex:
    """An image, the gradients that come back to it, and what its edges share."""

    x: Tensor
    of_x: Tensor | None = None
    of_r: Tensor | None = None
    _ahead: dict[tuple["Vertex", ...], Tensor] = field(default_factory=dict)

    @cached_property
    def r(self) -> Tensor:
        return self.x.relu()

    @cached_property
    def d(self) -> Tensor:
        """To be read only once every edge that leaves the vertex has sent its gradient."""
        if self.of_r is None:
            return torch.zeros_like(self.x) if self.of_x is None else self.of_x
        torch.ops.aten.threshold_backward.grad_input(self.of_r, self.r, 0, grad_input=self.of_r)
        return _add(self.of_x, self.of_r)

    @cached_property
    def d_mean(self) -> Tensor:
        return _channel_means(self.d)

    @cached_property
    def d_unpooled(self) -> Tensor:
        return _window_sum(self.d / _window_counts(self.d))

    def gradients_ahead(self, targets: tuple["Vertex", ...]) -> Tensor:
        """d − E[d] of each target, side by side along the channels."""
        if targets not in self._ahead:
            wide = self._ahead[targets] = self.x.new_empty(*self.x.shape[:3], len(targets) * self.x.shape[3])
            for target, part in zip(targets, wide.chunk(len(targets), 3), strict=True):
                torch.sub(target.d, target.d_mean, out=part)
        return self._ahead[targets]


class Operation(ABC):
    """Making one runs it forward: each target gains p·o(x). `p` has one entry a target."""

    def __init__(self, source: Vertex, targets: tuple[Vertex, ...], p: Tensor, kernel: Tensor | None) -> None:
        self.source, self.targets, self.p = source, targets, p
        self.forward(kernel)

    @abstractmethod
    def forward(self, kernel: Tensor | None) -> None: ...

    @abstractmethod
    def backward(self, wants_kernel: bool) -> Tensor | None:
        """Send the gradient to the source, and return the kernel's."""

    @abstractmethod
    def of_probabilities(self) -> Tensor:
        """⟨d, o(x)⟩ for each target. It follows `backward`."""


class Skip(Operation):
    def forward(self, kernel: Tensor | None) -> None:
        for target, p in zip(self.targets, self.p, strict=True):
            target.x.addcmul_(self.source.x, p)

    def adjoint(self, target: Vertex) -> Tensor:
        return target.d

    def backward(self, wants_kernel: bool) -> None:
        source = self.source
        for d, p in zip(map(self.adjoint, self.targets), self.p, strict=True):
            source.of_x = d * p if source.of_x is None else source.of_x.addcmul_(d, p)

    def of_probabilities(self) -> Tensor:
        return torch.stack(
            [self.adjoint(target).flatten() @ self.source.x.flatten() for target in self.targets]
        )


class Pool(Skip):
    """The mean over 3 × 3 windows, padding left out."""

    def forward(self, kernel: Tensor | None) -> None:
        sums = _window_sum(self.source.x)
        for target, p in zip(self.targets, self.p, strict=True):
            target.x.addcmul_(sums, p / _window_counts(sums))

    def adjoint(self, target: Vertex) -> Tensor:
        return target.d_unpooled


class Convolution(Operation):
    """ReLU, convolution and batch norm. The output's gradient is (p/σ)·(d − E[d] − ŷ·E[d·ŷ])."""

    along: Tensor
    """Σ d·ŷ for each output channel."""

    def p_by_channel(self) -> Tensor:
        return self.p[:, None].expand(-1, self.source.x.shape[3]).flatten()

    def of_probabilities(self) -> Tensor:
        return self.along.view(len(self.targets), -1).sum(1)


class Pointwise(Convolution):
    """With a 1 × 1 kernel W, σ² is the diagonal of W cov(r) Wᵀ. So ŷ = (W/σ)(r − E[r]) is never stored."""

    def forward(self, kernel: Tensor) -> None:  # type: ignore[override]
        r, weight = self.source.r, kernel.flatten(1)
        self.centred = (_rows(r) - _tile(_channel_means(r), r)).view(-1, r.shape[3])
        self.covariance = self.centred.T @ self.centred / len(self.centred)
        inverse_std = ((weight @ self.covariance * weight).sum(1, keepdim=True).relu() + EPSILON).rsqrt()
        self.gain = self.p_by_channel()[:, None] * inverse_std
        self.normalised, self.folded = weight * inverse_std, weight * self.gain
        for target, folded in zip(self.targets, self.folded.chunk(len(self.targets)), strict=True):
            _pixels(target.x).addmm_(self.centred, folded.T)

    def backward(self, wants_kernel: bool) -> Tensor | None:
        source, d = self.source, _pixels(self.source.gradients_ahead(self.targets))
        products = d.T @ self.centred
        self.along = (products * self.normalised).sum(1, keepdim=True)
        radial = self.along * self.normalised
        source.of_r = torch.zeros_like(source.x) if source.of_r is None else source.of_r
        _pixels(source.of_r).addmm_(d, self.folded).addmm_(
            self.centred, self.folded.T @ radial, alpha=-1 / len(d)
        )
        return ((products - radial @ self.covariance) * self.gain)[..., None, None] if wants_kernel else None


class Spatial(Convolution):
    """With a 3 × 3 kernel."""

    def forward(self, kernel: Tensor) -> None:  # type: ignore[override]
        self.kernel = kernel
        self.y = y = SAME_SIZE.convolve(self.source.r.movedim(-1, 1), kernel).movedim(1, -1).contiguous()
        by_column = torch.batch_norm_update_stats(_rows(y), None, None, 0.0)
        means, variances = (values.view(y.shape[2:]) for values in by_column)
        mean = means.mean(0)
        self.inverse_std = ((variances + (means - mean).square()).mean(0) + EPSILON).rsqrt()
        self.gain = self.p_by_channel() * self.inverse_std
        _rows(y).sub_(_tile(mean, y))
        edges = len(self.targets)
        for target, part, gain in zip(self.targets, y.chunk(edges, 3), self.gain.chunk(edges), strict=True):
            target.x.addcmul_(part, gain)

    def backward(self, wants_kernel: bool) -> Tensor | None:
        source, y, d = self.source, self.y, _rows(self.source.gradients_ahead(self.targets))
        # Σ d·ŷ in one sweep, by torch's kernel for the gradient of batch norm's scale.
        scale = _tile(self.inverse_std, y)
        backward, centre = torch.ops.aten.native_batch_norm_backward.default, torch.zeros_like(scale)
        wanted = False, True, False
        _, by_column, _ = backward(d, _rows(y), scale, None, None, centre, scale, True, EPSILON, wanted)
        self.along = by_column.view(y.shape[2:]).sum(0)
        slope = -self.gain * self.inverse_std * self.along / y.shape[:3].numel()
        _rows(y).mul_(_tile(slope, y)).addcmul_(d, _tile(self.gain, y))
        of_r, of_kernel = SAME_SIZE.adjoints(
            y.movedim(-1, 1), source.r.movedim(-1, 1), self.kernel, True, wants_kernel
        )
        source.of_r = _add(source.of_r, of_r.movedim(1, -1).contiguous())
        return of_kernel


# Spatial is last, and so first on the way back: Pointwise then adds to its gradient in place.
OPERATIONS: dict[str, type[Operation]] = {
    "skip_connect": Skip,
    "avg_pool_3x3": Pool,
    "nor_conv_1x1": Pointwise,
    "nor_conv_3x3": Spatial,
}


def _add(total: Tensor | None, term: Tensor) -> Tensor:
    return term if total is None else total.add_(term)


def _pixels(x: Tensor) -> Tensor:
    return x.view(-1, x.shape[3])


def _rows(x: Tensor) -> Tensor:
    """(B·H, W·C). Over long rows, torch's sums are both faster and more accurate."""
    return x.view(-1, x.shape[2] * x.shape[3])


def _tile(per_channel: Tensor, like: Tensor) -> Tensor:
    """Repeated along one row of `like`."""
    return per_channel.expand(like.shape[2:]).flatten()


def _channel_means(x: Tensor) -> Tensor:
    return _rows(x).mean(0).view(x.shape[2:]).mean(0)


def _window_sum(x: Tensor) -> Tensor:
    # ROCm's depthwise convolution does not return channels-last.
    return window_sum(x.movedim(-1, 1), 3).movedim(1, -1).contiguous()


def _window_counts(x: Tensor) -> Tensor:
    return window_counts(x.movedim(-1, 1), 3).movedim(1, -1)
