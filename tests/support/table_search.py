"""Runs a sequential optimizer on a table that a test makes up."""

import numpy as np
import pandas as pd

from harness.evaluators.table import Recorded, TableEvaluator
from harness.experiments.selection.tasks import TableProblem, TableSearchTask
from harness.optimizers.base import Candidates
from harness.rankers import Evidence
from harness.spaces import SPACES


def table_task(
    optimizer, architectures, accuracies, budget, seed=0, features=None, short=None, space="nb201"
):
    """Return the search's task. Unless `short` is given, a short training scores half of a full one."""
    if features is None:
        features = optimizer.encode(Evidence(SPACES[space], architectures, {}))
    index, accuracies = pd.Index(architectures, dtype=object), np.asarray(accuracies)
    evaluator = TableEvaluator(
        index, Recorded(accuracies), Recorded(accuracies / 2 if short is None else short)
    )
    problem = TableProblem(optimizer, Candidates(SPACES[space], index, features), evaluator)
    return TableSearchTask(problem, budget, seed)


def table_trials(*arguments, **options):
    """Run `table_task` with these arguments, and return the search's trials."""
    task = table_task(*arguments, **options)
    (result,) = task.run("cpu")
    return task.trials_of(result)
