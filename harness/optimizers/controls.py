"""Methods that do not search. Their networks are trained by the same recipe as a found cell."""

from abc import abstractmethod

from harness.core.hashing import derive_seed
from harness.optimizers.base import Found, Optimizer, SearchJob
from harness.spaces.nb201.cell import connected_cells
from harness.training.jobs import RESNET18, Context


class Control(Optimizer):
    @abstractmethod
    def fixed(self, job: SearchJob) -> str: ...

    def find(self, job: SearchJob, context: Context) -> Found:
        return Found(architecture=self.fixed(job))


class RandomCell(Control):
    name = "random"
    description = "A cell drawn uniformly from those with a path from input to output"

    def fixed(self, job: SearchJob) -> str:
        cells = connected_cells()
        return cells[derive_seed("random cell", job.seed) % len(cells)]


class ResNet18(Control):
    name = "resnet18"
    description = "ResNet-18 with a 3 × 3 stem, as in MedMNIST's benchmark"

    def fixed(self, job: SearchJob) -> str:
        return RESNET18
