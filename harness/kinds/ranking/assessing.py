"""A ranking table's figures, for `run` and `evaluate` alike."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import kendalltau

from harness.kinds.ranking.rows import Pair, Row
from harness.stats.bootstrap import RESAMPLES, Estimate, correlate, estimate, held_out_runs
from harness.stats.correlation import kendall, spearman_and_partial, top_kendall
from harness.stats.interval import Interval, defined, interval
from harness.stats.paired import holm, p_value
from harness.stats.regret import regret

FEWEST_FOR_TOP = 100
"""Architectures whose best tenth is worth a correlation."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """A row, and the resamples that pair it with others."""

    row: Row
    kendall: Estimate
    spearman: Estimate
    first: np.ndarray
    """The first run's scores: −∞ for a failure, and NaN where it was not scored."""


def assess(
    method: str,
    scores: np.ndarray,
    accuracies: np.ndarray,
    params: np.ndarray | None,
    held_out: np.ndarray | bool = True,
    labels: int = 0,
) -> Assessment:
    """`scores` is (*seed axes, n), and `held_out` a mask that broadcasts to it."""
    if not np.broadcast_to(held_out, scores.shape).any(-1).all():  # Nothing is left to score.
        nothing = Estimate(math.nan, np.full(RESAMPLES, math.nan))
        row = Row(method=method, labels=labels, n=0, seeds=0, failed=0, kendall=None, spearman=None)
        return Assessment(row, nothing, nothing, np.nan * accuracies)
    sizes = np.zeros(len(accuracies)) if params is None else params
    tau, top, rho, partial = estimate(_measure, scores, held_out, accuracies, sizes, resamples=RESAMPLES)
    runs = list(held_out_runs(scores, held_out))
    n = min(len(run) for run, _ in runs)
    row = Row(
        method=method,
        labels=labels,
        n=n,
        seeds=len(runs),
        failed=int((~np.isfinite(scores) & held_out).reshape(len(runs), -1).any(0).sum()),
        kendall=interval(tau),
        spearman=interval(rho),
        partial_spearman=None if params is None else interval(partial),
        top_kendall=interval(top) if n >= FEWEST_FOR_TOP else None,
    )
    if row.kendall:
        row.regret_top1, row.regret_top10 = (
            float(np.mean([regret(run, accuracies[mask], count) for run, mask in runs])) for count in (1, 10)
        )
    first = np.full(len(accuracies), np.nan)
    first[runs[0][1]] = runs[0][0]
    row.scores = [score if math.isfinite(score) else None for score in first.tolist()]
    return Assessment(row, tau, rho, first)


def compare_pairs(assessments: list[Assessment]) -> list[Pair]:
    """Test every pair of competing rows that have a Kendall, and fill in each row's `p_against_best`."""
    taus = [assessment.kendall for assessment in assessments]
    competing = [i for i, a in enumerate(assessments) if a.row.kendall and a.row.competes]
    best_first = sorted(competing, key=lambda i: -taus[i].value)
    differences = {(i, j): taus[i] - taus[j] for i, j in combinations(best_first, 2)}
    raw = np.array([p_value(difference) for difference in differences.values()])
    pairs = [
        Pair(rows=rows, difference=interval(difference), p=defined(p), p_holm=defined(corrected))  # type: ignore[arg-type]
        for (rows, difference), p, corrected in zip(differences.items(), raw, holm(raw), strict=True)
    ]
    for pair in pairs:
        pair.agreement = plain_kendall(*(assessments[position].first for position in pair.rows))
    for pair in pairs[: len(best_first) - 1]:
        if pair.p_holm is not None:
            best, other = (assessments[position].row for position in pair.rows)
            best.p_against_best, other.p_against_best = 1, pair.p_holm
    return pairs


def plain_kendall(x: np.ndarray, y: np.ndarray) -> float | None:
    """Return Kendall's tau-b over the positions where neither is NaN, or None if it is undefined."""
    both = ~(np.isnan(x) | np.isnan(y))
    x, y = x[both], y[both]
    if len(x) < 2 or (x == x[0]).all() or (y == y[0]).all():
        return None
    return float(kendalltau(x, y).statistic)


def noise_ceiling(accuracies: np.ndarray, second: np.ndarray | None) -> Interval | None:
    """Over the architectures that have a second accuracy, which is NaN for the others."""
    if second is None or np.isnan(second).all():
        return None
    return interval(correlate(second, accuracies, ~np.isnan(second))[0])


def _measure(x: np.ndarray, y: np.ndarray, params: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    return [kendall(x, y, counts), top_kendall(x, y, counts), *spearman_and_partial(x, y, params, counts)]
