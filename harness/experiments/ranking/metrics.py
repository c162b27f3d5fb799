"""A ranking table's figures, for `run` and `evaluate` alike."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import kendalltau

from harness.execution.machine import count_cores
from harness.experiments.ranking.rows import Pair, Row
from harness.stats.bootstrap import RESAMPLES, Estimate, Measure, correlate, estimate, held_out_runs
from harness.stats.correlation import kendall, spearman, spearman_and_partial, top_kendall
from harness.stats.interval import Interval, defined, interval
from harness.stats.paired import holm, p_value
from harness.stats.regret import regret

MIN_FOR_TOP = 100
"""Architectures whose best tenth is worth a correlation."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """A row, and the resamples that pair it with others."""

    row: Row
    kendall: Estimate
    spearman: Estimate
    first: np.ndarray
    """The first run's scores: −∞ for a failure, and NaN where it was not scored."""
    scores: np.ndarray
    accuracies: np.ndarray
    held_out: np.ndarray | bool

    def narrows(self, other: "Assessment") -> bool:
        """Whether `other` must be measured again on this row's architectures, to be compared with it.

        Leaving out the labels' equivalents removes mostly simple architectures, which moves any method's τ
        by itself. Leaving out the labels alone removes a random share, which does not.
        """
        skips_equivalents = self.row.n + self.row.labels < len(self.accuracies)
        return skips_equivalents and self.row.labels > other.row.labels

    def measured_on(self, narrower: "Assessment", measure: Measure) -> list[Estimate]:
        """Return this row's statistics on the architectures that a learned ranker was scored on."""
        # Axis 1 is the seed of the labels, and the mask is the same along the others.
        scores, held_out = np.broadcast_arrays(self.scores, np.asarray(narrower.held_out)[:1, :, :1])
        return estimate(measure, scores, held_out, self.accuracies, resamples=RESAMPLES)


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
        return Assessment(row, nothing, nothing, np.nan * accuracies, scores, accuracies, held_out)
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
        top_kendall=interval(top) if n >= MIN_FOR_TOP else None,
    )
    if row.kendall:
        row.regret_top1, row.regret_top10 = (
            float(np.mean([regret(run, accuracies[mask], count) for run, mask in runs])) for count in (1, 10)
        )
    first = np.full(len(accuracies), np.nan)
    first[runs[0][1]] = runs[0][0]
    row.scores = [score if math.isfinite(score) else None for score in first.tolist()]
    return Assessment(row, tau, rho, first, scores, accuracies, held_out)


def changes_from_control(own: Assessment, control: Assessment) -> tuple[Interval | None, Interval | None]:
    """Return the paired differences in Kendall and in Spearman, on the architectures that both rank."""
    tau, rho = control.kendall, control.spearman
    if own.row.kendall and own.narrows(control):
        tau, rho = control.measured_on(own, lambda *columns: [kendall(*columns), spearman(*columns)])
    return interval(own.kendall - tau), interval(own.spearman - rho)


def compare_pairs(assessments: list[Assessment]) -> list[Pair]:
    """Test every pair of competing rows that have a Kendall, and fill in each row's `p_against_best`."""
    competing = [i for i, a in enumerate(assessments) if a.row.kendall and a.row.competes]
    best_first = sorted(competing, key=lambda i: -assessments[i].kendall.value)
    differences = _kendall_differences(assessments, best_first)
    raw = np.array([p_value(difference) for difference in differences.values()])
    pairs = [
        Pair(rows=rows, difference=interval(difference), p=defined(p), p_holm=defined(corrected))  # type: ignore[arg-type]
        for (rows, difference), p, corrected in zip(differences.items(), raw, holm(raw), strict=True)
    ]
    for pair in pairs:
        higher, lower = (assessments[position] for position in pair.rows)
        pair.agreement = plain_kendall(higher.first, lower.first)
        if pair.p_holm is not None and best_first[0] in pair.rows:
            higher.row.p_against_best = 1
            lower.row.p_against_best = pair.p_holm if pair.rows[0] == best_first[0] else 1
    return pairs


def _kendall_differences(assessments: list[Assessment], order: list[int]) -> dict[tuple[int, int], Estimate]:
    """Return each pair's difference on the architectures that both rank, by positions, the higher first."""
    # Rows with as many labels are scored on the same architectures, so one of them stands for all.
    by_labels = {assessments[i].row.labels: assessments[i] for i in order}
    cases = [(i, labels) for i in order for labels in by_labels if by_labels[labels].narrows(assessments[i])]

    def measure_again(case: tuple[int, int]) -> Estimate:
        position, labels = case
        return assessments[position].measured_on(by_labels[labels], lambda *columns: [kendall(*columns)])[0]

    with ThreadPoolExecutor(count_cores()) as threads:
        narrowed = dict(zip(cases, threads.map(measure_again, cases), strict=True))
    differences = {}
    for i, j in combinations(order, 2):
        first = narrowed.get((i, assessments[j].row.labels), assessments[i].kendall)
        second = narrowed.get((j, assessments[i].row.labels), assessments[j].kendall)
        if first.value >= second.value:
            differences[i, j] = first - second
        elif first.value < second.value:  # Neither holds if a τ is undefined on those architectures.
            differences[j, i] = second - first
    return differences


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
