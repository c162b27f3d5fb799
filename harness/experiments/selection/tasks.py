"""The task that runs one sequential search in a benchmark."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.core.hashing import digest
from harness.core.status import Status
from harness.evaluators.base import Trial
from harness.evaluators.table import TableEvaluator
from harness.execution.task import Parameters, PluginCode, Result, Task, plugin_code_among
from harness.optimizers.base import Candidates, SearchSetup
from harness.optimizers.sequential.base import SequentialOptimizer


@dataclass(frozen=True, eq=False)
class TableProblem:
    """The runs of one optimizer under all seeds and budgets share this problem."""

    optimizer: SequentialOptimizer
    candidates: Candidates
    evaluator: TableEvaluator

    @cached_property
    def parameters(self) -> Parameters:
        """Return the part of a store key that all seeds and budgets share: the optimizer and its data.

        An optimizer that may ask for short trainings also depends on their accuracies.
        """
        optimizer, evaluator = self.optimizer, self.evaluator
        parameters = {
            "method": optimizer.name,
            "version": optimizer.version,
            "options": optimizer.parameters(),
            "data": digest(self.candidates.features, evaluator.full.val_accuracies),
        }
        if optimizer.short_trainings != "never":
            # These optimizers include the plug-ins, which may also read the architectures' text.
            short_accuracies = evaluator.short.val_accuracies if evaluator.short else None
            parameters["table"] = digest(list(evaluator.architectures), short_accuracies)
        return parameters


@dataclass(frozen=True, eq=False)
class TableSearchTask(Task):
    """The result's `values` are the positions of the architectures that the search trained, in order.

    If any trial was short, the `details` hold a JSON list that says so of each trial.
    """

    problem: TableProblem
    budget: int
    seed: int
    timeout_seconds: float | None = None
    uses_gpu = False
    is_cheap_to_repeat = True

    def parameters(self) -> list[Parameters]:
        """Return the parameters of the search's store key."""
        return [{"task": "select", **self.problem.parameters, "budget": self.budget, "seed": self.seed}]

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        """Return the plug-in code that the task's one result rests on, which is the optimizer's."""
        return [plugin_code_among(self.problem.optimizer)]

    def run(self, device: str) -> list[Result]:
        """Search by looking trainings up, and return the trials in a compact form for the store.

        The result's `values` are the positions of the trials' architectures, in order. If any trial was
        short, its `details` are a JSON list that says so of each one. `trials_of` restores the trials.
        """
        problem = self.problem
        setup = SearchSetup(self.seed, problem.evaluator, self.budget, problem.candidates)
        trials = problem.optimizer.run(setup).trials
        positions = problem.evaluator.architectures.get_indexer([trial.architecture for trial in trials])
        are_short = [trial.short for trial in trials]
        details = json.dumps(are_short) if any(are_short) else None
        return [Result(Status.OK, values=np.array(positions, float), details=details, device="cpu")]

    def trials_of(self, result: Result) -> list[Trial]:
        """Replay a stored search on the evaluator. A search that failed has no trials.

        The result's `values` are the positions of the trials' architectures. Its `details` say which trials
        were short, and are absent if none was.
        """
        if result.values is None:
            return []
        evaluator = self.problem.evaluator
        architectures = evaluator.architectures[result.values.astype(int)]
        are_short = json.loads(result.details) if result.details else [False] * len(architectures)
        return [evaluator.evaluate(arch, short) for arch, short in zip(architectures, are_short, strict=True)]
