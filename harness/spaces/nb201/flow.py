"""How much of a cell's output has come along each path, in an untrained network."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache, reduce
from operator import add

from harness.spaces.nb201.cell import EDGES, KERNEL_SIZES

POOLING_GAIN = 0.8
CONV_3, CONV_1, POOL = "nor_conv_3x3", "nor_conv_1x1", "avg_pool_3x3"
Path = tuple[tuple[str, int | None], ...]
"""Its operations but for skips. A convolution has its edge's number, as its weights are its own."""


def amplitudes(operations: tuple[str, ...]) -> dict[Path, float]:
    """Equal paths add up, and others are independent. Batch norm gives a convolution's output size 1."""
    vertices: list[dict[Path, float]] = [{(): 1}, {}, {}, {}]
    for edge, ((source, target), name) in enumerate(zip(EDGES, operations, strict=True)):
        for path, amplitude in vertices[source].items() if name != "none" else ():
            if name in KERNEL_SIZES:
                path, amplitude = (*path, (name, edge)), amplitude / math.hypot(*vertices[source].values())
            elif name == POOL:
                path, amplitude = (*path, (name, None)), amplitude * POOLING_GAIN
            vertices[target][path] = vertices[target].get(path, 0) + amplitude
    return vertices[-1]


def _add_up(terms: Iterable[float]) -> float:
    """Add from left to right. From Python 3.12 on, `sum` rounds otherwise, which would change stored keys."""
    return reduce(add, terms, 0)


@cache
def flow_features(operations: tuple[str, ...]) -> tuple[float, ...]:
    """Of a pruned cell: the gains of what passes no convolution, what the output has met, and sizes."""
    paths = amplitudes(operations)
    met = {path: Counter(name for name, _ in path) for path in paths}
    power, identity = _add_up(amplitude**2 for amplitude in paths.values()) or 1, paths.get((), 0)
    pooled = _add_up(amplitude for path, amplitude in paths.items() if set(met[path]) == {POOL})
    bare = identity + pooled
    features = [identity, identity == 0, identity == 1, identity > 1, identity / power**0.5]
    features += [pooled, pooled > 0, pooled / (bare or 1), bare, bare > 1, math.log1p(bare)]
    for group in ([CONV_3], [CONV_1], [POOL], [CONV_3, CONV_1], [CONV_3, CONV_1, POOL]):
        shares = [(paths[path] ** 2 / power, sum(met[path][name] for name in group)) for path in paths]
        features += [
            _add_up(share * count for share, count in shares),
            _add_up(share for share, count in shares if count),
        ]
    wide, narrow = operations.count(CONV_3), operations.count(CONV_1)
    reach = max((its[CONV_3] + its[POOL] for its in met.values()), default=0)
    return (
        *features,
        reach,
        math.log1p(9 * wide + narrow),
        math.log1p(wide + narrow),
        wide > 0,
        wide + narrow > 0,
    )
