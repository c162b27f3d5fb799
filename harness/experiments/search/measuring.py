"""The one search pipeline, for suites and the command alike: search, retrain what was found, and test it."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from harness.core.status import Status
from harness.evaluators.tasks import TrainTask, trained_of
from harness.evaluators.training import within_limits
from harness.execution.task import Result
from harness.experiments.search.experiment import SearchExperiment
from harness.experiments.search.rows import SearchRun
from harness.optimizers import Optimizer
from harness.optimizers.base import Found
from harness.training.jobs import NO_PATH, RESNET18, has_path
from harness.training.resumable import Complete


@dataclass(frozen=True, eq=False)
class TestedRun:
    """This is one run, with the test of its network. A run that failed has no test."""

    run: SearchRun
    correct: np.ndarray | None = None
    """Each test image has an entry, which is true if the network named its class."""
    test: Result | None = None


def measure(
    experiment: SearchExperiment, complete: Complete, checkpoints: Path, model_file: Path | None = None
) -> dict[Optimizer, list[TestedRun]]:
    """Run every method under every seed, then retrain and test each cell once for each seed that found it.

    Args:
        experiment: The methods, the seeds and the images.
        complete: Runs the tasks, on workers or in this process.
        checkpoints: The folder from which searches and trainings resume.
        model_file: Where to save the trained network, if there is only one run.

    Returns:
        Each method's runs, in the order of the seeds.
    """
    seeds = experiment.settings.seeds
    # The searches run seed by seed, so that a machine whose speed drifts slows every method alike.
    longest_first = sorted(experiment.methods, key=lambda optimizer: -optimizer.relative_cost())
    cases = [(optimizer, seed) for seed, optimizer in product(seeds, longest_first)]
    searches = [experiment.search_task(optimizer, seed, checkpoints) for optimizer, seed in cases]
    runs = {
        case: _untested_run(experiment, *case, result)
        for case, result in zip(cases, complete(searches, "searches"), strict=True)
    }

    networks = [(run.found.architecture, run.seed) for run in runs.values() if run.found and not run.reason]
    networks.sort(key=lambda network: network[0] != RESNET18)  # ResNet-18 takes longest, so it starts first.
    trainings = []
    for architecture, seed in networks:
        network, job = within_limits(architecture, experiment.training_job(seed), experiment.limits)
        trainings.append(TrainTask(checkpoints, network, job, experiment.dataset.test, model_file))
    tests = dict(zip(networks, complete(trainings, "retraining"), strict=True))
    targets = experiment.dataset.test.labels
    return {
        optimizer: [_with_test(runs[optimizer, seed], tests, targets) for seed in seeds]
        for optimizer in experiment.methods
    }


def _untested_run(experiment: SearchExperiment, optimizer: Optimizer, seed: int, search: Result) -> SearchRun:
    """Return the run as its search left it. It has a `reason` if there is no network to train.

    A finished search's `details` hold what it found, as JSON. A cell with no path from its input to its
    output is marked degenerate, and is not trained.
    """
    if not search.details:
        return SearchRun(seed=seed, status=search.status, reason=f"the search failed: {search.reason}")
    found = Found.model_validate_json(search.details)
    cost = optimizer.cost_trainings(found, experiment.search_job(seed), experiment.training_job(seed))
    run = SearchRun(seed=seed, status=search.status, found=found, cost_trainings=cost)
    if not has_path(found.architecture):
        run.status, run.reason = Status.DEGENERATE, NO_PATH
    return run


def _with_test(run: SearchRun, tests: dict[tuple[str, int], Result], targets: np.ndarray) -> TestedRun:
    """Fill in a run from the test of its network, which `tests` holds by architecture and seed.

    A test's `values` are the flattened class probabilities of the test images, and are None if the training
    failed. A run that has a `reason` failed earlier, and is left as it is.
    """
    from harness.stats.classification import auc, correctly_classified

    if run.found is None or run.reason:
        return TestedRun(run)
    test = tests[run.found.architecture, run.seed]
    run.status = test.status
    if test.values is None:
        run.reason = f"retraining failed: {test.reason}"
        return TestedRun(run)
    probabilities = test.values.reshape(len(targets), -1)
    is_correct = correctly_classified(probabilities, targets)
    run.trained = trained_of(test)
    run.accuracy = float(is_correct.mean())
    run.auc = auc(probabilities, targets)
    return TestedRun(run, is_correct, test)
