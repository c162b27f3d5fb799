"""This module measures how much a proxy's node values vary between draws of weights and batch, by depth."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.execution.task import Result
from harness.experiments.ranking.rows import NodeSpread
from harness.experiments.sample.measuring import Measurements
from harness.experiments.sample.methods import BASELINES
from harness.rankers import Raw
from harness.spaces.layout import Layout, align_layouts
from harness.stats.interval import Interval, mean_with_interval


def measure_node_spreads(measurements: Measurements) -> Iterator[NodeSpread]:
    """Yield the spread of each raw proxy of the suite that has node values, apart from the baselines.

    A node's spread is the standard deviation of its value between draws, over its mean absolute value.
    """
    experiment = measurements.experiment
    draws = experiment.suite.settings.draws
    layouts = [experiment.space.layout(arch) for arch in experiment.architectures]
    for method in experiment.methods:
        if not isinstance(method.ranker, Raw) or method.ranker in BASELINES:
            continue
        results_by_draw = [measurements.scores[method.setup, draw][method.ranker.proxy] for draw in draws]
        if spread := node_spread(method.label, layouts, results_by_draw):
            yield spread


def node_spread(proxy: str, layouts: list[Layout], results_by_draw: list[list[Result]]) -> NodeSpread | None:
    """Return one proxy's spread, overall and in each depth segment, or None if it has no node values.

    Each draw has one result for each architecture, in the order of `layouts`. The spread of a node with the
    values S over the draws is sd(S) / mean(|S|). A node that is always zero, as on a dead edge, is left out.
    """
    (segment_count, _), node_positions = align_layouts(layouts)
    frames = []
    for position, (node_segments, _) in enumerate(node_positions):
        values_by_draw = [results[position].values for results in results_by_draw]
        if any(values is None for values in values_by_draw):
            continue
        node_values = pd.DataFrame(values_by_draw)
        spreads = node_values.std() / node_values.abs().mean()
        frames.append(pd.DataFrame({"arch": position, "segment": node_segments, "spread": spreads}))
    if not frames:
        return None
    nodes = pd.concat(frames).dropna()
    overall = _mean_spread(nodes)
    if not overall:
        return None
    by_depth = [_mean_spread(nodes[nodes["segment"] == segment]) for segment in range(segment_count)]
    return NodeSpread(proxy=proxy, by_depth=by_depth, overall=overall)


def _mean_spread(nodes: pd.DataFrame) -> Interval | None:
    """Average the nodes' spreads within each architecture, and return the mean and interval over those."""
    by_architecture: np.ndarray = nodes.groupby("arch")["spread"].mean().to_numpy()
    return mean_with_interval(by_architecture)
