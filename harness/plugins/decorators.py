"""The public decorators, which turn a user's function into a plug-in.

A decorator returns the function as it was, with a `Mark` attached. `loading` finds the marks in a file and
registers the functions, and `session` finds those that were decorated elsewhere, as in a notebook. The
function's name becomes the name of the method or space.

A keyword argument with a default is an option of a proxy, ranker, rule or optimizer. A suite sets it like an
option of a built-in method: `{name: mine, strength: 0.5}`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import isfunction
from typing import Any, TypeVar, overload

from harness.core.errors import HarnessError

ATTRIBUTE = "nas_harness_mark"
"""A decorated function holds its `Mark` in the attribute of this name."""
Function = TypeVar("Function", bound=Callable[..., Any])
DECORATED: list[Callable[..., Any]] = []
"""These functions were decorated in this Python session. The latest comes last."""


@dataclass(frozen=True)
class Mark:
    """A Mark records a plug-in's kind and the arguments of its decorator. Calling it marks a function."""

    kind: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def __call__(self, function: Function) -> Function:
        """Attach this mark to the function and return it, so that loading finds it as a plug-in."""
        if not isfunction(function):
            raise HarnessError(
                f"@harness.{self.kind} goes above a function, not a {type(function).__name__}."
            )
        setattr(function, ATTRIBUTE, self)
        DECORATED.append(function)
        return function


@contextmanager
def apart_from_session() -> Iterator[None]:
    """Keep the functions that the block decorates, such as a plug-in file's, from joining the session's."""
    before = list(DECORATED)
    try:
        yield
    finally:
        DECORATED[:] = before


def proxy(function: Function) -> Function:
    """Make a function a zero-cost proxy.

    Args:
        function: It is called as `function(model, inputs, targets)`, with a copy of the untrained network and
            one batch. It may also take `seed`. It returns one number, where higher is better, or one number
            for each convolution and linear layer, as a list or as a dictionary keyed by layer.

    Returns:
        The same function.

    Examples:
        >>> import harness, torch
        >>> @harness.proxy
        ... def weight_count(model, inputs, targets):
        ...     return sum(weight.numel() for weight in model.parameters())
        >>> weight_count(torch.nn.Linear(3, 2), None, None)
        8
    """
    return Mark("proxy")(function)


def ranker(*, proxies: Sequence[str] = ()) -> Mark:
    """Make a function a ranker.

    A training-free ranker is called as `function(scores)`, and one that learns as
    `function(labelled, accuracies, queries)`. Either may also take `seed`. `scores`, `labelled` and `queries`
    are DataFrames with a row for each architecture and a column for each proxy. The function returns one
    number for each row of `scores` or `queries`, where higher is better.

    Args:
        proxies: The names of the proxies whose scores the function reads.

    Returns:
        The decorator.

    Examples:
        >>> import harness, pandas as pd
        >>> @harness.ranker(proxies=["synflow", "nwot"])
        ... def vote(scores):
        ...     return scores.rank().sum(axis=1)
        >>> vote(pd.DataFrame({"synflow": [5.0, 9.0], "nwot": [1.0, 3.0]})).tolist()
        [2.0, 4.0]
    """
    names = (proxies,) if isinstance(proxies, str) else tuple(proxies)
    return Mark("ranker", {"proxies": names})


def space(*, image_size: int = 32, canonical: Callable[[str], str] = str.strip) -> Mark:
    """Make a function a search space.

    It is called as `function(arch, classes)`, with an architecture's text and the number of classes. It
    returns a `torch.nn.Module` that maps three-channel images to logits.

    Args:
        image_size: The side of the images that the networks take, in pixels.
        canonical: A function that maps every spelling of an architecture to the same text.

    Returns:
        The decorator.

    Examples:
        >>> import harness
        >>> from torch import nn
        >>> @harness.space(image_size=2)
        ... def mlp(arch, classes):
        ...     return nn.Sequential(nn.Flatten(), nn.Linear(12, int(arch)), nn.Linear(int(arch), classes))
        >>> mlp("16", classes=10)[1].out_features
        16
    """
    return Mark("space", {"image_size": image_size, "canonical": canonical})


def optimizer(function: Function) -> Function:
    """Make a function a sequential optimizer, which runs on a benchmark's table and on live training alike.

    Args:
        function: It is called once, as `function(search)`. `search.rng` is a seeded NumPy generator,
            `search.sample()` draws an architecture, and `search.neighbors(arch)` lists those one change away.
            `search.train(arch, short=False)` returns a validation accuracy, and ends the function once the
            budget is spent. The search's result is the best architecture that was trained in full.

    Returns:
        The same function.

    Examples:
        >>> import harness
        >>> @harness.optimizer
        ... def first_improvement(search):
        ...     best = search.sample()
        ...     accuracy = search.train(best)
        ...     for neighbor in search.neighbors(best):
        ...         if search.train(neighbor) > accuracy:
        ...             return
    """
    return Mark("optimizer")(function)


@overload
def rule(function: Function) -> Function:
    """Mark a function that returns the gradient which α descends, when used as a bare `@harness.rule`."""


@overload
def rule(
    *, mixing: Callable[..., Any] | None = None, discretize: Callable[..., Any] | None = None
) -> Mark: ...


def rule(
    function: Callable[..., Any] | None = None,
    *,
    mixing: Callable[..., Any] | None = None,
    discretize: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Make a function the hypergradient rule of a one-shot method.

    Each step of the search moves the supernet's weights once, and then moves the architecture parameters α
    against the gradient that the function returns. α has shape (6, 5), with a row for each edge. Its columns
    are none, skip_connect, nor_conv_1x1, nor_conv_3x3 and avg_pool_3x3.

    Args:
        function: It is called as `function(train_loss, valid_loss, weights, alpha)`, and returns a tensor of
            α's shape. `weights` is one flat vector, and each loss is a function of `(weights, alpha)` on this
            step's batch. It may also take `rate`, the weights' learning rate, and `progress`, which is 0 at
            the first step and 1 at the last.
        mixing: It is called as `mixing(alpha)`, and may also take `progress`. It returns the weight of each
            operation on each edge, as a differentiable tensor of α's shape. The default is a softmax.
        discretize: It is called once after the last step, as `discretize(alpha, evaluate)`.
            `evaluate(mixture)` returns the trained supernet's accuracy on the held-out images, in percent,
            under any operation weights of α's shape. It returns the cell: as text in any spelling, or as one
            column number or operation name for each edge. The default takes each edge's largest α.

    Returns:
        The same function or, if none is given, the decorator.

    Examples:
        >>> import harness, torch
        >>> def cooling(alpha, progress):
        ...     return (alpha * (1 + 9 * progress)).softmax(1)
        >>> def never_none(alpha, evaluate):
        ...     return 1 + alpha[:, 1:].argmax(1)
        >>> @harness.rule(mixing=cooling, discretize=never_none)
        ... def penalised(train_loss, valid_loss, weights, alpha, progress, strength=0.5):
        ...     loss = valid_loss(weights, alpha) + strength * progress * alpha.logsumexp(1).mean()
        ...     return torch.autograd.grad(loss, alpha)[0]
    """
    for name, argument in (("mixing", mixing), ("discretize", discretize)):
        if not (argument is None or callable(argument)):
            raise HarnessError(f"`{name}` of @harness.rule must be a function, not {argument!r:.80}.")
    mark = Mark("rule", {"mixing": mixing, "discretize": discretize})
    return mark if function is None else mark(function)
