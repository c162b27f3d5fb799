"""How far a ranking's favourites fall short of the best."""

import numpy as np


def chances_of_top(scores: np.ndarray, count: int) -> np.ndarray:
    """Of each to be among the `count` highest scores, over all ways to break their ties."""
    count = min(count, len(scores))
    cut = np.sort(scores)[-count]
    return (scores > cut) + (scores == cut) * (count - (scores > cut).sum()) / (scores == cut).sum()


def chances_of_best(included: np.ndarray, accuracies: np.ndarray) -> np.ndarray:
    """Of each to be the most accurate of those that are included. Of equals, the first is.

    `included` holds their chances: 0, 1, or one share for a group from which a fixed number is drawn.
    """
    order = np.argsort(-accuracies, kind="stable")
    ranked = included[order]
    drawn = (ranked > 0) & (ranked < 1)
    # The chance that each is included, given that no better one is.
    next_in = ranked.astype(float)
    next_in[drawn] = (np.round(ranked[drawn].sum()) / np.arange(drawn.sum(), 0, -1)).clip(max=1)
    chances = np.empty(len(order))
    chances[order] = -np.diff(np.cumprod(1 - next_in), prepend=1)
    return chances


def regret(scores: np.ndarray, accuracies: np.ndarray, count: int) -> float:
    """The best accuracy less the best among the `count` highest scores."""
    return float(chances_of_best(chances_of_top(scores, count), accuracies) @ (accuracies.max() - accuracies))
