"""What a traced pass on a few images shows about a user's network.

Where the trace leaves a structure in doubt, reading it raises NotApplicable with the reason.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch.nn import functional

from harness.proxies.base import NotApplicable
from harness.proxies.engine.allow_list import is_allowed
from harness.proxies.engine.hand_written import may_be_squashed
from harness.proxies.engine.interception import LAYERS, POOLS, ends_in_one_value_a_channel
from harness.proxies.engine.logits import Unsquashing
from harness.proxies.engine.objective import ambiguous, candidates
from harness.proxies.engine.rectifiers import RELUS, SMOOTH, SUSPECTS
from harness.proxies.engine.trace import REARRANGEMENTS, Step, Trace, ancestors

AVERAGES = {"mean", "sum", "avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"}
NO_POOLING = "the network does not end in one average pooling of (B, channels, positions)"


class Survey:
    """`output` is what the network returned, or the part of it that the user picked.

    `is_self_contained` says that no hook reads its gradients, and no closure its tensors.
    """

    def __init__(
        self,
        trace: Trace,
        output: Any,
        unsquashing: Unsquashing,
        block_outputs: Sequence[Step],
        returns_parts: bool,
        is_self_contained: bool,
    ) -> None:
        self.trace, self.block_outputs, self.returns_parts = trace, block_outputs, returns_parts
        self.output = output
        self.is_plain = is_self_contained and is_allowed(trace)
        """Whether the fast path is known to reproduce the network."""
        self._parts = {key: trace.step_of(part) for key, part in candidates(output).items()}
        self._unsquashed = {key: unsquashing.before(part) for key, part in candidates(output).items()}
        self.ends_in_squash = any(self._unsquashed[key] is not x for key, x in candidates(output).items())
        """Whether a part of the output has passed through torch's softmax or sigmoid."""
        self.computes_weights = any(
            step.from_weights and step.name not in REARRANGEMENTS for step in trace.steps
        )

    @cached_property
    def logits_key(self) -> Any:
        """The part of the output that reads all the others' parameters and more, as logits do."""
        reached = {key: set(map(id, step.parameters())) for key, step in self._parts.items()}
        for key, own in reached.items():
            if all(own > others for other, others in reached.items() if other != key):
                return key
        raise ambiguous(self.output)

    @property
    def logits(self) -> Step:
        return self._parts[self.logits_key]

    def reads_parameters_of(self, other: "Survey") -> bool:
        """Whether the logits of both passes are computed from the same parameters."""
        return set(map(id, self.logits.parameters())) == set(map(id, other.logits.parameters()))

    @cached_property
    def hides_logits(self) -> bool:
        """Whether the output may be probabilities whose logits are out of reach."""
        before = self._unsquashed[self.logits_key]
        return before is None or may_be_squashed(self.trace.step_of(before))

    @cached_property
    def returns_log_probabilities(self) -> bool:
        values = self.logits.value
        return values.dim() > 1 and bool((values.exp().sum(1) - 1).abs().max() < 1e-5)

    @cached_property
    def keeps_batch_first(self) -> bool:
        """Whether the output of every layer, normalisation and activation has one row for each image."""
        steps = list(self.trace.calls_of(*LAYERS).values())
        watched = RELUS | SMOOTH | SUSPECTS | {"native_layer_norm"}
        steps += [step for step in self.trace.steps if step.from_images and step.name in watched]
        inside_attention = functional.scaled_dot_product_attention
        return all(
            step.shape[:1] == (self.trace.batch_size,) or step.call.function is inside_attention
            for step in steps
        )

    @cached_property
    def overwrites_layer_outputs(self) -> bool:
        outputs = set(self.trace.calls_of(*LAYERS).values())
        return any(step.is_in_place and outputs.intersection(step.parents[:1]) for step in self.trace.steps)

    @cached_property
    def has_attention(self) -> bool:
        steps = self.trace.steps
        compares = any(step.factors and all(x.from_images for x in step.factors) for step in steps)
        return compares and any("softmax" in step.name for step in steps)

    @cached_property
    def last_pooling(self) -> int:
        """Which call of a pooling function takes the feature map that the logits are computed from."""
        try:
            outputs = [self.logits]
        except NotApplicable:  # It does not matter which part the logits are, if all read the same map.
            outputs = list(self._parts.values())
        calls, upstream = self.trace.calls_of(*POOLS), set(ancestors(outputs))
        for position, (call, pooled) in reversed(list(enumerate(calls.items()))):
            features = call.arguments["input"]
            if pooled in upstream and ends_in_one_value_a_channel(features.shape, pooled.shape):
                if features.from_weights:
                    continue
                if _is_pooled_once(features) and _is_only_input(features, outputs):
                    return position
                break
        if len(outputs) > 1:
            raise ambiguous(self.output)
        raise NotApplicable(NO_POOLING)

    @cached_property
    def channel_axes(self) -> dict[Step, int]:
        """For the features where it can be followed: the axis that the last layer's channels lie on."""
        axes = {}
        for step in self.trace.steps:
            if step.name == "convolution":
                axes[step] = 1
            elif step.factors and not step.factors[1].from_images:
                axes[step] = len(step.shape) - 1
            elif parents := [parent for parent in step.image_parents if parent in axes]:
                axis = _follow_axis(step, parents[0], axes[parents[0]])
                if axis is not None:
                    axes[step] = axis
        return axes


def _is_pooled_once(features: Step) -> bool:
    """False for the second half of x.mean(3).mean(2), whose input is no longer the feature map."""
    earlier = features.source
    while earlier.is_scaling:
        earlier = earlier.image_parents[0].source
    if earlier.name not in AVERAGES:
        return True
    return earlier.name not in ("mean", "sum") and 1 not in earlier.shape[2:]


def _is_only_input(features: Step, outputs: Sequence[Step]) -> bool:
    """Whether the outputs read the images through these features alone, by steps without positions."""
    head = ancestors(outputs, stop=lambda step: step is features or not step.from_images)
    return all(
        step.name != "images" and (step.name in REARRANGEMENTS or not _has_positions(step)) for step in head
    )


def _has_positions(step: Step) -> bool:
    return sum(size > 1 for size in step.shape[1:]) > 1


def _follow_axis(step: Step, parent: Step, axis: int) -> int | None:
    """Where an axis of `parent` lies after the step, or None if it is split or merged."""
    rank = len(parent.shape)
    if step.name == "permute":
        return [moved % rank for moved in step.arguments[1]].index(axis)
    if step.name == "transpose":
        first, second = (moved % rank for moved in step.arguments[1:3])
        return {first: second, second: first}.get(axis, axis)
    if len(step.shape) == rank and step.name not in ("view", "_unsafe_view"):
        return axis
    if step.shape[: axis + 1] == parent.shape[: axis + 1]:
        return axis
    return len(step.shape) - 1 if axis == rank - 1 and step.shape[-1:] == parent.shape[-1:] else None
