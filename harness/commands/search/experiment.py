"""The command's search: a suite of one method and one seed, with a user's limits and defaults."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.core.options import check_arguments
from harness.experiments.search.experiment import SearchExperiment, SearchSettings
from harness.experiments.search.measuring import SearchTask
from harness.experiments.search.suite import SearchSuite
from harness.optimizers import Optimizer
from harness.spaces.base import Limits
from harness.training.jobs import RESNET18, Job
from harness.training.shrinking import SMALLEST_CELL, shrink

RETRAINING_EPOCHS_PER_EPOCH = 6  # The paper's 300 to 50.
MAX_FAST_EPOCHS = 60
FOR_A_CPU = {"recipe": "fast", "skeleton": "compact"}


class OneSearch(SearchExperiment):
    def __init__(
        self, images: str, searcher: Optimizer, seed: int, keys: dict[str, Any], limits: Limits
    ) -> None:
        """`keys` are a search suite's."""
        keys = FOR_A_CPU | keys | {"seeds": [seed]}
        epochs = RETRAINING_EPOCHS_PER_EPOCH * check_arguments(SearchSettings, keys).epochs
        keys.setdefault(
            "retrain_epochs", min(epochs, MAX_FAST_EPOCHS) if keys["recipe"] == "fast" else epochs
        )
        super().__init__(
            SearchSuite("search", "", "", check_arguments(SearchSettings, keys)), [searcher], images
        )
        self.searcher, self.seed, self.limits = searcher, seed, limits
        # Limits that nothing can meet are refused before the search.
        is_resnet = searcher.fixed(self.search_job(seed)) == RESNET18
        self.to_train(RESNET18 if is_resnet else SMALLEST_CELL, seed)

    def to_train(self, found: str, seed: int) -> tuple[str, Job]:
        job = replace(self.job(seed), balanced=self.settings.recipe == "fast")
        return (found, job) if self.limits == Limits() else shrink(found, job, self.limits)

    def searching(self, checkpoints: Path) -> SearchTask:
        return SearchTask(checkpoints, self.searcher, self.search_job(self.seed))
