"""The experiment behind the `search` command: one method under one seed, within a user's limits."""

from dataclasses import replace
from typing import Any

from harness.core.options import check_arguments
from harness.evaluators.training import within_limits
from harness.experiments.search.experiment import SearchExperiment, SearchSettings
from harness.experiments.search.suite import SearchSuite
from harness.optimizers import Optimizer
from harness.spaces.sizes import Limits
from harness.training.jobs import FAST_EPOCH_IMAGES, RESNET18, Job
from harness.training.shrinking import SMALLEST_CELL

RETRAINING_EPOCHS_PER_EPOCH = 6  # The paper retrains for 300 epochs after a search of 50.
MAX_FAST_EPOCHS = 120
MAX_FAST_IMAGES = 60 * FAST_EPOCH_IMAGES
"""By default, the fast recipe draws at most this many images in all, which bounds the time of a training."""
MIN_PASSES_TO_AUGMENT = 60
"""Augmentation was shown to help a training that passes over its images this often. See docs/training.md."""
CPU_DEFAULTS = {"recipe": "fast", "skeleton": "compact"}


class OneSearch(SearchExperiment):
    """This experiment runs a single search. `keys` are those of a search suite."""

    def __init__(
        self, images: str, optimizer: Optimizer, seed: int, keys: dict[str, Any], limits: Limits
    ) -> None:
        """Set up one search on `images`, and refuse size limits that no network could meet.

        `keys` are settings, as a search suite spells them, and the defaults suit a CPU. Unless they say
        otherwise, the found cell is retrained for a multiple of the search's epochs. `limits` bound the final
        network's parameters and FLOPs.
        """
        keys = CPU_DEFAULTS | keys | {"seeds": [seed]}
        settings = check_arguments(SearchSettings, keys)
        super().__init__(SearchSuite("search", "", "", settings), [optimizer], images)
        (self.optimizer,) = self.methods
        self.seed = seed
        self.limits = limits
        # `fixed` names the network of a method that does not search. ResNet-18 itself must then fit the
        # limits. For any other method, it is enough that the smallest cell does.
        is_resnet = self.optimizer.fixed(self.search_job(seed)) == RESNET18
        within_limits(RESNET18 if is_resnet else SMALLEST_CELL, self.training_job(seed), limits)

    def training_job(self, seed: int) -> Job:
        """Return the job that trains a cell.

        Under the fast recipe, it draws each class equally often. If it passes over the images many times, it
        also augments them, and averages the last epochs' weights. The few validation images of such a
        set would pick a worse epoch.
        """
        job = self.job(seed)
        if "retrain_epochs" not in self.settings.model_fields_set:
            job = replace(job, epochs=self._default_epochs(job))
        if job.recipe != "fast":
            return job
        job = replace(job, balanced=True)
        passes = job.epochs * job.images_per_epoch(len(job.train)) / len(job.train)
        if passes < MIN_PASSES_TO_AUGMENT:
            return job
        return replace(job, shift_and_mix=True, keep_epoch="average")

    def _default_epochs(self, job: Job) -> int:
        """Return a multiple of the search's epochs, within the limits of the fast recipe if it is used."""
        epochs = RETRAINING_EPOCHS_PER_EPOCH * self.settings.epochs
        if job.recipe != "fast":
            return epochs
        return min(epochs, MAX_FAST_EPOCHS, MAX_FAST_IMAGES // job.images_per_epoch(len(job.train)))
