"""These helpers make up results, for the tests of what a report does with them.

Each takes further keyword arguments, which set or replace fields of the model that it builds.
"""

from harness.experiments.ranking.rows import Row
from harness.experiments.ranking.table import RankingTable
from harness.experiments.registry import table_kinds
from harness.experiments.search.rows import SearchRow, SearchRun, Spread
from harness.experiments.search.table import SearchTable
from harness.experiments.selection.table import Pick, SelectionTable
from harness.optimizers.base import Found
from harness.report.results import NotRun, Results
from harness.stats.interval import Interval

SAMPLE_FIELDS = {
    "suite": "mine",
    "benchmark": "nb201/cifar10",
    "tier": "quick",
    "architectures": 200,
    "population": 15_625,
    "sample_seed": 0,
    "proxy_seeds": [0],
    "seeds": [0],
    "batch_size": 16,
    "truth": "truth",
    "truth_checksum": "",
    "images": "images",
    "classes": 10,
    "notes": [],
    "scored_on": ["a processor"],
}


def row(method, tau, labels=0, margin=0.1, **fields):
    """Return a ranking table's row whose correlations are `tau` ± `margin`, or undefined if `tau` is None."""
    interval = None if tau is None else Interval(value=tau, low=tau - margin, high=tau + margin)
    counts = {"labels": labels, "n": 200 - labels, "seeds": 1, "failed": 0, "batch_size": 16}
    return Row(method=method, kendall=interval, spearman=interval, seconds_per_arch=0.1, **counts | fields)


def ranking(rows, **fields):
    """Return a ranking table of these rows, on a sample of 200 architectures."""
    return RankingTable(rows=rows, timed_on="a processor", timed_architectures=5, **SAMPLE_FIELDS | fields)


def picks(accuracies, **fields):
    """Return a selection table at a budget of 100, from the accuracy of each method's pick."""
    rows = [
        Pick(method=name, budget=100, seeds=3, failed=0, accuracy=accuracy)
        for name, accuracy in accuracies.items()
    ]
    return SelectionTable(rows=rows, budgets=[100], best=94.37, **SAMPLE_FIELDS | fields)


def search_row(method, accuracy, seconds=100, seeds=3, **fields):
    """Return a search table's row in which every seed has this accuracy and takes these seconds."""
    found = Found(architecture="a network", seconds=seconds, candidates=1)
    runs = [SearchRun(seed=seed, status="ok", found=found, accuracy=accuracy) for seed in range(seeds)]
    return SearchRow(
        method=method,
        runs=runs,
        accuracy_interval=Interval(value=accuracy, low=accuracy - 0.02, high=accuracy + 0.02),
        seconds=Spread(mean=seconds, std=0),
        passes=None,
        **dict.fromkeys(("accuracy", "auc", "val_auc"), Spread(mean=accuracy, std=0)),
        **{"time_ratio": seconds / 100, "pass_ratio": 1} | fields,
    )


def search(rows, **fields):
    """Return a search table of these rows, under the full protocol on BreastMNIST."""
    splits = {"train": 546, "val": 78, "test": 156}
    protocol = {
        "suite": "mine",
        "dataset": "breastmnist",
        "tier": "full",
        "origin": "",
        "shape": [1, 28, 28],
        "classes": 2,
        "images": splits,
        "whole_splits": splits,
        "digests": {},
        "flip": False,
        "seeds": [0, 1, 2],
        "epochs": 50,
        "batch_size": 32,
        "learning_rate": 0.1,
        "retrain_epochs": 300,
        "retrain_batch_size": 32,
        "retrain_learning_rate": 0.1,
        "reference": "zo-darts+",
    }
    return SearchTable(rows=rows, trained_on=[], timed_on=[], notes=[], **protocol | fields)


def results_of(*entries, **versions):
    """Return a report's results, from tables and NotRun entries. The keywords are package versions."""
    tables = [entry for entry in entries if not isinstance(entry, NotRun)]
    not_run = [entry for entry in entries if isinstance(entry, NotRun)]
    return Results(table_kinds(), tables, not_run, "today", versions)
