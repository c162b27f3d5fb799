"""A network may end in a softmax or a sigmoid. This module recovers the logits from before it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from harness.proxies.engine.tensors import tensors_in

PROBABILITY_FUNCTIONS = {
    getattr(namespace, name, None)
    for namespace in (torch, torch.special, functional, Tensor)
    for name in ("softmax", "log_softmax", "sigmoid", "sigmoid_", "expit", "logsigmoid")
}
"""These functions turn logits into probabilities, or into their logarithms."""
REARRANGING_FUNCTIONS = {
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "transpose", "permute", "movedim"),
    *("t", "contiguous", "clone", "to", "float", "double", "__getitem__"),
}


class LogitTracker(TorchFunctionMode):
    """Within `with`, a LogitTracker remembers the input of every softmax and sigmoid."""

    def __init__(self) -> None:
        """Start an empty map from the outputs of softmaxes and sigmoids to the logits that went into them."""
        super().__init__()
        self._logits_of = WeakIdKeyDictionary()
        """Each tensor that is computed from probabilities alone maps to its logits, or to None if lost."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run one torch function and, if its output is made of probabilities, note the logits behind it."""
        kwargs = kwargs or {}
        makes_probabilities = func in PROBABILITY_FUNCTIONS
        if not makes_probabilities and not self._logits_of:
            return func(*args, **kwargs)

        name = getattr(func, "__name__", "")
        inputs = tensors_in([*args, *kwargs.values()])
        reads_probabilities = bool(inputs) and all(tensor in self._logits_of for tensor in inputs)
        logits = None
        if reads_probabilities:
            logits = self._logits_of.get(inputs[0])
            if logits is not None and not makes_probabilities:
                # The logits can follow a rearrangement. After anything else they no longer match.
                can_follow = name in REARRANGING_FUNCTIONS and bool(args)
                logits = func(logits, *args[1:], **kwargs) if can_follow else None
        elif makes_probabilities:
            is_in_place = name.endswith("_")
            logits = inputs[0].clone() if is_in_place else inputs[0]

        output = func(*args, **kwargs)
        if isinstance(output, Tensor):
            # A function such as zeros_like reads only its input's shape.
            if (reads_probabilities or makes_probabilities) and not name.endswith("_like"):
                self._logits_of[output] = logits
            else:
                self._logits_of.pop(output, None)
        return output

    def logits_of(self, output: Tensor) -> Tensor | None:
        """Return the tensor from before the output's last softmax or sigmoid, or None if it was lost.

        An output that passed through neither is returned as it is.
        """
        return self._logits_of.get(output, output)
