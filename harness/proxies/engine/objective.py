"""What to make of a network's output: which part is the logits, and what the loss is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import functional

from harness.core.errors import HarnessError
from harness.proxies.base import NotApplicable
from harness.proxies.engine.failures import blaming

DEFAULT_KEYS = ("logits", "out")
IGNORED_TARGET = -100
"""torch's cross-entropy leaves out the positions with this target."""


@dataclass(frozen=True)
class Objective:
    loss: Callable[[Any, Tensor], Tensor] | None = None
    """Of the output and the targets. By default, the mean cross-entropy of the logits."""
    part: int | str | Callable[[Any], Any] | None = None
    """The part of the output that stands for all of it."""

    def select(self, output: Any) -> Any:
        if self.part is None:
            return output
        if callable(self.part):
            with blaming("the function `output`"):
                return self.part(output)
        if isinstance(self.part, int) and isinstance(output, tuple | list):
            if -len(output) <= self.part < len(output):
                return output[self.part]
        elif self.part in (parts := _parts(output)):
            return parts[self.part]
        raise HarnessError(f"output={self.part!r} is no part of the network's output, {_describe(output)}")

    def own_loss(self, output: Any, targets: Tensor) -> Tensor:
        assert self.loss is not None
        with blaming("the loss"):
            loss = self.loss(output, targets)
        if not (isinstance(loss, Tensor) and loss.numel() == 1):
            raise HarnessError("the loss must return a tensor with one number, such as the batch's mean")
        if not loss.requires_grad:
            raise HarnessError("the loss has no gradient; look for detach() or item() in it")
        return loss.sum()


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    if logits.dim() < 2 or logits.shape[1] < 2:
        raise NotApplicable("cross-entropy needs a logit for each of at least two classes; pass a `loss`")
    return functional.cross_entropy(logits, targets)


def require_class_targets(logits: Tensor, targets: Tensor, class_axis: int | None) -> None:
    """Check that cross-entropy suits them. `class_axis` is where the last layer put its outputs."""
    if logits.dim() < 2 or logits.shape[1] < 2:
        return  # `cross_entropy` has a reason for that.
    if targets.is_floating_point():
        fits = targets.shape == logits.shape and class_axis == 1
    else:
        shape = logits.shape
        axes = [axis for axis in range(1, len(shape)) if shape[:axis] + shape[axis + 1 :] == targets.shape]
        fits = axes == [1] or (1 in axes and class_axis == 1)
    if not fits:
        raise NotApplicable(
            f"the logits are {tuple(logits.shape)} and the targets {tuple(targets.shape)}. Cross-entropy "
            "needs the classes on the second axis, and integer targets without that axis; pass a `loss`"
        )
    if not targets.is_floating_point():
        labels = targets[targets != IGNORED_TARGET]
        if len(wrong := labels[(labels < 0) | (labels >= logits.shape[1])]):
            raise HarnessError(
                f"the target {wrong[0].item()} is out of bounds for {logits.shape[1]} classes; "
                "number the classes from 0"
            )


def candidates(output: Any) -> dict[Any, Tensor]:
    """The parts of an output that could be its logits."""
    if isinstance(output, Tensor):
        return {None: output}
    parts = _parts(output)
    tensors = {key: part for key, part in parts.items() if _may_be_logits(part)}
    if usual := next((key for key in DEFAULT_KEYS if key in tensors), None):
        return {usual: tensors[usual]}
    for key, part in parts.items():
        if isinstance(part, tuple | list | Mapping):
            tensors |= {(key, inner_key): inner for inner_key, inner in candidates(part).items()}
    return tensors


def _may_be_logits(part: Any) -> bool:
    return isinstance(part, Tensor) and part.is_floating_point() and part.dim() > 1


def ambiguous(output: Any) -> NotApplicable:
    return NotApplicable(f"the network returns {_describe(output)}; name the logits with `output`")


def _parts(output: Any) -> Mapping[Any, Any]:
    if isinstance(output, tuple | list):
        return dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    return output if isinstance(output, Mapping) else getattr(output, "__dict__", {})


def _describe(output: Any) -> str:
    parts = _parts(output)
    kind = f"a {type(output).__name__}"
    return f"{kind} with the parts {', '.join(map(repr, parts)):.200}" if parts else kind
