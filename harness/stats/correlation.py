"""Kendall's tau-b and Spearman's rho for many resamples at once.

A resample is a column of `counts` (n, R): how often it holds each of the n items. The items are sorted
once for all R, so the cost is O(R n log n). A correlation with a constant is NaN.
"""

import numpy as np


def kendall(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(concordant − discordant) / √((pairs − tied in x)(pairs − tied in y)), for x and y of shape (n,)."""
    x, y = _dense_ranks(x), _dense_ranks(y)
    pairs = _pairs(counts.sum(0))
    tied_x, tied_y, tied_both = (
        _pairs(_group_sizes(groups, counts)).sum(0) for groups in (x, y, _dense_ranks(x * len(y) + y))
    )
    by_x = np.lexsort((y, x))
    discordant = _inversions(y[by_x], counts[by_x])
    concordant = pairs - tied_x - tied_y + tied_both - discordant
    return _ratio(concordant - discordant, (pairs - tied_x) * (pairs - tied_y))


def spearman(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Pearson's correlation of the ranks, with ties given their mean rank."""
    a, b = (_centred_ranks(_dense_ranks(values), counts) for values in (x, y))
    ab, aa, bb = (np.einsum("nr,nr,nr->r", counts, u, v) for u, v in ((a, b), (a, a), (b, b)))
    return _ratio(ab, aa * bb)


def _dense_ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _pairs(count: np.ndarray) -> np.ndarray:
    return count * (count - 1) / 2


def _ratio(numerator: np.ndarray, squared_denominator: np.ndarray) -> np.ndarray:
    return numerator / np.sqrt(np.where(squared_denominator > 0, squared_denominator, np.nan))


def _running_totals(counts: np.ndarray) -> np.ndarray:
    """Row i is the sum of the rows before i; there is one row more than in `counts`."""
    totals = np.zeros((len(counts) + 1, counts.shape[1]))
    np.cumsum(counts, axis=0, out=totals[1:])
    return totals


def _group_sizes(groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(groups, R), for groups numbered from 0 without gaps."""
    bounds = np.concatenate([[0], np.cumsum(np.bincount(groups))])
    return np.diff(_running_totals(counts[np.argsort(groups)])[bounds], axis=0)


def _centred_ranks(groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    below = _running_totals(_group_sizes(groups, counts))
    return ((below[:-1] + below[1:] - below[-1]) / 2)[groups]


def _inversions(ranks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Σ counts[i]·counts[j] over i < j with ranks[i] > ranks[j].

    Each such pair is met once, at the highest bit in which its ranks differ: among the items that
    share all higher bits, it is a one followed by a zero.
    """
    total = np.zeros(counts.shape[1])
    for bit in range(int(ranks.max()).bit_length()):
        prefixes = ranks >> (bit + 1)
        order = np.argsort(prefixes, kind="stable")
        prefixes, is_one = prefixes[order], (ranks[order] >> bit) & 1 == 1
        ones_before = np.cumsum(is_one) - is_one
        ones_before_group = ones_before[np.searchsorted(prefixes, prefixes)]
        running = _running_totals(counts[order[is_one]])
        earlier = running[ones_before[~is_one]] - running[ones_before_group[~is_one]]
        total += np.einsum("nr,nr->r", counts[order[~is_one]], earlier)
    return total
