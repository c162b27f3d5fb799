"""How a network is trained: the optimiser, its rate at each step, and the loss of a batch."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.training.batches import Batch, mix
from harness.training.jobs import Job

WARM_UP = 10 / 300
"""As a share of the epochs."""
FIRST_RATE = 0.01
"""As a share of the peak."""
LABEL_SMOOTHING = 0.1
FAST_WARM_UP = 0.2
"""As a share of the steps."""


def retraining_rate(peak: float, epoch: int, epochs: int) -> float:
    """A straight climb, then half a cosine down to zero."""
    warm_up = math.ceil(round(WARM_UP * epochs, 9))
    if epoch < warm_up:
        return peak * (FIRST_RATE + (1 - FIRST_RATE) * epoch / warm_up)
    return peak * (1 + math.cos(math.pi * (epoch - warm_up) / (epochs - warm_up))) / 2


def one_cycle(peak: float, step: int, steps: int) -> float:
    """A straight climb and a straight fall, read at the middle of each step."""
    progress = (step + 0.5) / steps
    return peak * min(progress / FAST_WARM_UP, (1 - progress) / (1 - FAST_WARM_UP))


def gains_from_bfloat16(device: str) -> bool:
    """Where it is only emulated, it is several times slower."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class TrainingRecipe(ABC):
    job: Job
    device: str

    @property
    def bfloat16(self) -> bool:
        return False

    @abstractmethod
    def optimiser(self, model: nn.Module) -> torch.optim.Optimizer: ...

    @abstractmethod
    def rate(self, step: int) -> float:
        """`step` counts from zero, across the epochs."""

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16)

    def prepare(self, batch: Batch, random: np.random.Generator) -> Batch:
        return batch

    def loss(self, model: nn.Module, batch: Batch, random: np.random.Generator) -> Tensor:
        inputs, targets = self.prepare(batch, random)
        with self.precision():
            logits = model(inputs)
        return functional.cross_entropy(logits.float(), targets, label_smoothing=LABEL_SMOOTHING)


class Paper(TrainingRecipe):
    """ZO-DARTS+'s, which is made for 300 epochs."""

    def optimiser(self, model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=3e-4)

    def rate(self, step: int) -> float:
        return retraining_rate(self.job.learning_rate, step // self.job.steps_per_epoch, self.job.epochs)

    def prepare(self, batch: Batch, random: np.random.Generator) -> Batch:
        return mix(batch[0], functional.one_hot(batch[1], self.job.classes).float(), random)


class Fast(TrainingRecipe):
    """For a few hundred steps. It was chosen on validation images; docs/training.md says how."""

    @cached_property
    def bfloat16(self) -> bool:
        return gains_from_bfloat16(self.device)

    def optimiser(self, model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), weight_decay=0.05, fused=True)

    def rate(self, step: int) -> float:
        return one_cycle(self.job.learning_rate, step, self.job.epochs * self.job.steps_per_epoch)


RECIPES: dict[str, type[TrainingRecipe]] = {"paper": Paper, "fast": Fast}
