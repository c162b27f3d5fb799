"""Finds the operations whose second derivative torch would leave out without a word."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.utils.hooks import RemovableHandle

from harness.proxies.base import NotApplicable
from harness.proxies.engine.replacements import tensors_in

MISSING = ("torch::autograd::Error", "torch::autograd::NotImplemented")
"""What stands in a gradient's graph for `once_differentiable`, and for a derivative that torch lacks."""


class CustomFunctions:
    """Checks that the backward pass of each custom autograd function can itself be differentiated."""

    def __init__(self) -> None:
        self.are_differentiable = True

    def watch(self, loss: Tensor) -> list[RemovableHandle]:
        """Call it before the backward pass, and remove the returned hooks afterwards."""
        functions = [node for node in _graph([loss]) if isinstance(node, BackwardCFunction)]
        for function in functions:
            kept = tensors_in([*function.saved_tensors, *vars(function).values()])
            # Autograd takes for a constant whatever the forward pass computed and kept for itself.
            if any(tensor.is_floating_point() and not tensor.requires_grad for tensor in kept):
                self.are_differentiable = False
        return [function.register_hook(self._check_gradients) for function in functions]

    def _check_gradients(self, of_inputs: Sequence[Any], of_outputs: Sequence[Any]) -> None:
        if any(x.requires_grad for x in tensors_in(of_outputs)):
            self.are_differentiable &= all(x.requires_grad for x in tensors_in(of_inputs))


def require_second_derivatives(gradients: Iterable[Tensor], custom_functions: CustomFunctions) -> None:
    if not custom_functions.are_differentiable or any(node.name() in MISSING for node in _graph(gradients)):
        raise NotApplicable("an operation has no second derivative in torch; snip needs only the first")


def _graph(outputs: Iterable[Tensor]) -> Iterator[Any]:
    """Each node of autograd's graph behind these tensors."""
    seen, waiting = set(), [output.grad_fn for output in outputs]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            yield node
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
