"""How much a ranker leans on each depth segment: how far its ranks move when that segment is shuffled."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from harness.execution.task import Result
from harness.experiments.ranking.rows import Importance
from harness.experiments.sample.measuring import Measurements
from harness.experiments.sample.tasks import FitTask
from harness.rankers import Learned
from harness.stats.interval import mean_over

MAX_PROBES = 500


def importances(measurements: Measurements) -> Iterator[Importance]:
    """For each ranker that reads depth segments and is no variant of another, at its most labels."""
    for method in measurements.experiment.methods:
        if isinstance(method.ranker, Learned) and method.ranker.reads_nodes and not method.control():
            tasks = measurements.fittings(method, method.ranker)[labels := max(method.labels)]
            shuffled, stage = list(map(with_shuffled_copies, tasks)), measurements.describe("importance")
            fits = [fit for (fit,) in measurements.executor.complete(shuffled, stage)]
            yield from filter(None, [summarise(method.label, labels, tasks[0].features.shape[1], fits)])


def with_shuffled_copies(task: FitTask) -> FitTask:
    """The same fit, asked about held-out architectures, and then about a copy of them for each segment."""
    probes, labelled = task.features[~task.labelled][:MAX_PROBES], task.features[task.labelled]
    copies = np.repeat(probes[None], 1 + probes.shape[1], axis=0)
    for segment, copy in enumerate(copies[1:]):
        copy[:, segment] = np.roll(probes[:, segment], 1, axis=0)  # The sample's order is random.
    features = np.concatenate([labelled, *copies])
    return replace(task, features=features, labelled=np.arange(len(features)) < len(labelled))


def summarise(method: str, labels: int, segments: int, fits: list[Result]) -> Importance | None:
    """`fits` are those of `with_shuffled_copies`, one a seed."""
    shares = []
    for fit in fits:
        if fit.values is not None:
            whole, *shuffled = rankdata(fit.values[labels:], nan_policy="omit").reshape(1 + segments, -1)
            moves = np.nanmean(np.abs(np.array(shuffled) - whole), axis=1)
            shares += [moves / moves.sum()] * bool(moves.sum() > 0)
    if not shares:
        return None
    by_segment, half = np.array(shares).T, segments // 2
    intervals = [
        mean_over(by_seed)
        for by_seed in (*by_segment, by_segment[segments - half :].sum(0) - by_segment[:half].sum(0))
    ]
    return Importance(method=method, labels=labels, shares=intervals[:-1], deep_less_shallow=intervals[-1])  # type: ignore[arg-type]
