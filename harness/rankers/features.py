"""An architecture as a row of numbers, from its graph and its proxies."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.proxies import PROXIES, Proxy, ProxyName, Score
from harness.rankers.base import Evidence, Ranker
from harness.spaces.base import Space, align

PROXY_WEIGHT = 0.3
"""Of each proxy's total in a distance, where all the graph's features together have 1."""
FLOW_WEIGHT = 1.5
"""Of each figure of the flow, where each of the graph's has 1."""
Transform = Callable[[np.ndarray], np.ndarray]


class FeatureReader(Ranker):
    first_options = {"proxies"}

    proxies: list[ProxyName] = ["meco", "grad_norm"]

    def inputs(self) -> list[Proxy]:
        return [PROXIES[name] for name in dict.fromkeys(self.proxies)]

    def optional(self) -> list[str]:
        return self.proxies

    def encode(self, evidence: Evidence) -> np.ndarray:
        """(n, features): the graph's and the sizes, each proxy's shares by depth, and then their totals.

        All are standardised over the sample, which needs no label; those of proxies are ranked first. A
        degenerate score takes the lowest rank, and a breakdown fails its architecture.
        """
        space, architectures = evidence.space, evidence.architectures
        graph = standardise(graph_features(space, architectures))
        scores = [evidence.scores[proxy.name] for proxy in self.inputs()]
        shares = [ranked(_depth_shares(evidence, its)) for its in scores]
        weight = PROXY_WEIGHT * max(1, graph.shape[1]) ** 0.5
        totals = [weight * ranked(np.array([[score.value] for score in its])) for its in scores]
        features = np.column_stack([np.zeros(len(graph)), graph, *shares, *totals])  # Never without a column.
        for its in scores:
            features[[score.status.breakdown for score in its]] = np.nan
        return features


def graph_features(space: Space, architectures: Sequence[str]) -> np.ndarray:
    """(n, features), with the logarithms of the sizes."""
    sizes = np.log1p([space.sizes(arch, classes=10) for arch in architectures])
    return np.column_stack([[space.features(arch) for arch in architectures], np.nan_to_num(sizes)])


def flow_features(space: Space, architectures: Sequence[str]) -> np.ndarray:
    return np.array(list(map(space.flow, architectures)), float)


def standardise(columns: np.ndarray) -> np.ndarray:
    return standardiser(columns)(columns)


def standardiser(columns: np.ndarray) -> Transform:
    """By these rows' means and deviations, without the columns that are constant or repeat another."""
    varies = np.ptp(columns, axis=0) > 1e-9
    mean, std = columns[:, varies].mean(0), columns[:, varies].std(0)
    scaled = (columns[:, varies] - mean) / std
    distinct = {(column.round(6) + 0).tobytes(): position for position, column in enumerate(scaled.T)}
    return lambda rows: ((rows[:, varies] - mean) / std)[:, sorted(distinct.values())]


def ranked(columns: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata

    return standardise(rankdata(np.nan_to_num(columns, nan=-np.inf), axis=0))


def _depth_shares(evidence: Evidence, scores: Sequence[Score]) -> np.ndarray:
    """(n, segments): how a proxy's total is spread over the depth segments, if it has node values."""
    if all(score.nodes is None for score in scores):
        return np.zeros((len(scores), 0))
    (segments, _), places = align([evidence.space.layout(arch) for arch in evidence.architectures])
    sums = np.zeros((len(scores), segments))
    for row, score, (its_segments, _) in zip(sums, scores, places, strict=True):
        if score.nodes is not None and score.nodes.any():
            np.add.at(row, its_segments, score.nodes / np.abs(score.nodes).sum())
    return sums


def code_table(genomes: Sequence[list[list[str]]]) -> np.ndarray:
    """(n, positions): a code for each word, with each strand padded by −1 to its longest."""
    starts = np.cumsum([0, *np.max([list(map(len, strands)) for strands in genomes], axis=0)])
    table, codes = np.full((len(genomes), starts[-1]), -1, np.int32), dict[str, int]()
    for row, strands in zip(table, genomes, strict=True):
        for start, strand in zip(starts, strands, strict=False):
            row[start : start + len(strand)] = [codes.setdefault(word, len(codes)) for word in strand]
    return table
