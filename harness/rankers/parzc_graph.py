"""ParZC as its authors ran it on NAS-Bench-101 and 201: with the cell's graph beside the node values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harness.core.errors import HarnessError
from harness.proxies import Proxy
from harness.rankers.base import Evidence, NodeWiseProxy
from harness.rankers.parzc import ABLATIONS, Parzc
from harness.spaces.base import Space, Tokens

if TYPE_CHECKING:
    from harness.rankers.fitting import Scorer


class ParzcGraph(Parzc):
    name = "parzc-graph"
    description = "ParZC with its authors' graph transformer, on nb101, nb201 and macro (Dong et al., 2024)"
    caveat = (
        "parzc-graph is far smaller than its authors' network. Its size was chosen on development cells of "
        "NAS-Bench-101 and 201. With no proxies it is the graph's half alone, and parzc is the other half."
    )
    version = 1
    first_options = set()

    proxies: list[NodeWiseProxy] = Parzc().proxies

    def control(self) -> Parzc:
        """The whole for a variant, and the mixer alone for the whole."""
        kept = self.model_dump(exclude=ABLATIONS | (set() if self.proxies else {"proxies"}))
        return Parzc(**kept) if ParzcGraph(**kept) == self else ParzcGraph(**kept)

    def inputs(self) -> list[Proxy]:
        return super().inputs() if self.proxies else []

    def check(self, evidence: Evidence) -> None:
        _tokens(evidence.space, evidence.architectures[0])

    def encode(self, evidence: Evidence) -> np.ndarray:
        """(n, tokens + segments, 1 + width), padded by zeros.

        A token has its operation, counted from one, and its row of the adjacency matrix. A segment has a
        zero, and parzc's features.
        """
        graphs = [_tokens(evidence.space, arch) for arch in evidence.architectures]
        nodes = super().encode(evidence) if self.proxies else np.zeros((len(graphs), 0, 0))
        tokens, (_, segments, width) = len(graphs[0].operations), nodes.shape
        features = np.zeros((len(graphs), tokens + segments, 1 + max(tokens, width)), np.float32)
        features[:, tokens:, 1 : 1 + width] = nodes
        for rows, (operations, links) in zip(features, graphs, strict=True):
            rows[:tokens, 0] = np.add(operations, 1)
            for source, target in links:
                rows[source, 1 + target] = 1
        return features

    def network(self, features: np.ndarray) -> Scorer:
        from harness.rankers.graph_transformer import Hybrid

        tokens = int(np.count_nonzero(features[:, 0]))
        return Hybrid(tokens, len(features) - tokens, features.shape[1] - 1, self.mixer, self.bayesian)


def _tokens(space: Space, arch: str) -> Tokens:
    if (tokens := space.token_graph(arch)) is None:
        raise HarnessError(f"{space.name} has no graph for parzc-graph to read. Use parzc.")
    return tokens
