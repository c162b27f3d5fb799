"""Methods that do not search. Their networks are trained by the same recipe as a found cell."""

from functools import cache
from itertools import product

from harness.hashing import derive_seed
from harness.results import Found
from harness.searchers.base import Searcher
from harness.spaces.nb201_cell import CANDIDATES, EDGES, is_connected, to_text
from harness.training.jobs import RESNET18, Context, SearchJob


@cache
def connected_cells() -> tuple[str, ...]:
    return tuple(to_text(cell) for cell in product(CANDIDATES, repeat=len(EDGES)) if is_connected(cell))


class RandomCell(Searcher):
    name = "random"
    description = "A cell drawn uniformly from those with a path from input to output"

    def find(self, job: SearchJob, context: Context) -> Found:
        cells = connected_cells()
        return Found(architecture=cells[derive_seed("random cell", job.seed) % len(cells)])


class ResNet18(Searcher):
    name = "resnet18"
    description = "ResNet-18 with a 3 × 3 stem, as in MedMNIST's benchmark"

    def find(self, job: SearchJob, context: Context) -> Found:
        return Found(architecture=RESNET18)
