"""Trains a sample under each seed, and measures how far its order can be trusted."""

from dataclasses import replace

import numpy as np

from harness.core.console import warn
from harness.execution.executor import Executor
from harness.execution.task import Result
from harness.kinds.images.tasks import Grading, trained_of, trained_on
from harness.kinds.images.training import Training
from harness.kinds.truth.content import unreliable
from harness.kinds.truth.rows import LONGER, Agreement, TruthRow, TruthRun
from harness.kinds.truth.table import TruthTable
from harness.stats.bootstrap import correlate
from harness.stats.interval import Interval, interval


def tabulate_truth(training: Training, sample: list[str], executor: Executor) -> TruthTable:
    settings, test = training.suite.settings, training.dataset.test
    usual = [training.job(seed) for seed in settings.seeds]
    longer = replace(usual[0], epochs=LONGER * usual[0].epochs)
    tasks = [
        Grading(executor.checkpoints, arch, job, test)
        for position, arch in enumerate(sample)
        for job in usual + [longer] * (position < settings.longer)
    ]
    results = training.on_workers(executor)(tasks, "trainings")
    rows = {arch: TruthRow(arch=arch) for arch in sample}
    for task, result in zip(tasks, results, strict=True):
        row, run = rows[task.architecture], _run(task.job.seed, result)
        if task.job is longer:
            row.longer = run
        else:
            row.runs.append(run)
        if trained := trained_of(result):
            row.params = trained.parameters
    firsts, others = ([row.runs[0] for row in rows.values()], [row.runs[1:] for row in rows.values()])
    longers = [row.longer for row in rows.values() if row.longer]
    table = TruthTable(
        **training.table_fields(),
        space=settings.space,
        architectures=len(sample),
        trained_on=trained_on(results),
        notes=list(training.dataset.notes),
        reliability=_agreement(firsts, others),
        # The first seed would share its starting weights with the longer training, and flatter it.
        longer_agreement=_agreement(longers, others[: len(longers)]) if len(longers) > 1 else None,
        rows=list(rows.values()),
    )
    if caution := unreliable(table):
        warn(f"{table.suite} on {table.dataset}: {caution}")
    return table


def _agreement(firsts: list[TruthRun], others: list[list[TruthRun]]) -> Agreement:
    """The mean over the other seeds. A failed training ranks last."""

    def kendall(measure: str, sign: int) -> Interval | None:
        runs = [[first, *rest] for first, rest in zip(firsts, others, strict=True)]
        figures = sign * np.array([[getattr(run, measure) for run in its] for its in runs], float).T
        return interval(correlate(figures[1:], np.nan_to_num(figures[0], nan=-np.inf))[0])

    return Agreement(
        architectures=len(firsts),
        accuracy=kendall("accuracy", 1),
        auc=kendall("auc", 1),
        loss=kendall("loss", -1),
    )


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
