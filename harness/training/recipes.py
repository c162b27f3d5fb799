"""Recipes, which say how a network is trained: the weight optimizer, its schedule, and a batch's loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.training.augmentation import Batch, mixup_or_cutmix, shift_slightly, sometimes_cutmix
from harness.training.jobs import Job

PAPER_WARM_UP = 10 / 300
"""The paper's recipe raises its learning rate during this share of the epochs."""
PAPER_FIRST_RATE = 0.01
"""The paper's recipe starts at this share of its peak learning rate."""
FAST_WARM_UP = 0.2
"""The fast recipe raises its learning rate during this share of the steps."""
LABEL_SMOOTHING = 0.1


def warm_up_cosine(peak: float, epoch: int, epochs: int) -> float:
    """Return an epoch's learning rate, which rises linearly to `peak` and then follows a cosine to zero."""
    warm_up_epochs = math.ceil(round(PAPER_WARM_UP * epochs, 9))  # Rounding keeps 10.000…02 from becoming 11.
    if epoch < warm_up_epochs:
        return peak * (PAPER_FIRST_RATE + (1 - PAPER_FIRST_RATE) * epoch / warm_up_epochs)
    angle = math.pi * (epoch - warm_up_epochs) / (epochs - warm_up_epochs)
    return peak * (1 + math.cos(angle)) / 2


def one_cycle(peak: float, step: int, steps: int) -> float:
    """Return a step's learning rate, which rises linearly to `peak` and then falls linearly to zero."""
    progress = (step + 0.5) / steps  # At the middle of the step, so that no step has a rate of zero.
    rising = progress / FAST_WARM_UP
    falling = (1 - progress) / (1 - FAST_WARM_UP)
    return peak * min(rising, falling)


def gains_from_bfloat16(device: str) -> bool:
    """Return whether the device has instructions for bfloat16. Emulating them is several times slower."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class TrainingRecipe(ABC):
    """A TrainingRecipe gives the trainer its weight optimizer, learning rates, precision and loss.

    Example:
        >>> from harness.data.images.splits import Split
        >>> images = Split(np.zeros((10, 8, 8, 1), np.uint8), np.arange(10) % 2)
        >>> job = Job(images, images, 2, False, epochs=1, batch_size=2, learning_rate=0.8, seed=0)
        >>> recipe = RECIPES["fast"](job, "cpu")
        >>> [round(recipe.learning_rate(step), 2) for step in range(5)]
        [0.4, 0.7, 0.5, 0.3, 0.1]
    """

    job: Job
    device: str

    @property
    def bfloat16(self) -> bool:
        """If this is true, forward passes run in bfloat16. The weights stay in float32."""
        return False

    @abstractmethod
    def weight_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """Make the weight optimizer.

        Args:
            model: The network to train.

        Returns:
            An optimizer with one parameter group, whose learning rate the trainer sets before each step.
        """

    @abstractmethod
    def learning_rate(self, step: int) -> float:
        """Read the schedule.

        Args:
            step: The number of steps before this one, over all epochs.

        Returns:
            The step's learning rate.
        """

    def autocast(self) -> torch.autocast:
        """Return the context in which forward passes run at the recipe's precision."""
        return torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16)

    def mix_batch(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Return the batch after any augmentation that mixes images. By default there is none."""
        return batch

    def loss(self, model: Callable[[Tensor], Tensor], batch: Batch, rng: np.random.Generator) -> Tensor:
        """Return the model's cross-entropy on the mixed batch, with label smoothing, in float32."""
        inputs, targets = self.mix_batch(batch, rng)
        with self.autocast():
            logits = model(inputs)
        return functional.cross_entropy(logits.float(), targets, label_smoothing=LABEL_SMOOTHING)


class PaperRecipe(TrainingRecipe):
    """This is the recipe of the ZO-DARTS+ paper, which is made for 300 epochs."""

    def weight_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """Return the paper's SGD. It gets no learning rate, since the trainer sets one before each step."""
        return torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=3e-4)

    def learning_rate(self, step: int) -> float:
        """Return the step's rate, which changes once an epoch: a linear warm-up, and then a cosine decay."""
        epoch = step // self.job.steps_per_epoch
        return warm_up_cosine(self.job.learning_rate, epoch, self.job.epochs)

    def mix_batch(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Apply MixUp or CutMix to the batch. Its targets become class probabilities."""
        inputs, targets = batch
        return mixup_or_cutmix(inputs, functional.one_hot(targets, self.job.classes).float(), rng)


class FastRecipe(TrainingRecipe):
    """This recipe suits a few hundred steps. It was chosen on validation images; see docs/training.md."""

    @cached_property
    def bfloat16(self) -> bool:
        """Run forward passes in bfloat16 if the device has instructions for it."""
        return gains_from_bfloat16(self.device)

    def weight_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """Return AdamW. It gets no learning rate, since the trainer sets one before each step."""
        return torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), weight_decay=0.05, fused=True)

    def learning_rate(self, step: int) -> float:
        """Return the step's rate, which rises linearly to the job's rate and then falls linearly to zero."""
        return one_cycle(self.job.learning_rate, step, self.job.epochs * self.job.steps_per_epoch)

    def mix_batch(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Shift the images and apply CutMix, if the job asks for that. The targets become probabilities."""
        if not self.job.shift_and_mix:
            return batch
        inputs, targets = batch
        probabilities = functional.one_hot(targets, self.job.classes).float()
        return sometimes_cutmix(shift_slightly(inputs, rng), probabilities, rng)


RECIPES: dict[str, type[TrainingRecipe]] = {"paper": PaperRecipe, "fast": FastRecipe}
