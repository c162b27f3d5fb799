"""95% percentile intervals from resampling architectures and seeds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from harness.stats.correlation import kendall, spearman

RESAMPLES = 1000
MIN_FOR_INTERVAL = 10  # Resamples of fewer architectures give a false certainty.
CELLS_AT_ONCE = 200_000  # Architectures × resamples: few enough to stay in the processor's cache.
Measure = Callable[..., list[np.ndarray]]


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    """NaN if undefined, as for constant scores."""
    resampled: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference. Estimates on the same architectures and seeds share their resamples."""
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    @property
    def interval(self) -> tuple[float, float]:
        defined = self.resampled[~np.isnan(self.resampled)]
        if np.isnan(self.value) or not defined.size:
            return np.nan, np.nan
        low, high = np.percentile(defined, [2.5, 97.5])
        return float(low), float(high)


def estimate(
    measure: Measure, scores: np.ndarray, held_out: np.ndarray | bool, *columns: np.ndarray, resamples: int
) -> list[Estimate]:
    """The statistics of measure(scores, *columns, counts), each a mean over the seeds.

    `scores` is (*seed axes, n), and each column (n,). A score that is not finite ranks last. Only
    architectures marked in `held_out`, which broadcasts to `scores`, are counted. Each resample draws the
    architectures anew, and each seed axis on its own.
    """
    runs = list(held_out_runs(scores, held_out))
    # (run, statistic, resample), where resample 0 is the sample itself.
    statistics = np.concatenate(
        [
            [measure(run, *(column[mask] for column in columns), counts[mask]) for run, mask in runs]
            for counts in _architecture_counts(scores.shape[-1], resamples)
        ],
        axis=-1,
    )
    if min(len(run) for run, _ in runs) < MIN_FOR_INTERVAL:
        statistics[..., 1:] = np.nan
    shares = _seed_shares(list(scores.shape[:-1]), resamples)[:, None]
    return [Estimate(float(row[0]), row[1:]) for row in np.where(shares > 0, statistics * shares, 0).sum(0)]


def correlate(
    scores: np.ndarray, accuracies: np.ndarray, held_out: np.ndarray | bool = True, resamples: int = RESAMPLES
) -> list[Estimate]:
    """Kendall's and Spearman's."""

    def both(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        return [kendall(x, y, counts), spearman(x, y, counts)]

    return estimate(both, scores, held_out, accuracies, resamples=resamples)


def held_out_runs(scores: np.ndarray, held_out: np.ndarray | bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each seed: its held-out scores, with −∞ for a failure, and their mask."""
    n = scores.shape[-1]
    for run, mask in zip(
        scores.reshape(-1, n), np.broadcast_to(held_out, scores.shape).reshape(-1, n), strict=True
    ):
        yield np.where(np.isfinite(run), run, -np.inf)[mask], mask


def _architecture_counts(n: int, resamples: int) -> Iterator[np.ndarray]:
    """Blocks of shape (n, some resamples), the first being the sample itself."""
    yield np.ones((n, 1), np.int64)
    generator = np.random.default_rng(0)
    block = max(16, CELLS_AT_ONCE // n)
    for start in range(0, resamples, block):
        draws = generator.integers(n, size=(min(block, resamples - start), n))
        yield np.stack([np.bincount(draw, minlength=n) for draw in draws], axis=1)


def _seed_shares(seed_axes: list[int], resamples: int) -> np.ndarray:
    """(runs, 1 + resamples): each run's weight in the mean."""
    shares = np.ones((1, 1 + resamples))
    for axis, size in enumerate(seed_axes):
        draws = np.random.default_rng(1 + axis).multinomial(size, np.full(size, 1 / size), resamples)
        along_axis = np.vstack([np.ones(size), draws]).T / size
        shares = (shares[:, None] * along_axis).reshape(-1, 1 + resamples)
    return shares
