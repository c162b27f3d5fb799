"""The public decorators. Each returns its function as it was, but for a mark that `loading` looks for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from inspect import isfunction
from typing import Any, TypeVar

from harness.core.errors import HarnessError

ATTRIBUTE = "nas_harness_mark"
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Mark:
    kind: str
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, function: Function) -> Function:
        if not isfunction(function):
            raise HarnessError(
                f"@harness.{self.kind} goes above a function, not a {type(function).__name__}."
            )
        setattr(function, ATTRIBUTE, self)
        return function


def proxy(function: Function) -> Function:
    """function(model, inputs, targets) returns a number, or one for each convolution and linear layer."""
    return Mark("proxy")(function)


def ranker(*, proxies: Sequence[str] = ()) -> Mark:
    """function(scores) or, if it learns, function(labelled, accuracies, queries) returns one number a row.

    Each table is a DataFrame with a row an architecture and a column for each of `proxies`.
    """
    return Mark("ranker", {"proxies": (proxies,) if isinstance(proxies, str) else tuple(proxies)})


def space(*, image_size: int = 32, canonical: Callable[[str], str] = str.strip) -> Mark:
    """function(arch, classes) returns a network. `canonical` gives an architecture's one spelling."""
    return Mark("space", {"image_size": image_size, "canonical": canonical})


def rule(function: Function) -> Function:
    """function(train_loss, valid_loss, weights, alpha) returns the gradient that α descends."""
    return Mark("rule")(function)
