"""Finds the networks on which a pass would give a number that means nothing."""

import math
from collections.abc import Container, Set
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.proxies.base import Degenerate, Need, NotApplicable
from harness.proxies.engine.hand_written import has_unknown_activation
from harness.proxies.engine.interception import watch_layers
from harness.proxies.engine.isolation import State
from harness.proxies.engine.layers import separate_biases, weight_uses
from harness.proxies.engine.objective import candidates
from harness.proxies.engine.rectifiers import watch_rectifiers
from harness.proxies.engine.replacements import without_batch_norm
from harness.proxies.engine.traced_model import TracedModel

ROUNDING = 1e-10
"""In float64, a flow below this is what is left of terms that cancel."""


class Observed(NamedTuple):
    """A tensor of a pass without batch norm."""

    name: str
    need: Need | None
    """The patterns that it belongs to, if it is an activation."""
    value: Tensor


class ModelChecks:
    """Each check runs once, and only where there is cause for doubt."""

    def __init__(self, subject: TracedModel, inputs: Tensor) -> None:
        self._subject, self._inputs = subject, inputs

    def require_signal(self) -> None:
        """Gradients and flows that must pass a layer of zeros are zero, whatever lies before it."""
        if self._blocking_layer is not None:
            raise Degenerate(
                f"the layer {self._blocking_layer} starts at zero, and the output does not depend on the "
                "input; give it random weights"
            )

    def require_images(self) -> None:
        if not self._inputs.is_floating_point():
            raise NotApplicable(
                "it feeds the network ones or Gaussian noise, and the inputs are integers, such as token ids"
            )

    def require_known_norms(self) -> None:
        """For the proxies that remove, reset or read batch norm, or that give it a single image."""
        if self._subject.ordinary:
            return
        self._require_visible_calls()
        if self._has_unknown_norm:
            raise NotApplicable(
                "the network mixes images or reads running statistics outside batch norm, as a batch norm "
                "written by hand does; use nn.BatchNorm2d or functional.batch_norm"
            )

    def require_known_activations(self, need: Need) -> None:
        if self._subject.ordinary:
            return
        self._require_visible_calls()
        if has_unknown_activation(self._subject.survey().trace, smooth_counts=need is Need.UNIT_PATTERNS):
            raise NotApplicable(
                "an activation is written out as arithmetic, so its units cannot be counted for certain; "
                "use torch's own, such as nn.LeakyReLU, nn.SiLU or nn.Hardswish"
            )

    def require_visible_outputs(self) -> None:
        """fisher reads each layer's output, with its bias, from a call of a convolution or of `linear`."""
        subject = self._subject
        if subject.ordinary:
            return
        node_of = {id(weight): node for node, weight in enumerate(subject.weights)}
        for use in weight_uses(subject.survey().trace):
            for parameter in () if use.is_layer_call else use.weight.parameters():
                if id(parameter) in node_of:
                    raise NotApplicable(
                        f"the output of {subject.node_names[node_of[id(parameter)]]} is hidden, as in "
                        "nn.MultiheadAttention or an einsum; snip reads weights"
                    )
        if separate_biases(subject.survey().trace):
            raise NotApplicable("a layer's bias is added after its call; snip reads weights")

    def require_layers_as_modules(self, called: Container[nn.Module]) -> None:
        """meco sums over the calls of modules, so it would miss a layer that runs in another way."""
        subject = self._subject
        if subject.ordinary:
            return
        modules = [module for module in subject.layers + subject.norm_modules if module in called]
        seen = {id(tensor) for module in modules for tensor in (*module.parameters(), *module.buffers())}
        trace = subject.survey().trace
        used = {id(parameter) for use in weight_uses(trace) for parameter in use.weight.parameters()}
        used &= set(map(id, subject.weights)) if subject.has_nodes else set()
        norm_calls = trace.calls_of(functional.batch_norm)
        used |= {id(x.held) for call in norm_calls for x in call.arguments.values() if x.held is not None}
        if used - seen:
            raise NotApplicable(
                "it sums over calls of modules, and a layer or a batch norm is not called as one"
            )

    def require_batch_first(self, shapes: Set[torch.Size], need: Need | None) -> None:
        """That the tensors of these shapes hold the images one after another, whole or in windows.

        They are the activations that `need` reads or, if it is None, the layers' outputs.
        """
        subject, size = self._subject, len(self._inputs)
        if subject.ordinary or size < 2:
            return
        survey = subject.survey()
        other_size = survey.trace.batch_size
        if other_size != size and survey.keeps_batch_first and all(shape[0] == size for shape in shapes):
            return
        expected = {(shape[0] // size * other_size, *shape[1:]) for shape in shapes}
        before, after = self._observed, self._observed_with_first_changed
        misplaced = [
            first
            for first, second in zip(before, after, strict=False)
            if not _only_first_image_differs(first.value, second.value, other_size)
        ]
        is_misplaced = any(tensor.need is need for tensor in misplaced)
        if is_misplaced or not expected <= {tensor.value.shape for tensor in before if tensor.need is need}:
            culprit = misplaced[0].name if misplaced else "a layer"
            raise NotApplicable(
                f"the output of {culprit} does not have the batch as its first axis; "
                "use batch_first=True, or a proxy that reads weights"
            )

    @cached_property
    def _blocking_layer(self) -> str | None:
        subject, x = self._subject, self._inputs
        if subject.ordinary or not (zeroed := _zeroed(subject.model)):
            return None
        other = self._changed(x)
        if torch.equal(x, other) or self._responds(subject.state(), other):
            return None
        # An unused layer, or a residual branch, may be zero too.
        for name, weight in reversed(zeroed.items()):
            state = subject.state()
            state[id(weight)] = subject.gaussians(name, fast=False)(weight)
            if self._responds(state, other):
                return name
        return next(reversed(zeroed))

    def _responds(self, state: State, other: Tensor) -> bool:
        """Whether `other` gives other logits than the batch does."""
        subject = self._subject
        first, second = (subject.forward(state, its.clone()) for its in (self._inputs, other))
        try:
            return not torch.equal(*(subject.logits(its, for_loss=True) for its in (first, second)))
        except NotApplicable:  # The user's loss knows what to make of this output.
            pairs = list(zip(candidates(first).values(), candidates(second).values(), strict=True))
            return not (pairs and all(torch.equal(*pair) for pair in pairs))

    def _require_visible_calls(self) -> None:
        if self._subject.survey().trace.is_transformed:
            raise NotApplicable("it watches the network's calls, and vmap hides them; snip reads weights")

    def _changed(self, images: Tensor) -> Tensor:
        if images.is_floating_point():
            return images + self._subject.gaussians("signal", fast=False)(images)
        return images.roll(1, -1)

    @cached_property
    def _has_unknown_norm(self) -> bool:
        return self._reads_running_statistics() or (not self._subject.is_plain and self._mixes_images())

    def _reads_running_statistics(self) -> bool:
        named = self._subject.model.named_buffers()
        variances = {id(buffer) for name, buffer in named if name.endswith("running_var")}
        return any(
            id(parent.held) in variances
            for step in self._subject.survey().trace.steps
            if step.call.function not in (functional.batch_norm, functional.instance_norm)
            for parent in step.parents
        )

    def _mixes_images(self) -> bool:
        """Whether, without batch norm, some value changes with the first image and with the second."""
        if self._subject.survey().trace.batch_size < 2:
            return False
        passes = self._observed, self._observed_with_first_changed, self._observe(changed=1)
        for tensors in zip(*passes, strict=False):
            base, first, second = (tensor.value for tensor in tensors)
            if (
                base.shape == first.shape == second.shape
                and (_differs(base, first) & _differs(base, second)).any()
            ):
                return True
        return False

    @cached_property
    def _observed(self) -> list[Observed]:
        return self._observe(changed=None)

    @cached_property
    def _observed_with_first_changed(self) -> list[Observed]:
        return self._observe(changed=0)

    def _observe(self, changed: int | None) -> list[Observed]:
        """The layers' outputs, the activations and the output on the survey's images, with one changed."""
        subject, observed = self._subject, []
        images = subject.first_images(subject.survey().trace.batch_size)
        if changed is not None:
            images[changed] = self._changed(images[changed])

        def record_layer(node: int | None, weight: Tensor, output: Tensor) -> Tensor:
            observed.append(
                Observed("a layer" if node is None else names[node], None, output.detach().clone())
            )
            return output

        def record_units(units: Tensor, smooth: bool) -> None:
            needs = [Need.UNIT_PATTERNS] if smooth else [Need.UNIT_PATTERNS, Need.RELU_PATTERNS]
            value = units.clone()
            observed.extend(Observed("an activation", need, value) for need in needs)

        state = subject.state()
        weights, names = (subject.weights_in(state), subject.node_names) if subject.has_nodes else ([], [])
        with (
            subject.tracing(state) as of_weights,
            without_batch_norm(of_weights, copy=True),
            watch_layers(subject.own_forwards, weights, record_layer),
            watch_rectifiers(record_units, ordinary=False, weights=of_weights),
        ):
            output = subject.forward(state, images)
        return observed + [
            Observed("the network", Need.NOTHING, part) for part in candidates(output).values()
        ]


def _differs(first: Tensor, second: Tensor) -> Tensor:
    return (first != second) & first.isfinite() & second.isfinite()


def _only_first_image_differs(first: Tensor, second: Tensor, batch_size: int) -> bool:
    if first.shape != second.shape or not first.dim() or len(first) % batch_size:
        return False
    return not _differs(first, second)[len(first) // batch_size :].any()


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


def _zeroed(model: nn.Module) -> dict[str, Tensor]:
    """Each weight or scale that is all zeros, by its layer."""
    weights = {name: its for name, its in model.named_parameters() if "bias" not in name.rpartition(".")[2]}
    filled = torch.stack([its.any() for its in weights.values()]).tolist() if weights else []
    pairs = zip(weights.items(), filled, strict=True)
    return {name.rpartition(".")[0] or name: its for (name, its), is_filled in pairs if not is_filled}
