"""The task that runs one search on images."""

from dataclasses import dataclass

from harness.core.status import Status
from harness.evaluators.tasks import TRAINING_VERSION
from harness.evaluators.training import TrainingEvaluator
from harness.execution.task import Parameters, Result
from harness.optimizers import Optimizer
from harness.optimizers.base import SearchJob, SearchSetup
from harness.proxies import PROXIES, Proxy
from harness.spaces.sizes import Limits
from harness.training.jobs import Context, Job
from harness.training.rehearsals import Rehearsal
from harness.training.resumable import Resumable


@dataclass(frozen=True, eq=False)
class TrialSettings:
    """These settings say what a sequential optimizer may train, and how. Other optimizers ignore them."""

    job: Job
    budget: int
    limits: Limits
    proxies: tuple[Proxy, ...] = ()
    """The optimizer's proxies travel with the task, because a worker loads no plug-in."""
    scored_cells: int = 0

    def parameters(self) -> Parameters:
        """Return the part of a sequential search's store key that says how its trials are trained.

        `limits` bounds a network's parameters and FLOPs. `scored_cells` is the number of random cells that
        the proxies score as candidates, or 0 if the optimizer reads no proxy.
        """
        return {
            "training": self.job.parameters(),
            "training_version": TRAINING_VERSION,
            "budget": self.budget,
            "limits": self.limits.model_dump(),
            "proxies": {proxy.name: proxy.version for proxy in self.proxies},
            "scored_cells": self.scored_cells,
        }


@dataclass(frozen=True, eq=False)
class SearchTask(Resumable):
    """The result's `value` is the search's seconds, and its `details` are a `Found` record as JSON."""

    optimizer: Optimizer
    job: SearchJob
    trials: TrialSettings

    def parameters(self) -> list[Parameters]:
        """Return the parameters of the search's store key. Only a sequential search depends on `trials`."""
        optimizer = self.optimizer
        method = {"method": optimizer.name, "version": optimizer.version, "options": optimizer.parameters()}
        trials = self.trials.parameters() if optimizer.is_sequential else {}
        return [{"task": "search", **method, **self.job.parameters(), **trials}]

    def rehearsals(self) -> list[Rehearsal]:
        """Return short calls of the optimizer's plug-ins, which show whether stored searches are stale."""
        return self.optimizer.rehearsals()

    def work(self, context: Context) -> Result:
        """Run the search, and return its seconds as `value`, with what it found as JSON in `details`.

        The evaluator trains a sequential optimizer's trials, and `timed_on` records the conditions under
        which those were timed. The optimizer's proxies are registered for the duration, because a worker
        loads no plug-in.
        """
        trials = self.trials
        evaluator = TrainingEvaluator(trials.job, context, trials.limits)
        setup = SearchSetup(
            self.job.seed,
            evaluator,
            trials.budget,
            job=self.job,
            context=context,
            scored_cells=trials.scored_cells,
        )
        with PROXIES.including(trials.proxies):
            found = self.optimizer.run(setup)
        found.timed_on += evaluator.timed_on
        return Result(Status.OK, found.seconds, details=found.model_dump_json())
