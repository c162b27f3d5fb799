"""Runs an experiment's searches, then retrains and tests what they found."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TypeVar

import numpy as np

from harness.execution.executor import Executor
from harness.execution.task import Result
from harness.proxies import Status
from harness.results import Found, SearchRun, Trained
from harness.searchers import Searcher
from harness.stats.classification import auc, correct
from harness.suite.search.experiment import SearchExperiment
from harness.suite.search.tasks import Resumable, Searching, Testing
from harness.training.jobs import NO_PATH, RESNET18, has_path

Key = TypeVar("Key")


@dataclass(frozen=True, eq=False)
class Outcome:
    run: SearchRun
    correct: np.ndarray | None = None
    """For each test image."""
    trained_on: str | None = None


def measure(
    experiment: SearchExperiment, executor: Executor, checkpoints: Path
) -> dict[Searcher, list[Outcome]]:
    """One outcome a seed. A cell is retrained once a seed, whichever methods found it."""
    suite, dataset = experiment.suite, experiment.dataset
    seeds = suite.settings.seeds
    conditions = f"1 thread a search, {executor.crew.load}"

    def complete(tasks: Mapping[Key, Resumable], stage: str) -> dict[Key, Result]:
        results = executor.complete(list(tasks.values()), f"{suite.name} · {dataset.name} · {stage}")
        for task, (result,) in zip(tasks.values(), results, strict=True):
            if not result.status.passing:  # It is in the store now.
                with suppress(OSError):
                    task.checkpoint.unlink()
        return {key: result for key, (result,) in zip(tasks, results, strict=True)}

    # Seed by seed, so that a machine whose speed drifts slows every method alike.
    longest_first = sorted(suite.methods, key=lambda searcher: -searcher.relative_cost())
    searches = complete(
        {
            (searcher, seed): Searching(
                checkpoints, searcher, experiment.search_job(seed), conditions=conditions
            )
            for seed, searcher in product(seeds, longest_first)
        },
        "searches",
    )
    found = {
        key: Found.model_validate_json(result.details) for key, result in searches.items() if result.details
    }
    networks = [(its.architecture, seed) for (_, seed), its in found.items() if has_path(its.architecture)]
    tests = complete(
        {
            (architecture, seed): Testing(
                checkpoints, architecture, experiment.retraining_job(seed), dataset.test
            )
            for architecture, seed in sorted(networks, key=lambda network: network[0] != RESNET18)
        },
        "retraining",
    )

    def outcome(searcher: Searcher, seed: int) -> Outcome:
        search, its = searches[searcher, seed], found.get((searcher, seed))
        if its is None:
            return Outcome(
                SearchRun(seed=seed, status=search.status, reason=f"the search failed: {search.reason}")
            )
        if not has_path(its.architecture):
            return Outcome(SearchRun(seed=seed, status=Status.DEGENERATE, reason=NO_PATH, found=its))
        return _tested(tests[its.architecture, seed], dataset.test.labels, seed, its)

    return {searcher: [outcome(searcher, seed) for seed in seeds] for searcher in suite.methods}


def _tested(test: Result, labels: np.ndarray, seed: int, found: Found) -> Outcome:
    if test.values is None or test.details is None:
        return Outcome(
            SearchRun(seed=seed, status=test.status, reason=f"retraining failed: {test.reason}", found=found)
        )
    probabilities = test.values.reshape(len(labels), -1)
    right = correct(probabilities, labels)
    run = SearchRun(
        seed=seed,
        status=test.status,
        found=found,
        trained=Trained.model_validate_json(test.details),
        accuracy=right.mean(),
        auc=auc(probabilities, labels),
    )
    return Outcome(run, right, f"{test.hardware} ({test.device}, torch {test.torch})")
