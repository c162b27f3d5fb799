"""The experiment behind the `search` command: one method under one seed, within a user's limits."""

from dataclasses import replace
from typing import Any

from harness.core.options import check_arguments
from harness.evaluators.training import within_limits
from harness.experiments.search.experiment import SearchExperiment, SearchSettings
from harness.experiments.search.suite import SearchSuite
from harness.optimizers import Optimizer
from harness.spaces.sizes import Limits
from harness.training.jobs import RESNET18, Job
from harness.training.shrinking import SMALLEST_CELL

RETRAINING_EPOCHS_PER_EPOCH = 6  # The paper retrains for 300 epochs after a search of 50.
MAX_FAST_EPOCHS = 60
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
        retrain_epochs = RETRAINING_EPOCHS_PER_EPOCH * check_arguments(SearchSettings, keys).epochs
        if keys["recipe"] == "fast":
            retrain_epochs = min(retrain_epochs, MAX_FAST_EPOCHS)
        settings = check_arguments(SearchSettings, {"retrain_epochs": retrain_epochs} | keys)
        super().__init__(SearchSuite("search", "", "", settings), [optimizer], images)
        (self.optimizer,) = self.methods
        self.seed = seed
        self.limits = limits
        # `fixed` names the network of a method that does not search. ResNet-18 itself must then fit the
        # limits. For any other method, it is enough that the smallest cell does.
        is_resnet = self.optimizer.fixed(self.search_job(seed)) == RESNET18
        within_limits(RESNET18 if is_resnet else SMALLEST_CELL, self.training_job(seed), limits)

    def training_job(self, seed: int) -> Job:
        """Return the job that trains a cell. Under the fast recipe, it draws each class equally often."""
        return replace(self.job(seed), balanced=self.settings.recipe == "fast")
