"""This module trains a sample of architectures under each seed, and collects the results in a table."""

from dataclasses import replace

from harness.core.console import warn
from harness.evaluators.tasks import AccuracyTask, stopping_at_faults, trained_of, trained_on
from harness.execution.executor import Executor
from harness.execution.task import Result
from harness.experiments.images.training import Training
from harness.experiments.truth.content import reliability_warning
from harness.experiments.truth.rows import LONGER_FACTOR, TruthRow, TruthRun
from harness.experiments.truth.table import TruthTable


def tabulate_truth(training: Training, sample: list[str], executor: Executor) -> TruthTable:
    """Train every architecture under every seed, and warn if the resulting order is unreliable.

    The first `longer` architectures, as the suite's key sets, are also trained for more epochs.

    Args:
        training: The image set, and the suite's settings for training on it.
        sample: The canonical architectures to train.
        executor: The executor that runs the trainings, or finds them in the store.
    """
    settings = training.suite.settings
    seed_jobs = [training.job(seed) for seed in settings.seeds]
    longer_job = replace(seed_jobs[0], epochs=LONGER_FACTOR * seed_jobs[0].epochs)
    tasks = []
    for position, arch in enumerate(sample):
        jobs = [*seed_jobs, longer_job] if position < settings.longer else seed_jobs
        tasks += [AccuracyTask(executor.checkpoints, arch, job, training.dataset.test) for job in jobs]
    run_tasks = stopping_at_faults(training.on_workers(executor))
    results = run_tasks(tasks, "trainings")

    rows = {arch: TruthRow(arch=arch) for arch in sample}
    for task, result in zip(tasks, results, strict=True):
        row = rows[task.architecture]
        run = _to_truth_run(task.job.seed, result)
        if task.job is longer_job:
            row.longer = run
        else:
            row.runs.append(run)
        if trained := trained_of(result):
            row.params = trained.parameters
    table = TruthTable(
        **training.table_fields(),
        space=settings.space,
        architectures=len(sample),
        trained_on=trained_on(results),
        notes=list(training.dataset.notes),
        rows=list(rows.values()),
    )
    if warning := reliability_warning(table):
        warn(f"{table.suite} on {table.dataset}: {warning}")
    return table


def _to_truth_run(seed: int, result: Result) -> TruthRun:
    """Convert the stored result of one training to a `TruthRun`, rounding it to keep results.json small.

    The result's `value` is the test accuracy, and its `values` begin with the test loss and AUC.
    """
    trained = trained_of(result)
    if result.values is None or trained is None:
        return TruthRun(seed=seed, status=result.status, reason=result.reason)
    test_loss, test_auc = result.values[:2]
    return TruthRun(
        seed=seed,
        accuracy=result.value,
        loss=round(test_loss, 5),
        auc=round(test_auc, 5),
        val_accuracy=trained.val_accuracy,
        seconds=None if trained.seconds is None else round(trained.seconds, 2),
        curve=[round(val_accuracy, 4) for val_accuracy, _ in trained.curve],
    )
