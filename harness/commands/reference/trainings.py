"""This module checks the tables whose accuracies come from training: searches on images, and truth tables."""

import math
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from harness.commands.reference.findings import Finding, Outcome, compare, compare_protocol, missing_row
from harness.core.defaults import TOLERANCE
from harness.evaluators.tasks import AccuracyTask, draw_distinct, stopping_at_faults, trained_of, trained_on
from harness.execution.executor import Executor
from harness.experiments.images.table import TrainedTable
from harness.experiments.images.training import Training
from harness.experiments.search.experiment import SearchExperiment
from harness.experiments.search.rows import SearchRow, Spread
from harness.experiments.search.suite import SearchSuite
from harness.experiments.search.table import SearchTable
from harness.experiments.truth.suite import TruthSuite
from harness.experiments.truth.table import TruthTable
from harness.optimizers import RandomCell
from harness.spaces import SPACES

MAX_TRAINING_SECONDS = 60
SEED_DIFFERENCES_ALLOWED = 3
"""Other rounding changes a training as another seed would, so its accuracy may move by this many times the
root mean square difference between two seeds."""
MIN_DEGREES_OF_FREEDOM = 10
"""With fewer degrees of freedom, that difference is so uncertain that true records would often fail."""
NO_SPREAD = "so few seeds give no spread by which to judge another processor"


class RecordedTraining(NamedTuple):
    architecture: str
    seed: int
    seconds: float | None
    parameters: int | None
    accuracy: float


def check_search(record: SearchTable, suite: SearchSuite, executor: Executor) -> Iterator[Finding]:
    """Check a search table's means and random cells, and train one of its found networks again."""
    optimizers = {optimizer.label: optimizer for optimizer in suite.methods}
    yield from (missing_row(row.method) for row in record.rows if row.method not in optimizers)
    experiment = SearchExperiment(suite, suite.methods, record.dataset)
    search_keys = experiment.schedule | {"search_epoch_images": suite.settings.search_epoch_images}
    yield compare_protocol(record, experiment.table_fields() | search_keys)

    recorded_means = {
        row.method: row.model_dump(include={"accuracy", "auc", "seconds"}) for row in record.rows
    }
    yield compare("the means of the runs", recorded_means, {row.method: _means(row) for row in record.rows})
    for row in record.rows:
        if isinstance(optimizer := optimizers.get(row.method), RandomCell):
            cells = {run.seed: run.found.architecture for run in row.runs if run.found}
            yield compare("the random cells", cells, {seed: optimizer.draw(seed) for seed in cells})

    trainings = [
        RecordedTraining(
            run.found.architecture, run.seed, run.trained.seconds, run.trained.parameters, run.accuracy
        )
        for row in record.rows
        for run in row.runs
        if run.found and run.trained and run.accuracy is not None
    ]
    accuracies = [[run.accuracy for run in row.runs if run.accuracy is not None] for row in record.rows]
    yield from _train_one_again(record, trainings, accuracies, experiment, executor)
    yield Finding(Outcome.NOT_CHECKED, "the searches", "other rounding can lead a search to another cell")


def check_truth(record: TruthTable, suite: TruthSuite, executor: Executor) -> Iterator[Finding]:
    """Check a truth table's sample, and train one of its architectures again."""
    settings = suite.settings
    training = Training(suite, record.dataset, settings.space)
    yield compare_protocol(record, training.table_fields() | {"space": settings.space})
    if isinstance(settings.architectures, int):
        sample = draw_distinct(SPACES[settings.space], settings.architectures)
    else:
        sample = suite.named_architectures
    yield compare("the sample", [row.arch for row in record.rows], sample)

    trainings = [
        RecordedTraining(row.arch, run.seed, run.seconds, row.params, run.accuracy)
        for row in record.rows
        for run in row.runs
        if run.accuracy is not None
    ]
    yield from _train_one_again(
        record, trainings, [row.accuracies for row in record.rows], training, executor
    )


