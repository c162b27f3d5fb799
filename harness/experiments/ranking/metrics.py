"""This module computes the statistics of a ranking table, for the commands `run` and `evaluate` alike."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import kendalltau

from harness.execution.machine import count_cores
from harness.experiments.ranking.rows import Pair, Row
from harness.stats.bootstrap import (
    RESAMPLES,
    Estimate,
    Measure,
    bootstrap_statistics,
    correlate,
    held_out_runs,
)
from harness.stats.correlation import kendall, spearman, spearman_and_partial, top_kendall
from harness.stats.interval import Interval, bootstrap_interval, nan_to_none
from harness.stats.paired import bootstrap_p_value, holm
from harness.stats.regret import regret

MIN_ARCHITECTURES_FOR_TOP_TENTH = 100
"""The best tenth of a smaller sample is too small for a correlation."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """An Assessment holds a table's row, with the bootstrap resamples and scores that paired tests need."""

    row: Row
    kendall: Estimate
    spearman: Estimate
    first_run_scores: np.ndarray
    """These (n,) scores hold −∞ for a failure, and NaN for an architecture that was not scored."""
    scores: np.ndarray
    accuracies: np.ndarray
    held_out: np.ndarray | bool

    def needs_remeasuring_of(self, other: "Assessment") -> bool:
        """Say whether `other` must be measured again on this row's architectures, to be compared with it.

        Leaving out the labels' equivalents removes mostly simple architectures, which moves any method's τ
        by itself. Leaving out the labels alone removes a random share, which does not.
        """
        skips_equivalents = self.row.n + self.row.labels < len(self.accuracies)
        return skips_equivalents and self.row.labels > other.row.labels

    def measure_on_subset(self, learned: "Assessment", measure: Measure) -> list[Estimate]:
        """Return this row's statistics on the architectures that a learned ranker was scored on.

        `measure` computes the statistics, such as τ, and each is returned with its bootstrap resamples.
        """
        # Axis 1 is the seed of the labels, and the mask is the same along the other seed axes.
        mask_by_label_seed = np.asarray(learned.held_out)[:1, :, :1]
        scores, held_out = np.broadcast_arrays(self.scores, mask_by_label_seed)
        return bootstrap_statistics(measure, scores, held_out, self.accuracies, resamples=RESAMPLES)


def assess(
    method: str,
    scores: np.ndarray,
    accuracies: np.ndarray,
    params: np.ndarray | None,
    held_out: np.ndarray | bool = True,
    labels: int = 0,
) -> Assessment:
    """Compute how well one method's scores rank a sample.

    Args:
        method: The method's display name.
        scores: The scores, of shape (*seed axes, n). One that is not finite is a failure, and ranks last.
        accuracies: The (n,) trained accuracies.
        params: The (n,) parameter counts for the partial correlation, or None if they are not known.
        held_out: A mask of the architectures that count. It broadcasts to `scores`.
        labels: The number of accuracies that the method was fitted to.

    Returns:
        The method's row, with what `compare_pairs` needs to test it against other methods.

    Example:
        >>> row = assess("mine", np.array([1.0, 3, 2, 4]), np.array([70.0, 80, 90, 95]), params=None).row
        >>> round(row.kendall.value, 3), row.regret_top1
        (0.667, 0.0)
    """
    every_run_has_architectures = np.broadcast_to(held_out, scores.shape).any(axis=-1).all()
    if not every_run_has_architectures:
        undefined = Estimate(math.nan, np.full(RESAMPLES, math.nan))
        row = Row(method=method, labels=labels, n=0, seeds=0, failed=0, kendall=None, spearman=None)
        no_scores = np.full(len(accuracies), np.nan)
        return Assessment(row, undefined, undefined, no_scores, scores, accuracies, held_out)

    sizes = np.zeros(len(accuracies)) if params is None else params
    tau, top_tau, rho, partial_rho = bootstrap_statistics(
        _all_correlations, scores, held_out, accuracies, sizes, resamples=RESAMPLES
    )
    runs = list(held_out_runs(scores, held_out))
    scored_count = min(len(run_scores) for run_scores, _ in runs)
    failures_by_run = (~np.isfinite(scores) & held_out).reshape(len(runs), -1)
    row = Row(
        method=method,
        labels=labels,
        n=scored_count,
        seeds=len(runs),
        failed=int(failures_by_run.any(axis=0).sum()),
        kendall=bootstrap_interval(tau),
        spearman=bootstrap_interval(rho),
        partial_spearman=None if params is None else bootstrap_interval(partial_rho),
        top_kendall=bootstrap_interval(top_tau) if scored_count >= MIN_ARCHITECTURES_FOR_TOP_TENTH else None,
    )
    if row.kendall:
        row.regret_top1 = _mean_regret(runs, accuracies, top=1)
        row.regret_top10 = _mean_regret(runs, accuracies, top=10)
    first_scores, first_mask = runs[0]
    first_run_scores = np.full(len(accuracies), np.nan)
    first_run_scores[first_mask] = first_scores
    row.scores = [score if math.isfinite(score) else None for score in first_run_scores.tolist()]
    return Assessment(row, tau, rho, first_run_scores, scores, accuracies, held_out)


def changes_from_control(method: Assessment, control: Assessment) -> tuple[Interval | None, Interval | None]:
    """Return the method's paired differences from its control in τ and ρ, on the architectures both rank."""
    control_tau = control.kendall
    control_rho = control.spearman
    if method.row.kendall and method.needs_remeasuring_of(control):
        control_tau, control_rho = control.measure_on_subset(method, _kendall_and_spearman)
    return bootstrap_interval(method.kendall - control_tau), bootstrap_interval(method.spearman - control_rho)


