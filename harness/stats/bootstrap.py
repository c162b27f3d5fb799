"""The bootstrap resamples architectures and seeds, to give a statistic its 95% percentile interval."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from harness.stats.correlation import kendall, spearman

RESAMPLES = 1000
MIN_FOR_INTERVAL = 10
"""Fewer architectures than this get no interval, because their resamples would give a false certainty."""
ENTRIES_PER_BLOCK = 200_000
"""Resamples come in blocks of about this many architectures × resamples, which fit the processor's cache."""
Measure = Callable[..., list[np.ndarray]]
"""A measure takes scores (n,), further columns (n,) and counts (n, R). It returns statistics, each (R,)."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """An Estimate holds a statistic's value on the sample, and its value on each bootstrap resample."""

    value: float
    """The value is NaN if it is undefined, as a correlation is for constant scores."""
    resampled: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Return the paired difference. Estimates on the same architectures and seeds share resamples."""
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    @property
    def interval(self) -> tuple[float, float]:
        """Return the 95% percentile interval of the resamples that have a value, or two NaNs."""
        valid = self.resampled[~np.isnan(self.resampled)]
        if np.isnan(self.value) or not valid.size:
            return np.nan, np.nan
        low, high = np.percentile(valid, [2.5, 97.5])
        return float(low), float(high)


def bootstrap_statistics(
    measure: Measure, scores: np.ndarray, held_out: np.ndarray | bool, *columns: np.ndarray, resamples: int
) -> list[Estimate]:
    """Bootstrap some statistics of a method's scores. Each statistic is a mean over the seeds.

    Each resample draws the architectures anew, and each seed axis on its own. The draws depend on the shape
    of `scores` alone, so two methods' estimates are paired.

    Args:
        measure: Is called as `measure(scores, *columns, counts)` on the held-out architectures of each run.
            A run is one combination of seeds.
        scores: An array of shape (*seed axes, n). A score that is not finite ranks last.
        held_out: A mask of the architectures that count. It broadcasts to `scores`.
        *columns: Further values of each architecture, such as its accuracy. Each has the shape (n,).
        resamples: The number of bootstrap resamples.

    Returns:
        One Estimate for each statistic that `measure` returns.

    Example:
        >>> def mean_score(scores, counts):
        ...     return [scores @ counts / counts.sum(0)]
        >>> (mean,) = bootstrap_statistics(mean_score, np.arange(20.0), True, resamples=50)
        >>> mean.value, mean.interval[0] < 9.5 < mean.interval[1]
        (9.5, True)
    """
    runs = list(held_out_runs(scores, held_out))
    blocks = []
    for counts in _architecture_counts(scores.shape[-1], resamples):
        block = []
        for run_scores, mask in runs:
            held_out_columns = [column[mask] for column in columns]
            block.append(measure(run_scores, *held_out_columns, counts[mask]))
        blocks.append(block)
    # The axes are (run, statistic, resample), where resample 0 is the sample itself.
    statistics: np.ndarray = np.concatenate(blocks, axis=-1)
    if min(len(run_scores) for run_scores, _ in runs) < MIN_FOR_INTERVAL:
        statistics[..., 1:] = np.nan
    run_weights = _run_weights(list(scores.shape[:-1]), resamples)[:, None]
    # A run that a resample did not draw adds nothing, even if its statistic is NaN.
    means = np.where(run_weights > 0, statistics * run_weights, 0).sum(0)
    return [Estimate(float(row[0]), row[1:]) for row in means]


def correlate(
    scores: np.ndarray, accuracies: np.ndarray, held_out: np.ndarray | bool = True, resamples: int = RESAMPLES
) -> list[Estimate]:
    """Bootstrap the rank correlations of a method's scores with the accuracies.

    Args:
        scores: An array of shape (*seed axes, n). A score that is not finite ranks last.
        accuracies: An array of shape (n,).
        held_out: A mask of the architectures that count. It broadcasts to `scores`.
        resamples: The number of bootstrap resamples.

    Returns:
        Kendall's tau-b and Spearman's rho, each as a mean over the seeds.

    Example:
        >>> tau, rho = correlate(np.array([1.0, 2, 4, 3]), np.array([90.0, 91, 92, 93]), resamples=10)
        >>> round(tau.value, 3), round(rho.value, 3)
        (0.667, 0.8)
    """

    def kendall_and_spearman(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        """Return both correlations per resample. `counts` says how often each resample holds each item."""
        return [kendall(x, y, counts), spearman(x, y, counts)]

    return bootstrap_statistics(kendall_and_spearman, scores, held_out, accuracies, resamples=resamples)


def held_out_runs(scores: np.ndarray, held_out: np.ndarray | bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each combination of seeds, the held-out scores and the (n,) mask that selects them.

    `scores` has the shape (*seed axes, n), and `held_out` broadcasts to it. A score that is not finite
    becomes −∞, so that it ranks last.
    """
    architectures = scores.shape[-1]
    scores_by_run = scores.reshape(-1, architectures)
    masks_by_run = np.broadcast_to(held_out, scores.shape).reshape(-1, architectures)
    for run_scores, mask in zip(scores_by_run, masks_by_run, strict=True):
        failures_last = np.where(np.isfinite(run_scores), run_scores, -np.inf)
        yield failures_last[mask], mask


def _architecture_counts(architectures: int, resamples: int) -> Iterator[np.ndarray]:
    """Yield how often each resample draws each architecture, in blocks of shape (architectures, resamples).

    The first block is one column of ones, which stands for the sample itself.
    """
    yield np.ones((architectures, 1), np.int64)
    rng = np.random.default_rng(0)
    block_size = max(16, ENTRIES_PER_BLOCK // architectures)
    for start in range(0, resamples, block_size):
        indices = rng.integers(architectures, size=(min(block_size, resamples - start), architectures))
        yield np.stack([np.bincount(resample, minlength=architectures) for resample in indices], axis=1)


def _run_weights(seeds_per_axis: list[int], resamples: int) -> np.ndarray:
    """Return the weight of each combination of seeds in the mean, with the shape (runs, 1 + resamples).

    Column 0 is the sample itself, with equal weights. Each other column redraws the seeds of every axis with
    replacement, and a run's weight is the product of its seeds' shares of those draws.
    """
    weights = np.ones((1, 1 + resamples))
    for axis, seeds in enumerate(seeds_per_axis):
        rng = np.random.default_rng(1 + axis)
        times_drawn = rng.multinomial(seeds, np.full(seeds, 1 / seeds), resamples)
        seed_shares = np.vstack([np.ones(seeds), times_drawn]).T / seeds
        weights = (weights[:, None] * seed_shares).reshape(-1, 1 + resamples)
    return weights
