"""This module computes Kendall's tau-b and Spearman's rho for many bootstrap resamples at once.

`counts` has the shape (n, R). Each column is one resample, and says how often it holds each of the n items.
The items are sorted once for all R resamples, so the cost is O(R n log n). A correlation with a constant is
NaN.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.sparse import csc_array


def kendall(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Compute Kendall's tau-b: (concordant − discordant) / √((pairs − tied in x)(pairs − tied in y)).

    Args:
        x: One value for each of the n items.
        y: Another value for each item.
        counts: An (n, R) array of how often each resample holds each item.

    Returns:
        The correlation in each resample, with the shape (R,).

    Example:
        The second resample leaves out the one item that is out of order.

        >>> counts = np.array([[1, 1], [1, 2], [1, 0]])
        >>> kendall(np.array([1, 2, 3]), np.array([1, 3, 2]), counts).round(2).tolist()
        [0.33, 1.0]
    """
    x_ranks = _dense_ranks(x)
    y_ranks = _dense_ranks(y)
    joint_ranks = _dense_ranks(x_ranks * len(y_ranks) + y_ranks)
    counts = counts.astype(np.int64, copy=False)

    pairs = _pairs_within_groups(np.zeros_like(x_ranks), counts)
    tied_in_x = _pairs_within_groups(x_ranks, counts)
    tied_in_y = _pairs_within_groups(y_ranks, counts)
    tied_in_both = _pairs_within_groups(joint_ranks, counts)

    # Once the items are sorted by x and then by y, a discordant pair is an inversion in y.
    order = np.lexsort((y_ranks, x_ranks))
    discordant = _count_inversions(y_ranks[order], counts.take(order, 0))
    concordant = pairs - tied_in_x - tied_in_y + tied_in_both - discordant
    return _divide_by_root(concordant - discordant, (pairs - tied_in_x) * (pairs - tied_in_y))