def compare_pairs(assessments: list[Assessment]) -> list[Pair]:
    """Test every pair of competing rows that have a τ, and fill in each row's `p_against_best`.

    Args:
        assessments: One for each row of a table, in the table's order.

    Returns:
        The paired tests, with p-values that are Holm-corrected for all of the pairs.
    """
    competing = [
        position
        for position, assessment in enumerate(assessments)
        if assessment.row.kendall and assessment.row.competes
    ]
    best_first = sorted(competing, key=lambda position: -assessments[position].kendall.value)
    differences = _kendall_differences(assessments, best_first)
    p_values = np.array([bootstrap_p_value(difference) for difference in differences.values()])
    pairs = []
    for (positions, difference), p, p_holm in zip(differences.items(), p_values, holm(p_values), strict=True):
        higher, lower = (assessments[position] for position in positions)
        pair = Pair(
            rows=positions,
            difference=bootstrap_interval(difference),  # type: ignore[arg-type]
            p=nan_to_none(p),
            p_holm=nan_to_none(p_holm),
            agreement=plain_kendall(higher.first_run_scores, lower.first_run_scores),
        )
        pairs.append(pair)
        if pair.p_holm is not None and best_first[0] in positions:
            # On the architectures that both rank, the best row may be the lower one. The two are then tied.
            best_is_higher = positions[0] == best_first[0]
            higher.row.p_against_best = 1
            lower.row.p_against_best = pair.p_holm if best_is_higher else 1
    return pairs


def _kendall_differences(
    assessments: list[Assessment], positions: list[int]
) -> dict[tuple[int, int], Estimate]:
    """Return the difference in τ of each two of the rows at `positions`, on the architectures both rank.

    A key holds the two positions, with that of the higher τ first, so that no difference is negative.
    """
    subset_taus = _taus_on_learned_subsets(assessments, positions)

    def tau_against(position: int, other: int) -> Estimate:
        return subset_taus.get((position, assessments[other].row.labels), assessments[position].kendall)

    differences = {}
    for first, second in combinations(positions, 2):
        first_tau = tau_against(first, second)
        second_tau = tau_against(second, first)
        if first_tau.value >= second_tau.value:
            differences[first, second] = first_tau - second_tau
        elif first_tau.value < second_tau.value:  # Neither branch is taken if a τ is undefined on the subset.
            differences[second, first] = second_tau - first_tau
    return differences


def _taus_on_learned_subsets(
    assessments: list[Assessment], positions: list[int]
) -> dict[tuple[int, int], Estimate]:
    """Measure rows again on the smaller sets of architectures that learned rankers are scored on.

    The result maps (a row's position, a label count) to that row's τ on the set of that label count. It has
    an entry only where a fair comparison needs one.
    """
    # Rows with equally many labels are scored on the same architectures, so one of them stands for all.
    by_labels = {assessments[position].row.labels: assessments[position] for position in positions}
    cases = [
        (position, labels)
        for position in positions
        for labels, learned in by_labels.items()
        if learned.needs_remeasuring_of(assessments[position])
    ]

    def measure_again(case: tuple[int, int]) -> Estimate:
        position, labels = case
        (tau,) = assessments[position].measure_on_subset(by_labels[labels], _kendall_alone)
        return tau

    with ThreadPoolExecutor(count_cores()) as threads:
        return dict(zip(cases, threads.map(measure_again, cases), strict=True))


def plain_kendall(x: np.ndarray, y: np.ndarray) -> float | None:
    """Return Kendall's tau-b over the positions where neither is NaN, or None if it is undefined."""
    has_both = ~(np.isnan(x) | np.isnan(y))
    x, y = x[has_both], y[has_both]
    if len(x) < 2 or (x == x[0]).all() or (y == y[0]).all():
        return None
    return float(kendalltau(x, y).statistic)


def noise_ceiling(accuracies: np.ndarray, second_accuracies: np.ndarray | None) -> Interval | None:
    """Return τ between two trainings of the same architectures, or None if there is no second training.

    An architecture that was trained only once has NaN in `second_accuracies`, and is left out.
    """
    if second_accuracies is None or np.isnan(second_accuracies).all():
        return None
    tau, *_ = correlate(second_accuracies, accuracies, held_out=~np.isnan(second_accuracies))
    return bootstrap_interval(tau)


def _mean_regret(runs: list[tuple[np.ndarray, np.ndarray]], accuracies: np.ndarray, top: int) -> float:
    """Average the regret of picking the `top` highest scores, over runs of (held-out scores, their mask)."""
    return float(np.mean([regret(scores, accuracies[mask], top) for scores, mask in runs]))


# The bootstrap calls the three measures below. `counts` says how often each resample draws each architecture.


def _all_correlations(
    scores: np.ndarray, accuracies: np.ndarray, params: np.ndarray, counts: np.ndarray
) -> list[np.ndarray]:
    """Return, for each bootstrap resample: τ, τ in the best tenth, ρ, and ρ given the parameter count."""
    return [
        kendall(scores, accuracies, counts),
        top_kendall(scores, accuracies, counts),
        *spearman_and_partial(scores, accuracies, params, counts),
    ]


def _kendall_and_spearman(scores: np.ndarray, accuracies: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    return [kendall(scores, accuracies, counts), spearman(scores, accuracies, counts)]


def _kendall_alone(scores: np.ndarray, accuracies: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    return [kendall(scores, accuracies, counts)]
