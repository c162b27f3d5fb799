"""This module describes the paths through a cell's graph in numbers, for learned rankers.

Vertex 0 is the input. Edges come sorted by source or by target, so one pass over them follows every path.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations, pairwise, product

import numpy as np

Edge = tuple[int, int, str | None]
"""An edge is (source, target, operation). One without an operation is a plain wire, and adds no length."""
Path = tuple[str, ...]
"""A path is the sequence of the operations on it."""
NO_PATH = 8
"""This length is greater than any path's, and stands for the shortest path where there is none."""
UNREACHED = (NO_PATH, -1, 0)
"""A vertex that no path reaches has this shortest length, longest length and number of paths."""
SKIP = "skip"


def graph_features(edges: Sequence[Edge], operations: Sequence[str], output: int) -> list[float]:
    """Return a cell's subset features, followed by its route features.

    The subset features describe the graphs that keep only some of the operations. The route features describe
    the operations that a signal meets along the paths. A plain wire is an edge with no operation.

    Args:
        edges: The cell's edges.
        operations: All operations of the space. One with "skip" in its name is the identity, and counts as a
            plain wire in the route features.
        output: The number of the output vertex.
    """
    edges_with_wires = [
        (source, target, None if name and SKIP in name else name) for source, target, name in edges
    ]
    operations_without_skip = [name for name in operations if SKIP not in name]
    return [
        *subset_features(edges, operations, output),
        *route_features(edges_with_wires, operations_without_skip, output),
    ]


def subset_features(edges: Sequence[Edge], operations: Sequence[str], output: int) -> list[int]:
    """Return each operation's count, and then five figures for each non-empty subset of the operations.

    As in GRAF (Kadlecová et al., 2024), the figures describe the graph that has only the subset's edges. They
    are the lengths of its shortest and longest path, its number of paths, and the numbers of edges that leave
    the input and enter the output. An edge with no operation belongs to every such graph.
    """
    features = [sum(name == operation for _, _, name in edges) for operation in operations]
    for size in range(1, len(operations) + 1):
        for subset in combinations(operations, size):
            subgraph = [edge for edge in edges if edge[2] is None or edge[2] in subset]
            features += [*_path_lengths_and_count(subgraph, output), *_end_degrees(subgraph, output)]
    return features


def route_features(edges: Sequence[Edge], operations: Sequence[str], output: int) -> list[float]:
    """Describe the operations that a signal meets on its way through a cell.

    A cell acts much as the ensemble of its paths. Operations are counted in groups: each one alone, all that
    have "conv" in their name, and all together.

    Returns:
        Five runs of features.

        1. For each group, its lowest count on any path.
        2. For each group, its highest count on any path.
        3. For each group, its mean count, and the shares of paths that have it, begin with it, end with it.
        4. The same four means, with each path weighted by its share of the output.
        5. For each ordered pair of operations, the share of paths that have the two in a row.
    """
    weighted_paths = _weighted_paths(edges, output) or [((), 0)]
    paths, output_shares = zip(*weighted_paths, strict=True)
    groups = [{name} for name in operations]
    groups.append({name for name in operations if "conv" in name})
    groups.append(set(operations))

    occurrences = np.array([[_occurrences(path, group) for group in groups] for path in paths], float)
    counts = occurrences[..., 0]  # The shape is (paths, groups).
    figures_by_path = occurrences.reshape(len(paths), -1)

    paths_with_pair = Counter(pair for path in paths for pair in set(pairwise(path)))
    pair_shares = [paths_with_pair[pair] / len(paths) for pair in product(operations, operations)]
    return np.concatenate(
        [counts.min(0), counts.max(0), figures_by_path.mean(0), output_shares @ figures_by_path, pair_shares]
    ).tolist()


def _path_lengths_and_count(edges: Collection[Edge], output: int) -> tuple[int, int, int]:
    """Return the lengths of the shortest and the longest path from input to output, and the paths' number.

    An edge with no operation adds no length. `UNREACHED` holds the figures for a vertex that no path reaches.
    The edges must be sorted by source or by target, so that one pass follows every path.
    """
    summaries = {0: (0, 0, 1)}  # Each vertex that the input reaches has these three figures.
    for source, target, name in edges:
        if source in summaries:
            length = 0 if name is None else 1
            source_shortest, source_longest, source_count = summaries[source]
            shortest, longest, count = summaries.get(target, UNREACHED)
            summaries[target] = (
                min(shortest, source_shortest + length),
                max(longest, source_longest + length),
                count + source_count,
            )
    return summaries.get(output, UNREACHED)


def _end_degrees(edges: Collection[Edge], output: int) -> tuple[int, int]:
    """Count the edges that leave the input, and those that enter the output.

    A plain wire into the output counts only if it comes from the input or from a vertex that an edge enters.
    A plain wire is an edge with no operation.
    """
    fed_vertices = {0} | {target for _, target, _ in edges}
    leaving_input = entering_output = 0
    for source, target, name in edges:
        if source == 0:
            leaving_input += 1
        if target == output and (name is not None or source in fed_vertices):
            entering_output += 1
    return leaving_input, entering_output


def _weighted_paths(edges: Sequence[Edge], output: int) -> list[tuple[Path, float]]:
    """List the paths from input to output, each with its share of the output if vertices average inputs."""
    paths_to: dict[int, list[tuple[Path, float]]] = {0: [((), 1)]}
    in_degrees = Counter(target for _, target, _ in edges)
    for source, target, name in edges:
        target_paths = paths_to.setdefault(target, [])
        for path, share in paths_to.get(source, []):
            extended = (*path, name) if name else path
            target_paths.append((extended, share / in_degrees[target]))
    return paths_to.get(output, [])


def _occurrences(path: Path, group: set[str]) -> tuple[int, bool, bool, bool]:
    """Count a path's operations in `group`, and tell whether any is, the first is, and the last is."""
    if not path:
        return 0, False, False, False
    in_group = [name in group for name in path]
    return sum(in_group), any(in_group), in_group[0], in_group[-1]
