"""Regret is how far the best of a ranking's top architectures falls short of the best of all."""

import numpy as np


def chances_of_top(scores: np.ndarray, count: int) -> np.ndarray:
    """Return each architecture's probability of being in the top `count`, if ties are broken at random."""
    count = min(count, len(scores))
    cutoff = np.sort(scores)[-count]
    is_above = scores > cutoff
    is_tied = scores == cutoff
    places_left = count - is_above.sum()
    return is_above + is_tied * places_left / is_tied.sum()


def chances_of_best(inclusion_chances: np.ndarray, accuracies: np.ndarray) -> np.ndarray:
    """Return each architecture's probability of being the most accurate one in a random selection.

    Args:
        inclusion_chances: Each architecture's probability of being selected. It is 0, 1, or one value that
            is shared by a tied group, from which a fixed number is drawn without replacement.
        accuracies: Each architecture's accuracy. Among equal accuracies, the first counts as the best.
    """
    best_first = np.argsort(-accuracies, kind="stable")
    sorted_chances = inclusion_chances[best_first]
    is_tied = (sorted_chances > 0) & (sorted_chances < 1)
    places_for_tied = np.round(sorted_chances[is_tied].sum())
    tied_remaining = np.arange(is_tied.sum(), 0, -1)

    # This is the probability that each is selected, given that no more accurate one is.
    conditional_chances = sorted_chances.astype(float)
    conditional_chances[is_tied] = (places_for_tied / tied_remaining).clip(max=1)
    none_selected_so_far = np.cumprod(1 - conditional_chances)

    chances = np.empty(len(best_first))
    chances[best_first] = -np.diff(none_selected_so_far, prepend=1)
    return chances


def regret(scores: np.ndarray, accuracies: np.ndarray, count: int) -> float:
    """Compute the accuracy that is lost by training only the architectures with the highest scores.

    Args:
        scores: Each architecture's score. Higher is better.
        accuracies: Each architecture's accuracy.
        count: The number of architectures that are trained.

    Returns:
        The best accuracy of all less the best among those trained, averaged over all ways to break ties.

    Example:
        >>> regret(np.array([5.0, 5.0, 1.0]), np.array([90.0, 92.0, 93.0]), count=1)
        2.0
    """
    chances = chances_of_best(chances_of_top(scores, count), accuracies)
    return float(chances @ (accuracies.max() - accuracies))
