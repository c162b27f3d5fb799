"""What a cell's output has passed through on average."""

import numpy as np

from harness.spaces.nb101.cell import OPERATIONS, Graph

POOL = OPERATIONS.index("maxpool3x3")


def flow_features(graph: Graph) -> list[float]:
    """Each operation's count, the share that was pooled and the share that was pooled last.

    A vertex averages its inputs. They are given apart for cells with and without a shortcut from input to
    output, which makes depth harmless.
    """
    met = {0: np.zeros(len(OPERATIONS) + 2)}
    for vertex, label in enumerate(graph.labels, start=1):
        met[vertex] = own = np.mean([met[source] for source in graph.sources(vertex)], axis=0)
        own[label] += 1
        own[-2:] = (1, 1) if label == POOL else (own[-2], 0)
    mean = np.mean([met[vertex] for vertex in graph.sources(graph.output) if vertex] or [met[0]], axis=0)
    (wide, narrow, pools), has_shortcut = mean[:3], (0, graph.output) in graph.edges
    depth = wide + narrow + pools
    unaided = depth * (not has_shortcut)
    depths = (
        depth,
        unaided,
        unaided**2,
        pools / (depth or 1),
        np.log1p(wide),
        np.log1p(wide + narrow),
        wide > 0,
    )
    return [*mean, *mean * has_shortcut, *mean * (not has_shortcut), *depths]
