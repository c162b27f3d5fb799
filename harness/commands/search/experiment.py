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
        keys = CPU_DEFAULTS | keys | {"seeds": [seed]}
        retrain_epochs = RETRAINING_EPOCHS_PER_EPOCH * check_arguments(SearchSettings, keys).epochs
        if keys["recipe"] == "fast":
            retrain_epochs = min(retrain_epochs, MAX_FAST_EPOCHS)
        settings = check_arguments(SearchSettings, {"retrain_epochs": retrain_epochs} | keys)
        super().__init__(SearchSuite("search", "", "", settings), [optimizer], images)
        (self.optimizer,) = self.methods
        self.seed = seed
        self.limits = limits
        # Limits that no network can meet are refused here, before the search.
        is_resnet = self.optimizer.fixed(self.search_job(seed)) == RESNET18
        within_limits(RESNET18 if is_resnet else SMALLEST_CELL, self.training_job(seed), limits)

    def training_job(self, seed: int) -> Job:
        return replace(self.job(seed), balanced=self.settings.recipe == "fast")