def typical_training(trainings: list[RecordedTraining]) -> RecordedTraining | None:
    """Return the training of median length among those within `MAX_TRAINING_SECONDS`, if there are any.

    The shortest would be a poor check, since it is usually that of a cell without convolutions.
    """
    affordable = [entry for entry in trainings if entry.seconds and entry.seconds <= MAX_TRAINING_SECONDS]
    affordable.sort(key=lambda entry: entry.seconds or 0)
    return affordable[(len(affordable) - 1) // 2] if affordable else None


def accuracy_tolerance(accuracies_by_row: list[list[float]]) -> float | None:
    """Return how far a repeated training's accuracy may move, or None if the rows have too few seeds.

    Example:
        >>> round(accuracy_tolerance([[0.80, 0.82], [0.91, 0.89]] * 5), 6)
        0.06
    """
    if sum(len(row) - 1 for row in accuracies_by_row if row) < MIN_DEGREES_OF_FREEDOM:
        return None
    squares = [(first - second) ** 2 for row in accuracies_by_row for first, second in combinations(row, 2)]
    return max(SEED_DIFFERENCES_ALLOWED * math.sqrt(fmean(squares)), TOLERANCE)


def _train_one_again(
    record: TrainedTable,
    trainings: list[RecordedTraining],
    accuracies_by_row: list[list[float]],
    training: Training,
    executor: Executor,
) -> Iterator[Finding]:
    """Repeat a typical training, and compare its number of parameters and its test accuracy.

    The spread over seeds is allowed only if the record was trained on another platform.
    """
    recorded = typical_training(trainings)
    if recorded is None:
        reason = f"none has a recorded time of at most {MAX_TRAINING_SECONDS} seconds"
        yield Finding(Outcome.NOT_CHECKED, "the trainings", reason)
        return
    seed_tolerance = accuracy_tolerance(accuracies_by_row)
    is_same_processor = any(executor.device.hardware in machine for machine in record.trained_on)
    if seed_tolerance is None and not is_same_processor:
        yield Finding(Outcome.NOT_CHECKED, "the trainings", NO_SPREAD)
        return
    job = training.job(recorded.seed)
    task = AccuracyTask(executor.checkpoints, recorded.architecture, job, training.dataset.test)
    (result,) = stopping_at_faults(training.on_workers(executor))([task], "training")
    subject = f"the training of {recorded.architecture} under seed {recorded.seed}"
    trained = trained_of(result)
    if trained is None:
        yield Finding(Outcome.DISAGREES, subject, f"it failed here: {result.reason}")
        return

    is_same_platform = trained_on([result]) == record.trained_on
    tolerance = TOLERANCE if is_same_platform else seed_tolerance
    figures = f"accuracy {recorded.accuracy:.4f} on record and {result.value:.4f} here"
    if tolerance is None:
        yield Finding(Outcome.NOT_CHECKED, subject, f"{figures}, but {NO_SPREAD} or torch version")
    else:
        yield compare(
            f"{subject} ({figures}, tolerance {tolerance:.3f})",
            {"parameters": recorded.parameters, "accuracy": recorded.accuracy},
            {"parameters": trained.parameters, "accuracy": result.value},
            tolerance,
        )
    if len(trainings) > 1:
        others = f"{len(trainings) - 1:,} of {len(trainings):,} trainings"
        yield Finding(Outcome.NOT_CHECKED, others, "each table repeats one")


def _means(row: SearchRow) -> dict[str, object]:
    """Return a row's means and standard deviations, as its runs give them."""
    spreads = {
        "accuracy": Spread.of(run.accuracy for run in row.runs),
        "auc": Spread.of(run.auc for run in row.runs),
        "seconds": Spread.of(run.found.seconds for run in row.runs if run.found),
    }
    return {name: spread.model_dump() if spread else None for name, spread in spreads.items()}
