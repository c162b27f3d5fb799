"""How much a proxy's node values vary between initialisations and batches, by depth."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.execution.task import Result
from harness.experiments.ranking.rows import NodeSpread
from harness.experiments.sample.measuring import Measurements
from harness.experiments.sample.methods import BASELINES
from harness.rankers import Raw
from harness.spaces.base import Layout, align
from harness.stats.interval import mean_over


def node_spreads(measurements: Measurements) -> Iterator[NodeSpread]:
    """For each raw proxy that has node values."""
    experiment, seeds = measurements.experiment, measurements.experiment.suite.settings.draws
    layouts = list(map(experiment.space.layout, experiment.architectures))
    for method in experiment.methods:
        if isinstance(method.ranker, Raw) and method.ranker not in BASELINES:
            by_seed = [measurements.scores[method.setup, seed][method.ranker.proxy] for seed in seeds]
            yield from filter(None, [node_spread(method.label, layouts, by_seed)])


def node_spread(proxy: str, layouts: list[Layout], by_seed: list[list[Result]]) -> NodeSpread | None:
    """`by_seed` has one result an architecture, for each proxy seed. None if the proxy has no node values.

    A node's spread is sd(S) / mean(|S|) over the seeds. It is averaged within each architecture, and the
    intervals are over architectures. A node that is always zero, as on a dead edge, is left out.
    """
    (depth, _), places = align(layouts)
    nodes = []
    for position, ((segments, _), *results) in enumerate(zip(places, *by_seed, strict=True)):
        if all(result.values is not None for result in results):
            values = pd.DataFrame([result.values for result in results])
            spreads = values.std() / values.abs().mean()
            nodes.append(pd.DataFrame({"arch": position, "segment": segments, "spread": spreads}))
    if not nodes:
        return None
    table = pd.concat(nodes).dropna()

    def mean(some: pd.DataFrame) -> np.ndarray:
        return some.groupby("arch")["spread"].mean().to_numpy()

    by_depth = [mean_over(mean(table[table["segment"] == segment])) for segment in range(depth)]
    overall = mean_over(mean(table))
    return NodeSpread(proxy=proxy, by_depth=by_depth, overall=overall) if overall else None
