"""Trains a sample under each seed, and measures how far its order can be trusted."""

from dataclasses import replace

from harness.core.console import warn
from harness.evaluators.tasks import AccuracyTask, stopping_at_faults, trained_of, trained_on
from harness.execution.executor import Executor
from harness.execution.task import Result
from harness.experiments.images.training import Training
from harness.experiments.truth.content import unreliable
from harness.experiments.truth.rows import LONGER, TruthRow, TruthRun
from harness.experiments.truth.table import TruthTable


def tabulate_truth(training: Training, sample: list[str], executor: Executor) -> TruthTable:
    settings, test = training.suite.settings, training.dataset.test
    usual = [training.job(seed) for seed in settings.seeds]
    longer = replace(usual[0], epochs=LONGER * usual[0].epochs)
    tasks = [
        AccuracyTask(executor.checkpoints, arch, job, test)
        for position, arch in enumerate(sample)
        for job in usual + [longer] * (position < settings.longer)
    ]
    results = stopping_at_faults(training.on_workers(executor))(tasks, "trainings")
    rows = {arch: TruthRow(arch=arch) for arch in sample}
    for task, result in zip(tasks, results, strict=True):
        row, run = rows[task.architecture], _run(task.job.seed, result)
        if task.job is longer:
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
    if caution := unreliable(table):
        warn(f"{table.suite} on {table.dataset}: {caution}")
    return table


def _run(seed: int, result: Result) -> TruthRun:
    if result.values is None or not (trained := trained_of(result)):
        return TruthRun(seed=seed, status=result.status, reason=result.reason)
    return TruthRun(
        seed=seed,
        accuracy=result.value,
        loss=round(result.values[0], 5),
        auc=round(result.values[1], 5),
        val_accuracy=trained.val_accuracy,
        seconds=trained.seconds and round(trained.seconds, 2),
        curve=[round(accuracy, 4) for accuracy, _ in trained.curve],
    )
