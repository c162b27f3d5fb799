"""The flow features of a NAS-Bench-201 cell say how much of its output comes along each kind of path.

They model an untrained network. A path's amplitude is the size of the signal that it brings to the output,
for an input of size 1. A path's power is its squared amplitude.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache, reduce
from operator import add

from harness.spaces.nb201.cell import EDGES, KERNEL_SIZES, OUTPUT_VERTEX

POOLING_GAIN = 0.8
"""Average pooling is taken to multiply a signal's amplitude by this factor."""
CONV_3X3 = "nor_conv_3x3"
CONV_1X1 = "nor_conv_1x1"
POOL = "avg_pool_3x3"
OPERATION_GROUPS = ([CONV_3X3], [CONV_1X1], [POOL], [CONV_3X3, CONV_1X1], [CONV_3X3, CONV_1X1, POOL])
Path = tuple[tuple[str, int | None], ...]
"""A path lists its operations but for skips. A convolution has its edge's index, since its weights differ."""


def amplitudes(operations: tuple[str, ...]) -> dict[Path, float]:
    """Return the amplitude with which each path reaches the cell's output.

    Equal paths carry the same signal, so their amplitudes add. Different paths are independent, so their
    powers add. The batch norm after a convolution scales the sum of all paths through it to size 1. An
    amplitude is the modelled size of a signal in the untrained cell, for an input of size 1, and a power is
    its square. A path lists its operations but for skips. A convolution is listed with its edge's index,
    since each has its own weights.
    """
    paths_to: list[dict[Path, float]] = [{(): 1}, {}, {}, {}]
    for edge_index, ((source, target), name) in enumerate(zip(EDGES, operations, strict=True)):
        if name == "none":
            continue
        for path, amplitude in paths_to[source].items():
            if name in KERNEL_SIZES:
                path = (*path, (name, edge_index))
                amplitude /= math.hypot(*paths_to[source].values())
            elif name == POOL:
                path = (*path, (name, None))
                amplitude *= POOLING_GAIN
            paths_to[target][path] = paths_to[target].get(path, 0) + amplitude
    return paths_to[OUTPUT_VERTEX]


@cache
def flow_features(operations: tuple[str, ...]) -> tuple[float, ...]:
    """Return the flow features of a pruned cell.

    They describe, in this order, the signal that passes no convolution, the operations that the output has
    passed, the receptive field, and the number of convolutions. A path's amplitude, or gain, is the modelled
    size of the signal that it brings to the output, and its power is the square of that. The empty path is
    the one of skip connections alone.
    """
    path_amplitudes = amplitudes(operations)
    path_counts = {path: Counter(name for name, _ in path) for path in path_amplitudes}
    total_power = _sum_in_order(amplitude**2 for amplitude in path_amplitudes.values()) or 1

    identity_gain = path_amplitudes.get((), 0)
    pooling_only_paths = [path for path, counts in path_counts.items() if set(counts) == {POOL}]
    pooled_gain = _sum_in_order(path_amplitudes[path] for path in pooling_only_paths)
    features = _convolution_free_features(identity_gain, pooled_gain, total_power)

    power_shares = [amplitude**2 / total_power for amplitude in path_amplitudes.values()]
    for group in OPERATION_GROUPS:
        group_counts = [sum(counts[name] for name in group) for counts in path_counts.values()]
        shares_and_counts = list(zip(power_shares, group_counts, strict=True))
        mean_count = _sum_in_order(share * count for share, count in shares_and_counts)
        share_through_group = _sum_in_order(share for share, count in shares_and_counts if count > 0)
        features += [mean_count, share_through_group]

    receptive_radius = max((counts[CONV_3X3] + counts[POOL] for counts in path_counts.values()), default=0)
    convs_3x3 = operations.count(CONV_3X3)
    convs_1x1 = operations.count(CONV_1X1)
    return (
        *features,
        receptive_radius,
        math.log1p(9 * convs_3x3 + convs_1x1),
        math.log1p(convs_3x3 + convs_1x1),
        convs_3x3 > 0,
        convs_3x3 + convs_1x1 > 0,
    )


def _convolution_free_features(identity_gain: float, pooled_gain: float, total_power: float) -> list[float]:
    """Describe the part of a cell's output that has passed no convolution, and so no batch norm.

    Args:
        identity_gain: The amplitude that arrives through skip connections alone.
        pooled_gain: The amplitude that arrives through pooling, with or without skip connections.
        total_power: The power of the whole output.
    """
    total_gain = identity_gain + pooled_gain
    return [
        identity_gain,
        identity_gain == 0,
        identity_gain == 1,
        identity_gain > 1,
        identity_gain / total_power**0.5,
        pooled_gain,
        pooled_gain > 0,
        pooled_gain / (total_gain or 1),
        total_gain,
        total_gain > 1,
        math.log1p(total_gain),
    ]


def _sum_in_order(terms: Iterable[float]) -> float:
    """Add from left to right. From Python 3.12 on, `sum` rounds otherwise, which would change stored keys."""
    return reduce(add, terms, 0)
