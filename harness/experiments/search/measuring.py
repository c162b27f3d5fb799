"""The one search pipeline, for suites and the command alike: search, retrain what was found, and test it."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from harness.core.status import Status
from harness.evaluators.tasks import TrainTask, trained_of
from harness.execution.task import Parameters, Result
from harness.experiments.search.experiment import SearchExperiment
from harness.experiments.search.rows import SearchRun
from harness.optimizers import Optimizer
from harness.optimizers.base import Found, SearchJob
from harness.training.jobs import NO_PATH, RESNET18, Context, has_path
from harness.training.rehearsals import Rehearsal
from harness.training.resumable import Complete, Resumable


@dataclass(frozen=True, eq=False)
class SearchTask(Resumable):
    """The seconds as the value, and `Found` as the details."""

    searcher: Optimizer
    job: SearchJob

    def parameters(self) -> list[Parameters]:
        method = {"method": self.searcher.name, "version": self.searcher.version}
        return [{"task": "search", **method, "options": self.searcher.parameters(), **self.job.parameters()}]

    def rehearsals(self) -> list[Rehearsal]:
        return self.searcher.rehearsals()

    def work(self, context: Context) -> Result:
        found = self.searcher.find(self.job, context)
        return Result(Status.OK, found.seconds, details=found.model_dump_json())


@dataclass(frozen=True, eq=False)
class TestedRun:
    run: SearchRun
    correct: np.ndarray | None = None
    """For each test image."""
    test: Result | None = None


def measure(
    experiment: SearchExperiment, complete: Complete, checkpoints: Path, model_file: Path | None = None
) -> dict[Optimizer, list[TestedRun]]:
    """One outcome a seed. A cell is retrained once a seed, whichever methods found it."""
    from harness.stats.classification import auc, correct

    dataset, seeds = experiment.dataset, experiment.suite.settings.seeds
    # Seed by seed, so that a machine whose speed drifts slows every method alike.
    longest_first = sorted(experiment.methods, key=lambda searcher: -searcher.relative_cost())
    runs = [(searcher, seed) for seed, searcher in product(seeds, longest_first)]
    tasks = [SearchTask(checkpoints, searcher, experiment.search_job(seed)) for searcher, seed in runs]
    searches = dict(zip(runs, complete(tasks, "searches"), strict=True))
    found = {run: Found.model_validate_json(its.details) for run, its in searches.items() if its.details}
    networks = [(its.architecture, seed) for (_, seed), its in found.items() if has_path(its.architecture)]
    networks.sort(key=lambda network: network[0] != RESNET18)
    retrainings = [
        TrainTask(checkpoints, *experiment.to_train(architecture, seed), dataset.test, model_file)
        for architecture, seed in networks
    ]
    tests = dict(zip(networks, complete(retrainings, "retraining"), strict=True))

    def outcome(searcher: Optimizer, seed: int) -> TestedRun:
        search, its = searches[searcher, seed], found.get((searcher, seed))

        def failed(status: Status, reason: str) -> TestedRun:
            return TestedRun(SearchRun(seed=seed, status=status, reason=reason, found=its))

        if its is None:
            return failed(search.status, f"the search failed: {search.reason}")
        if not has_path(its.architecture):
            return failed(Status.DEGENERATE, NO_PATH)
        test, labels = tests[its.architecture, seed], dataset.test.labels
        if test.values is None:
            return failed(test.status, f"retraining failed: {test.reason}")
        probabilities, trained = test.values.reshape(len(labels), -1), trained_of(test)
        right, run = correct(probabilities, labels), SearchRun(seed=seed, status=test.status, found=its)
        run.trained, run.accuracy, run.auc = trained, float(right.mean()), auc(probabilities, labels)
        return TestedRun(run, right, test)

    return {searcher: [outcome(searcher, seed) for seed in seeds] for searcher in experiment.methods}