def spearman(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return Spearman's rho in each resample: Pearson's correlation of the ranks, with ties at their mean.

    `x` and `y` hold a value for each of n items. `counts` has the shape (n, R), and says how often each of R
    bootstrap resamples holds each item.
    """
    return _spearman_matrices(counts, x, y)[:, 0, 1]


def spearman_and_partial(x: np.ndarray, y: np.ndarray, z: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Return, for each resample, Spearman's ρ_xy and the partial correlation of x and y given z.

    The partial correlation is (ρ_xy − ρ_xz·ρ_yz) / √((1 − ρ_xz²)(1 − ρ_yz²)). It is NaN if z has the order of
    x or of y. A constant z explains nothing, and leaves ρ_xy as it is.

    `counts` has the shape (n, R), and says how often each of R bootstrap resamples holds each of the n items.
    """
    matrices = _spearman_matrices(counts, x, y, z)
    rho_xy = matrices[:, 0, 1]
    rho_xz = np.nan_to_num(matrices[:, 2, 0])
    rho_yz = np.nan_to_num(matrices[:, 2, 1])
    unexplained = (1 - rho_xz**2) * (1 - rho_yz**2)
    unexplained = np.where(unexplained > 1e-12, unexplained, 0)
    return [rho_xy, _divide_by_root(rho_xy - rho_xz * rho_yz, unexplained)]


def top_kendall(x: np.ndarray, y: np.ndarray, counts: np.ndarray, share: float = 0.1) -> np.ndarray:
    """Return Kendall's tau-b among the `share` of each resample's items that are highest in y.

    Items that tie in y with the last of those are included too.

    `counts` has the shape (n, R), and says how often each of R bootstrap resamples holds each of the n items.
    """
    ranks = _dense_ranks(-y)  # Rank 0 is the highest y.
    totals = _running_totals(_group_sizes(ranks, counts))
    items_above = totals[:-1]
    resample_sizes = totals[-1]
    rank_is_top = items_above < np.round(share * resample_sizes, 6)  # The shape is (ranks, R).
    # Items that are at the top of no resample are dropped, for speed.
    is_kept = rank_is_top.any(1)[ranks] | (ranks == 0)
    top_counts = counts[is_kept] * rank_is_top[ranks[is_kept]]
    return kendall(x[is_kept], y[is_kept], top_counts)


def _spearman_matrices(counts: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Return Spearman's rho of every two columns in each resample, with the shape (R, columns, columns).

    `counts` has the shape (n, R), and says how often each of R bootstrap resamples holds each of the n items.
    """
    ranks = [_centred_ranks(_dense_ranks(column), counts) for column in columns]
    weighted_ranks = [counts * column_ranks for column_ranks in ranks]
    products = np.empty((counts.shape[1], len(ranks), len(ranks)))
    for i, j in combinations_with_replacement(range(len(ranks)), 2):
        products[:, i, j] = products[:, j, i] = _column_dots(weighted_ranks[i], ranks[j])
    squares = products.diagonal(axis1=1, axis2=2)
    return _divide_by_root(products, squares[:, :, None] * squares[:, None])


def _dense_ranks(values: np.ndarray) -> np.ndarray:
    """Rank the values from 0 without gaps. Equal values share a rank."""
    return np.unique(values, return_inverse=True)[1]


def _pairs_within_groups(groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Count, in each resample, the pairs of items that have the same group number: Σ size·(size − 1)/2.

    `counts` has a row for each item and a column for each bootstrap resample, and says how often it was
    drawn.
    """
    sizes = _group_sizes(groups, counts)
    return (_column_dots(sizes, sizes) - sizes.sum(0)) / 2


def _column_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the dot product of each column of `a` with the same column of `b`."""
    return np.einsum("nr,nr->r", a, b)


def _divide_by_root(numerator: np.ndarray, squared_denominator: np.ndarray) -> np.ndarray:
    """Return numerator / √squared_denominator, with NaN where the denominator is not positive."""
    return numerator / np.sqrt(np.where(squared_denominator > 0, squared_denominator, np.nan))


def _running_totals(counts: np.ndarray) -> np.ndarray:
    """Return an array whose row i is the sum of the rows of `counts` before i. It has one row more."""
    totals = np.empty((len(counts) + 1, counts.shape[1]), counts.dtype)
    totals[0] = 0
    np.cumsum(counts, axis=0, out=totals[1:])
    return totals


def _group_sizes(groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Count each group's items in each resample, with the shape (groups, R).

    `groups` holds each item's group number. The numbers run from 0 without gaps.

    `counts` has the shape (items, R), and says how often each of R bootstrap resamples holds each item.
    """
    items = len(groups)
    # The column of each item has a single 1, in the row of the item's group.
    membership = csc_array((np.ones(items, counts.dtype), groups, np.arange(items + 1)))
    return membership @ counts


def _centred_ranks(dense_ranks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return each item's rank in each resample less the mean rank, as (n, R). Ties share their mean rank.

    `dense_ranks` orders the n items from 0 without gaps. `counts` says how often each of R bootstrap
    resamples holds each item.
    """
    totals = _running_totals(_group_sizes(dense_ranks, counts))
    items_below = totals[:-1]
    items_below_or_tied = totals[1:]
    resample_sizes = totals[-1]
    return ((items_below + items_below_or_tied - resample_sizes) / 2).take(dense_ranks, 0)


def _count_inversions(ranks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Count the inversions in each resample: Σ counts[i]·counts[j] over i < j with ranks[i] > ranks[j].

    This works like a radix sort, from the highest bit of the ranks to the lowest. Each inversion is met once,
    at the highest bit in which its two ranks differ. Within the group of items that share all higher bits, it
    is an item with a one in that bit, followed by an item with a zero.

    `counts` has a row for each item and a column for each bootstrap resample, and says how often it was
    drawn.
    """
    inversions = np.zeros(counts.shape[1])
    order = np.arange(len(ranks))
    for bit in reversed(range(int(ranks.max()).bit_length())):
        # In `order`, the items of a group stand together, in their original order.
        higher_bits, bit_values = np.divmod(ranks[order] >> bit, 2)
        is_zero = bit_values == 0
        one_items = order[bit_values == 1]
        zero_items = order[is_zero]

        ones_before_item = np.cumsum(bit_values) - bit_values
        starts_group = np.diff(higher_bits, prepend=-1) != 0
        ones_before_group = np.maximum.accumulate(ones_before_item * starts_group)

        # For each item with a zero, add up the counts of the earlier ones in its group.
        one_totals = _running_totals(counts.take(one_items, 0))
        earlier_ones = one_totals.take(ones_before_item[is_zero], 0)
        earlier_ones -= one_totals.take(ones_before_group[is_zero], 0)
        inversions += _column_dots(counts.take(zero_items, 0), earlier_ones)
        order = np.concatenate([zero_items, one_items])
    return inversions
