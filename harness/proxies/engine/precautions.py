"""Finds the networks on which a pass would give a number that means nothing."""

import math
from collections.abc import Iterable
from functools import cached_property

import torch
from torch import Tensor, nn

from harness.proxies.base import Degenerate, NotApplicable
from harness.proxies.engine.interception import watch_layers
from harness.proxies.engine.objective import candidates
from harness.proxies.engine.stand_ins import without_batch_norm
from harness.proxies.engine.subject import State, Subject

ROUNDING = 1e-10
"""In float64, a flow below this is what is left of terms that cancel."""


class Precautions:
    """Each check runs once, and only where there is cause for doubt."""

    def __init__(self, subject: Subject, inputs: Tensor) -> None:
        self._subject, self._inputs = subject, inputs

    def require_signal(self) -> None:
        """Gradients and flows that must pass a layer of zeros are zero, whatever lies before it."""
        if self._blocking_layer is not None:
            raise Degenerate(
                f"the layer {self._blocking_layer} starts at zero, and the output does not depend on the "
                "input; give it random weights"
            )

    def require_batch_first(self, shapes: Iterable[torch.Size], size: int) -> None:
        """That tensors of these shapes hold the `size` images one after another, whole or in windows."""
        if self._subject.ordinary or size < 2:
            return
        # (tokens, batch, width) passes for (batch, tokens, width) if the two counts are equal.
        doubtful = any(shape[0] != size or (len(shape) == 3 and shape[1] == size) for shape in shapes)
        if doubtful and self._layer_across_images is not None:
            raise NotApplicable(
                f"the output of {self._layer_across_images} does not have the batch as its first axis; "
                "use batch_first=True, or a proxy that reads weights"
            )

    @cached_property
    def _blocking_layer(self) -> str | None:
        subject, x = self._subject, self._inputs
        if subject.ordinary or not (zeroed := _zeroed(subject.model)):
            return None
        other = x + subject.gaussians("signal", fast=False)(x) if x.is_floating_point() else x.roll(1, -1)
        if torch.equal(x, other) or self._responds(subject.state(), other):
            return None
        for name, weight in reversed(
            zeroed.items()
        ):  # An unused layer, or a residual branch, may be zero too.
            if self._responds(
                subject.state() | {id(weight): subject.gaussians(name, fast=False)(weight)}, other
            ):
                return name
        return next(reversed(zeroed))

    def _responds(self, state: State, other: Tensor) -> bool:
        """Whether `other` gives other logits than the batch does."""
        subject = self._subject
        first, second = (subject.forward(state, its.clone()) for its in (self._inputs, other))
        try:
            return not torch.equal(*(subject.logits(its, other, for_loss=True) for its in (first, second)))
        except NotApplicable:  # The user's loss knows what to make of this output.
            pairs = list(zip(candidates(first).values(), candidates(second).values(), strict=True))
            return not (pairs and all(torch.equal(*pair) for pair in pairs))

    @cached_property
    def _layer_across_images(self) -> str | None:
        """The first whose output changes outside its first rows when the first image does."""
        if not self._subject.has_nodes:
            return None
        x = self._inputs
        changed = torch.cat([x[1:2].roll(1, -1), x[1:]])
        for (node, a), (_, b) in zip(self._layer_outputs(x), self._layer_outputs(changed), strict=False):
            if a.shape != b.shape or not torch.equal(a[len(a) // len(x) :], b[len(a) // len(x) :]):
                return self._subject.name_of(node)
        return None

    def _layer_outputs(self, inputs: Tensor) -> list[tuple[int, Tensor]]:
        subject, outputs = self._subject, []

        def record(node: int | None, weight: Tensor, output: Tensor) -> Tensor:
            if node is not None:
                outputs.append((node, output.clone()))
            return output

        state = subject.state()
        with (
            subject.tracing(state) as weights,
            without_batch_norm(weights),
            watch_layers(subject.own_forwards, subject.weights_in(state), record),
        ):
            subject.forward(state, inputs.clone(), training=False)
        return outputs


def require_gradient(output: Tensor) -> None:
    if not output.requires_grad:
        raise NotApplicable("the output has no gradient; look for no_grad() or detach() in the network")


def require_flow(flows: list[tuple[Tensor, Tensor]], normalised: bool, spreadless: bool) -> None:
    """`flows` are synflow's (|W|, ∂R/∂|W|). `spreadless` says that a batch norm saw one value a channel."""
    total = torch.stack([(w * g).abs().sum() for w, g in flows]).sum().item()
    if not math.isfinite(total):
        raise Degenerate(f"the flow is {total}: with every weight positive, it overflows")
    if spreadless and not total:
        raise Degenerate("on maps this small, batch norm lets no flow reach the output; use larger images")
    if normalised and 0 < total < ROUNDING:
        raise Degenerate("a batch norm before the pooling fixes the output for one image; use synflow")


def require_second_derivatives(gradients: Iterable[Tensor]) -> None:
    """torch would leave out the terms of a function that is marked `once_differentiable`, without a word."""
    seen, waiting = set(), [gradient.grad_fn for gradient in gradients]
    while waiting:
        if (step := waiting.pop()) is not None and step not in seen:
            if step.name() in ("torch::autograd::Error", "torch::autograd::NotImplemented"):
                raise NotApplicable(
                    "an operation has no second derivative in torch; snip needs only the first"
                )
            seen.add(step)
            waiting += [earlier for earlier, _ in step.next_functions]


def _zeroed(model: nn.Module) -> dict[str, Tensor]:
    """Each weight or scale that is all zeros, by its layer."""
    weights = {name: its for name, its in model.named_parameters() if "bias" not in name.rpartition(".")[2]}
    filled = torch.stack([its.any() for its in weights.values()]).tolist() if weights else []
    pairs = zip(weights.items(), filled, strict=True)
    return {name.rpartition(".")[0] or name: its for (name, its), is_filled in pairs if not is_filled}
