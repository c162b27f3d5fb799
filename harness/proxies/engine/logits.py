"""Finds the logits behind a network's last softmax or sigmoid."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from harness.proxies.engine.replacements import tensors_in

SQUASHES = {
    getattr(home, name, None)
    for home in (torch, torch.special, functional, Tensor)
    for name in ("softmax", "log_softmax", "sigmoid", "sigmoid_", "expit", "logsigmoid")
}
REARRANGEMENTS = {
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "transpose", "permute", "movedim"),
    *("t", "contiguous", "clone", "to", "float", "double", "__getitem__"),
}


class Unsquashing(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._before = WeakIdKeyDictionary()
        """For each tensor made of squashed values alone: their input, or None if it is out of reach."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func not in SQUASHES and not self._before:
            return func(*args, **kwargs)
        inputs = tensors_in([*args, *kwargs.values()])
        squashed = bool(inputs) and all(tensor in self._before for tensor in inputs)
        before = self._before.get(inputs[0]) if squashed else None
        if func in SQUASHES and not squashed:
            before = inputs[0].clone() if name.endswith("_") else inputs[0]
        elif before is not None and func not in SQUASHES:
            before = func(before, *args[1:], **kwargs) if name in REARRANGEMENTS and args else None
        output = func(*args, **kwargs)
        if isinstance(output, Tensor) and (squashed or func in SQUASHES) and not name.endswith("_like"):
            self._before[output] = before
        elif isinstance(output, Tensor):
            self._before.pop(output, None)
        return output

    def before(self, output: Tensor) -> Tensor | None:
        """What it was before a last softmax or sigmoid, or itself if there is none. None if out of reach."""
        return self._before.get(output, output)
