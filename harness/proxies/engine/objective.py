"""What to make of a network's output: which part is the logits, and what the loss is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import functional

from harness.core.errors import HarnessError
from harness.proxies.base import NotApplicable

USUAL_KEYS = ("logits", "out")


@dataclass(frozen=True)
class Objective:
    loss: Callable[[Any, Tensor], Tensor] | None = None
    """Of the output and the targets. By default, the mean cross-entropy of the logits."""
    part: int | str | Callable[[Any], Any] | None = None
    """The part of the output that stands for all of it."""

    def select(self, output: Any) -> Any:
        if self.part is None or callable(self.part):
            return self.part(output) if self.part else output
        if isinstance(self.part, int) and isinstance(output, tuple | list):
            if -len(output) <= self.part < len(output):
                return output[self.part]
        elif self.part in (parts := _parts(output)):
            return parts[self.part]
        raise HarnessError(f"output={self.part!r} is no part of the network's output, {_describe(output)}")

    def own_loss(self, output: Any, targets: Tensor) -> Tensor:
        assert self.loss is not None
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


def candidates(output: Any) -> dict[Any, Tensor]:
    """The parts of an output that could be its logits."""
    if isinstance(output, Tensor):
        return {None: output}
    tensors = {
        key: part
        for key, part in _parts(output).items()
        if isinstance(part, Tensor) and part.is_floating_point() and part.dim() > 1
    }
    return next(({key: tensors[key]} for key in USUAL_KEYS if key in tensors), tensors)


def ambiguous(output: Any) -> NotApplicable:
    return NotApplicable(f"the network returns {_describe(output)}; name the logits with `output`")


def _parts(output: Any) -> Mapping[Any, Any]:
    if isinstance(output, tuple | list):
        return dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    return output if isinstance(output, Mapping) else getattr(output, "__dict__", {})


def _describe(output: Any) -> str:
    parts = _parts(output)
    return f"a {type(output).__name__}" + f" with the parts {', '.join(map(repr, parts)):.200}" * bool(parts)
