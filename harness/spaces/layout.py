"""A layout places a network's nodes on a grid, so that per-node scores of different networks line up.

A node is a convolution or a linear layer. The grid has a row for each segment, which is one step in depth,
such as a cell or a block. Its columns are slots, such as the edges of a cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

Stage = list[list[int]]
"""A stage is a run of segments. It lists, for each segment, the slots that the segment's nodes fill."""


@dataclass(frozen=True)
class Layout:
    """A Layout says where each node of one network sits on the grid.

    All networks of a space have the same number of stages, by which those of different depths are aligned.
    """

    stages: tuple[int, ...]
    """Each entry is the number of segments in one stage."""
    slots: int
    """Every segment has this many slots, of which some may be empty."""
    places: tuple[tuple[int, int, int], ...]
    """Each node has a (stage, segment within the stage, slot). The order is that of the network's layers."""

    @classmethod
    def from_stages(cls, stages: list[Stage], slots: int) -> Self:
        """Make a layout from the slots that are filled in each segment of each stage.

        A stage is a run of segments. It lists, for each of them, the slots that hold a node.

        Example:
            >>> Layout.from_stages([[[0]], [[0, 1], [1]]], slots=2)
            Layout(stages=(1, 2), slots=2, places=((0, 0, 0), (1, 0, 0), (1, 0, 1), (1, 1, 1)))
        """
        places = []
        for stage, segments in enumerate(stages):
            for segment, filled_slots in enumerate(segments):
                places += [(stage, segment, slot) for slot in filled_slots]
        return cls(tuple(map(len, stages)), slots, tuple(places))


def align_layouts(layouts: Sequence[Layout]) -> tuple[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]]:
    """Put networks of different depths on one grid, in which each stage is padded to its longest.

    A stage is a run of segments, and all networks of a space have equally many stages.

    Args:
        layouts: The layouts of some networks of one space.

    Returns:
        The grid's shape, as (segments, slots), and for each layout the rows and the columns of its nodes.

    Example:
        The last node of both networks lands in row 2.

        >>> shallow, deep = Layout.from_stages([[[0]], [[0]]], 1), Layout.from_stages([[[0], [0]], [[0]]], 1)
        >>> _, positions = align_layouts([shallow, deep])
        >>> [rows.tolist() for rows, columns in positions]
        [[0, 2], [0, 1, 2]]
    """
    stage_lengths = np.max([layout.stages for layout in layouts], axis=0)
    *stage_starts, total_segments = np.cumsum([0, *stage_lengths])
    positions = []
    for layout in layouts:
        stages, segments, slots = np.array(layout.places).T
        positions.append((np.take(stage_starts, stages) + segments, slots))
    total_slots = max(layout.slots for layout in layouts)
    return (total_segments, total_slots), positions
