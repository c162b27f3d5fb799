"""This module turns an architecture into a row of numbers, from its graph and its proxy scores."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.proxies import PROXIES, Proxy, ProxyName, Score
from harness.rankers.base import Evidence, Ranker
from harness.spaces.base import Space
from harness.spaces.layout import align_layouts

PROXY_WEIGHT = 0.3
"""Each proxy's total has this weight in a distance, where all the graph features together have weight 1."""
FLOW_WEIGHT = 1.5
"""Each flow feature has this weight in a distance, where each graph feature has weight 1."""
Transform = Callable[[np.ndarray], np.ndarray]


class FeatureReader(Ranker):
    """A FeatureReader describes each architecture by features of its graph and of a few proxies."""

    options_always_in_key = {"proxies"}

    proxies: list[ProxyName] = ["meco", "grad_norm"]

    def inputs(self) -> list[Proxy]:
        """Return the proxies that the option `proxies` names, each once."""
        return [PROXIES[name] for name in dict.fromkeys(self.proxies)]

    def optional(self) -> list[str]:
        """Name every proxy as dispensable, since the features of the graph are enough to rank by."""
        return self.proxies

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Return (n, features): the graph features, each proxy's shares by depth, and the proxies' totals.

        Every column is standardised over the sample, which needs no label. The proxies' columns are turned
        into ranks first. A degenerate score takes the lowest rank, and an architecture on which a proxy
        broke down gets a row of NaN.
        """
        graph = standardise(graph_features(evidence.space, evidence.architectures))
        total_weight = PROXY_WEIGHT * max(1, graph.shape[1]) ** 0.5
        depth_shares = []
        totals = []
        broke_down = np.zeros(len(graph), bool)
        for proxy in self.inputs():
            scores = evidence.scores[proxy.name]
            depth_shares.append(standardised_ranks(_depth_shares(evidence, scores)))
            values = np.array([[score.value] for score in scores])
            totals.append(total_weight * standardised_ranks(values))
            broke_down |= [score.status.breakdown for score in scores]
        zeros = np.zeros(
            len(graph)
        )  # This leaves one column even if all the others are constant and dropped.
        features = np.column_stack([zeros, graph, *depth_shares, *totals])
        features[broke_down] = np.nan
        return features


def graph_features(space: Space, architectures: Sequence[str]) -> np.ndarray:
    """Return (n, features): the space's features of each graph, then the logarithms of params and flops.

    The sizes are those for ten classes, whatever the data set. An unknown size becomes 0.
    """
    log_sizes = np.log1p([space.sizes(arch, classes=10) for arch in architectures])
    return np.column_stack([[space.features(arch) for arch in architectures], np.nan_to_num(log_sizes)])


def flow_features(space: Space, architectures: Sequence[str]) -> np.ndarray:
    """Return the (n, features) flow, which describes how a signal propagates through each architecture."""
    return np.array([space.flow(arch) for arch in architectures], float)


def standardise(features: np.ndarray) -> np.ndarray:
    """Scale each column to mean 0 and deviation 1, and drop the columns that are constant or duplicates."""
    return standardiser(features)(features)


def standardiser(features: np.ndarray) -> Transform:
    """Return a function that standardises any rows with the means and deviations of these (n, features).

    The function drops each column that is constant here, and keeps only the last of columns that are equal
    here once they are scaled.
    """
    varies = np.ptp(features, axis=0) > 1e-9
    mean = features[:, varies].mean(axis=0)
    std = features[:, varies].std(axis=0)
    scaled = (features[:, varies] - mean) / std
    position_by_content = {}
    for position, column in enumerate(scaled.T):
        content = (column.round(6) + 0).tobytes()  # Adding 0 turns −0.0 into 0.0, whose bytes differ.
        position_by_content[content] = position
    distinct_columns = sorted(position_by_content.values())

    def transform(rows: np.ndarray) -> np.ndarray:
        return ((rows[:, varies] - mean) / std)[:, distinct_columns]

    return transform


def standardised_ranks(features: np.ndarray) -> np.ndarray:
    """Replace each column by its standardised ranks. NaN takes the lowest rank."""
    from scipy.stats import rankdata

    return standardise(rankdata(np.nan_to_num(features, nan=-np.inf), axis=0))


def _depth_shares(evidence: Evidence, scores: Sequence[Score]) -> np.ndarray:
    """Return the (n, segments) share of one proxy's node values that falls in each depth segment.

    A proxy that has no node values gets no columns.
    """
    if all(score.nodes is None for score in scores):
        return np.zeros((len(scores), 0))
    layouts = [evidence.space.layout(arch) for arch in evidence.architectures]
    (segment_count, _), node_positions = align_layouts(layouts)
    shares = np.zeros((len(scores), segment_count))
    for row, score, (node_segments, _) in zip(shares, scores, node_positions, strict=True):
        if score.nodes is not None and score.nodes.any():
            np.add.at(row, node_segments, score.nodes / np.abs(score.nodes).sum())
    return shares


def code_table(genomes: Sequence[list[list[str]]]) -> np.ndarray:
    """Encode genomes as an (n, positions) integer array, in which equal choices get equal codes.

    A genome describes one architecture as a list of strands, each of which is a list of choices. Each
    strand is padded with −1 to its greatest length, so that a column means the same in every row.

    Example:
        >>> code_table([[["conv"], ["pool"]], [["pool", "conv"], ["pool"]]]).tolist()
        [[0, -1, 1], [1, 0, 1]]
    """
    strand_lengths = [[len(strand) for strand in genome] for genome in genomes]
    strand_starts = np.cumsum([0, *np.max(strand_lengths, axis=0)])
    table = np.full((len(genomes), strand_starts[-1]), -1, np.int32)
    codes: dict[str, int] = {}
    for row, genome in zip(table, genomes, strict=True):
        for start, strand in zip(strand_starts, genome, strict=False):
            row[start : start + len(strand)] = [codes.setdefault(choice, len(codes)) for choice in strand]
    return table
