"""The flow features of a NAS-Bench-101 cell say which operations its output has been through, on average."""

import numpy as np

from harness.spaces.nb101.cell import OPERATIONS, Graph

POOL = OPERATIONS.index("maxpool3x3")
EVER_POOLED = len(OPERATIONS)
JUST_POOLED = len(OPERATIONS) + 1


def flow_features(graph: Graph) -> list[float]:
    """Return the mean history of the cell's output, and some functions of its mean depth.

    A shortcut from input to output makes depth harmless. So the history is given three times: for any cell,
    then masked to zero unless there is a shortcut, and then masked to zero if there is one. The history says
    how often the signal has passed each operation, and how much of it was pooled. The shortcut here is an
    edge of the cell.
    """
    history = _mean_history(graph)
    has_shortcut = (0, graph.output) in graph.edges
    zeros = np.zeros_like(history)
    history_with_shortcut = history if has_shortcut else zeros
    history_without_shortcut = zeros if has_shortcut else history

    convs_3x3, convs_1x1, pools = history[: len(OPERATIONS)]
    depth = convs_3x3 + convs_1x1 + pools
    depth_without_shortcut = np.float64(0) if has_shortcut else depth
    return [
        *history,
        *history_with_shortcut,
        *history_without_shortcut,
        depth,
        depth_without_shortcut,
        depth_without_shortcut**2,
        pools / (depth or 1),
        np.log1p(convs_3x3),
        np.log1p(convs_3x3 + convs_1x1),
        convs_3x3 > 0,
    ]


def _mean_history(graph: Graph) -> np.ndarray:
    """Describe the signal that reaches the output from the inner vertices, if each averages its inputs.

    Returns:
        The mean number of times that the signal has passed each of `OPERATIONS`, the share of it that was
        ever pooled, and the share whose last operation was pooling.
    """
    histories = {0: np.zeros(len(OPERATIONS) + 2)}
    for vertex, code in enumerate(graph.operation_codes, start=1):
        history = np.mean([histories[source] for source in graph.sources(vertex)], axis=0)
        history[code] += 1
        if code == POOL:
            history[EVER_POOLED] = 1
            history[JUST_POOLED] = 1
        else:
            history[JUST_POOLED] = 0
        histories[vertex] = history
    output_histories = [histories[vertex] for vertex in graph.inner_sources(graph.output)]
    if not output_histories:
        return histories[0]
    return np.mean(output_histories, axis=0)
