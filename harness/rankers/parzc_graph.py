"""This module holds ParZC as its authors ran it on NAS-Bench-101 and 201, with the cell's graph as input."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harness.core.errors import HarnessError
from harness.proxies import Proxy
from harness.rankers.base import Evidence, NodeWiseProxy
from harness.rankers.parzc import ABLATION_OPTIONS, Parzc
from harness.spaces.base import Space, TokenGraph

if TYPE_CHECKING:
    from harness.rankers.fitting import Scorer


class ParzcGraph(Parzc):
    """ParzcGraph joins ParZC's mixer with a graph transformer. With no proxies it reads the graph alone."""

    name = "parzc-graph"
    description = "ParZC with its authors' graph transformer, on nb101, nb201 and macro (Dong et al., 2024)"
    caveat = (
        "parzc-graph is far smaller than its authors' network. Its size was chosen on development "
        "architectures of NAS-Bench-101 and 201. With no proxies it is the graph transformer alone, and "
        "parzc is the mixer alone."
    )
    version = 1
    options_always_in_key = set()

    proxies: list[NodeWiseProxy] = Parzc().proxies

    def control(self) -> Parzc:
        """Return the ranker with which this one is compared, to show what one of its parts adds.

        The complete model joins a graph transformer, which reads the cell, with an MLP-Mixer, which reads
        proxies' node values. It is compared with `Parzc`, the MLP-Mixer alone. An ablation, which has no
        proxies or changes `loss`, `mixer` or `bayesian`, is compared with the complete model.
        """
        ablated_options = ABLATION_OPTIONS if self.proxies else ABLATION_OPTIONS | {"proxies"}
        other_options = self.model_dump(exclude=ablated_options)
        complete = ParzcGraph(**other_options)
        return Parzc(**other_options) if complete == self else complete

    def inputs(self) -> list[Proxy]:
        """Return Parzc's inputs. With no `proxies` the ranker reads only the cell's graph, and needs none."""
        return super().inputs() if self.proxies else []

    def check(self, evidence: Evidence) -> None:
        """Refuse a space that cannot describe an architecture as one small graph of operations."""
        _token_graph(evidence.space, evidence.architectures[0])

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Pack each architecture's graph and node values into (n, tokens + segments, 1 + width).

        A token's row holds its operation, counted from one, and then its row of the adjacency matrix. A
        depth segment's row holds a zero, and then Parzc's features. Short rows are padded with zeros.
        """
        graphs = [_token_graph(evidence.space, arch) for arch in evidence.architectures]
        node_values = super().encode(evidence) if self.proxies else np.zeros((len(graphs), 0, 0))
        token_count = len(graphs[0].operations)
        _, segment_count, segment_features = node_values.shape
        width = max(token_count, segment_features)
        features = np.zeros((len(graphs), token_count + segment_count, 1 + width), np.float32)
        features[:, token_count:, 1 : 1 + segment_features] = node_values
        for rows, (operations, links) in zip(features, graphs, strict=True):
            rows[:token_count, 0] = np.add(operations, 1)
            for source, target in links:
                rows[source, 1 + target] = 1
        return features

    def build_network(self, example: np.ndarray) -> Scorer:
        """Return an untrained hybrid network that fits `example`, which holds one architecture's features.

        The network is a graph transformer joined with an MLP-Mixer. `example` has a row for each token, which
        is one operation of the graph, and then a row of node values for each segment.
        """
        from harness.rankers.graph_transformer import HybridNetwork

        token_count = int(np.count_nonzero(example[:, 0]))  # Only a token's row starts with a nonzero.
        segment_count = len(example) - token_count
        return HybridNetwork(token_count, segment_count, example.shape[1] - 1, self.mixer, self.bayesian)


def _token_graph(space: Space, arch: str) -> TokenGraph:
    """Return the architecture's operations and the links between them, or raise if its space has none."""
    graph = space.token_graph(arch)
    if graph is None:
        raise HarnessError(f"{space.name} has no graph for parzc-graph to read. Use parzc.")
    return graph
