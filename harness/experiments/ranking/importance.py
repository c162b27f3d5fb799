"""This module measures how much a learned ranker depends on each depth segment of a network.

A segment's importance is how far the ranker's ranks move when that segment's features are shuffled between
architectures.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from harness.execution.task import Result
from harness.experiments.ranking.rows import Importance
from harness.experiments.sample.measuring import Measurements
from harness.experiments.sample.tasks import FitTask
from harness.rankers import Learned
from harness.stats.interval import mean_with_interval

MAX_QUERIES = 500
"""At most this many unlabelled architectures are shuffled and scored."""


def measure_importances(measurements: Measurements) -> Iterator[Importance]:
    """Yield the importances of each learned ranker that reads node values, at its largest label count.

    A ranker that has a control is a variant of another one, and is skipped. A depth segment's importance is
    how far the ranks move when its features are shuffled between architectures. The features have the
    segments on axis 1.
    """
    for method in measurements.experiment.methods:
        ranker = method.ranker
        if not isinstance(ranker, Learned) or not ranker.reads_nodes or method.control():
            continue
        labels = max(method.labels)
        tasks = measurements.fit_tasks(method, ranker)[labels]
        shuffled_tasks = [with_shuffled_copies(task) for task in tasks]
        results = measurements.executor.complete(shuffled_tasks, measurements.progress_title("importance"))
        fits = [fit for (fit,) in results]
        segment_count = tasks[0].features.shape[1]
        if importance := summarise_importance(method.label, labels, segment_count, fits):
            yield importance


def with_shuffled_copies(task: FitTask) -> FitTask:
    """Return the same fit with other queries: some unlabelled architectures, then a copy for each segment.

    In the copy for a segment, every architecture has another architecture's features in that segment.
    """
    labelled = task.features[task.labelled]
    queries = task.features[~task.labelled][:MAX_QUERIES]
    blocks = [labelled, queries]
    for segment in range(queries.shape[1]):
        shuffled = queries.copy()
        # The sample is in random order, so a shift by one row is a shuffle in which no row stays.
        shuffled[:, segment] = np.roll(queries[:, segment], 1, axis=0)
        blocks.append(shuffled)
    features = np.concatenate(blocks)
    return replace(task, features=features, labelled=np.arange(len(features)) < len(labelled))


def summarise_importance(
    method: str, labels: int, segment_count: int, fits: list[Result]
) -> Importance | None:
    """Turn the results of `with_shuffled_copies`, one for each seed, into each segment's share of importance.

    Return None if every fit failed, or if no shuffle moved any rank. A fit's values are its predictions for
    the `labels` labelled architectures, then for the unlabelled ones, and then for a copy of those with each
    segment shuffled. A segment's importance is the mean distance by which its shuffle moves the ranks.
    """
    shares_by_seed = []
    for fit in fits:
        if fit.values is None:
            continue
        ranks = rankdata(fit.values[labels:], nan_policy="omit").reshape(1 + segment_count, -1)
        original_ranks, shuffled_ranks = ranks[0], ranks[1:]
        mean_moves = np.nanmean(np.abs(shuffled_ranks - original_ranks), axis=1)
        if mean_moves.sum() > 0:
            shares_by_seed.append(mean_moves / mean_moves.sum())
    if not shares_by_seed:
        return None
    shares_by_segment = np.array(shares_by_seed).T
    half = segment_count // 2  # The middle one of an odd number of segments is in neither half.
    deep_share = shares_by_segment[segment_count - half :].sum(axis=0)
    shallow_share = shares_by_segment[:half].sum(axis=0)
    return Importance(
        method=method,
        labels=labels,
        shares=[mean_with_interval(shares) for shares in shares_by_segment],  # type: ignore[misc]
        deep_less_shallow=mean_with_interval(deep_share - shallow_share),  # type: ignore[arg-type]
    )
