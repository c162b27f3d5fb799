"""This module checks the tables whose accuracies are looked up: selections, and searches on a benchmark."""

from collections.abc import Iterator
from copy import copy

from harness.commands.reference.findings import Finding, Outcome, compare, compare_protocol, missing_row
from harness.execution.executor import Executor
from harness.experiments.sample.methods import Method
from harness.experiments.search.benchmark.experiment import BenchmarkSearchExperiment
from harness.experiments.search.benchmark.judge import Judge
from harness.experiments.search.benchmark.measuring import TimedRun, look_up_run, measure
from harness.experiments.search.benchmark.rows import BenchmarkRow, BenchmarkRun
from harness.experiments.search.benchmark.suite import BenchmarkSearchSuite
from harness.experiments.search.benchmark.summary import summarise
from harness.experiments.search.benchmark.table import BenchmarkSearchTable
from harness.experiments.selection.suite import SelectionSuite
from harness.experiments.selection.summary import tabulate_selection
from harness.experiments.selection.table import SelectionTable
from harness.optimizers import Optimizer, RandomCell
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.rankers import Learned

PICK_FIELDS = {"seeds", "failed", "accuracy", "train_seconds", "quantities"}
SUMMARY_FIELDS = {"accuracy", "accuracy_interval", "val_accuracy", "percentile"}
LOOKED_UP_FIELDS = {"found", "val_accuracy", "percentile"}
INEXACT_REASON = "they read images or fit a model, which costs more and depends on rounding"


def check_selection(record: SelectionTable, suite: SelectionSuite, executor: Executor) -> Iterator[Finding]:
    """Run the suite with only the methods that rounding cannot affect, and compare the two tables."""
    narrowed = copy(suite)
    narrowed.methods = [method for method in suite.methods if _is_exact_method(method)]
    computed = tabulate_selection(narrowed.experiment(record.benchmark), executor)
    # These methods read no images, so their table records none.
    yield compare_protocol(record, computed.model_dump(exclude={"rows", "traces", "images_digest"}))
    yield compare("the best accuracy", record.best, computed.best)

    for method in dict.fromkeys(pick.method for pick in record.rows):
        if any(pick.method == method for pick in computed.rows):
            yield compare(method, _picks_by_budget(record, method), _picks_by_budget(computed, method))
        elif any(method == listed.label for listed in suite.methods):
            yield Finding(Outcome.NOT_CHECKED, method, INEXACT_REASON)
        else:
            yield missing_row(method)


def check_benchmark_search(
    record: BenchmarkSearchTable, suite: BenchmarkSearchSuite, executor: Executor
) -> Iterator[Finding]:
    """Look up every found cell again, and repeat the searches that rounding cannot affect."""
    optimizers = {optimizer.label: optimizer for optimizer in suite.methods}
    yield from (missing_row(row.method) for row in record.rows if row.method not in optimizers)
    rows = {optimizers[row.method]: row for row in record.rows if row.method in optimizers}
    exact = [optimizer for optimizer in rows if _is_exact_optimizer(optimizer)]
    experiment = BenchmarkSearchExperiment(suite, exact, record.dataset, images=None)

    recorded, computed = {}, {}
    for optimizer, row in rows.items():
        runs = [TimedRun(_looked_up_again(run, experiment.judge)) for run in row.runs]
        recorded[row.method] = _figures(row)
        computed[row.method] = _figures(summarise(optimizer, runs))
    cell_count = sum(len(row.cells) for row in rows.values())
    yield compare(f"the accuracies of {cell_count} found cells, and their means", recorded, computed)

    repeated = measure(experiment, executor)
    for optimizer, row in rows.items():
        if optimizer in repeated:
            runs = repeated[optimizer]
            yield compare(row.method, _figures(row), _figures(summarise(optimizer, runs)))
    if len(exact) < len(rows):
        subject = f"the searches of {len(rows) - len(exact)} of {len(rows)} methods"
        yield Finding(Outcome.NOT_CHECKED, subject, INEXACT_REASON)

    # This comes last, since only the protocol needs the images, and they may be missing.
    whole = BenchmarkSearchExperiment(suite, suite.methods, record.dataset, suite.images[record.dataset])
    current = {
        "truth_checksum": whole.judge.truth.checksum,
        "seeds": suite.settings.seeds,
        "search": whole.protocol.model_dump() if whole.protocol else None,
    }
    yield compare_protocol(record, current)


def _is_exact_optimizer(optimizer: Optimizer) -> bool:
    """Say whether a search depends only on its seed and on the benchmark's figures."""
    if isinstance(optimizer, SequentialOptimizer):
        return not (optimizer.inputs() or optimizer.fits_model)
    return isinstance(optimizer, RandomCell)


def _is_exact_method(method: Method) -> bool:
    """Say whether a selection's method depends only on its seed and on the benchmark's figures."""
    if method.optimizer:
        return _is_exact_optimizer(method.optimizer)
    return not (method.ranker.inputs() or isinstance(method.ranker, Learned))


def _picks_by_budget(table: SelectionTable, method: str) -> dict[str, object]:
    picks = [pick for pick in table.rows if pick.method == method]
    return {f"at budget {pick.budget}": pick.model_dump(include=PICK_FIELDS) for pick in picks}


def _looked_up_again(run: BenchmarkRun, judge: Judge) -> BenchmarkRun:
    """Return the run with the figures that the benchmark gives its cell today. A failed run has no cell."""
    return look_up_run(judge, run.seed, run.found.cell, run.cost_trainings) if run.found else run


def _figures(row: BenchmarkRow) -> dict[str, object]:
    """Return a row's means, and each run's cell with its accuracies."""
    runs = {f"seed {run.seed}": run.model_dump(include=LOOKED_UP_FIELDS) for run in row.runs}
    return row.model_dump(include=SUMMARY_FIELDS) | runs
