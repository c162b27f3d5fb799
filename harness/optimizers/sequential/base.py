"""The contract of a sequential optimizer."""

import time
from abc import abstractmethod
from contextlib import suppress
from typing import ClassVar, Literal

import pandas as pd

from harness.evaluators.base import Evaluator, Trial
from harness.execution.task import plugin_code_among
from harness.optimizers.base import Candidates, Found, Optimizer, SearchJob, SearchSetup
from harness.optimizers.scoring import draw_cells, score_cells, scored_space, scoring_cost
from harness.optimizers.sequential.search import BudgetSpent, Search
from harness.rankers import Evidence, Features
from harness.rankers.features import code_table
from harness.spaces import SPACES
from harness.spaces.nb201.cell import all_cells
from harness.training.jobs import Job
from harness.training.rehearsals import ProxyRehearsal, Rehearsal


class SequentialOptimizer(Optimizer):
    """A sequential optimizer asks for one training at a time, and its result is the best that it trained.

    A subclass writes `explore`, and gets the budget, the trace, resumption and both evaluators from here.

    Example:
        >>> class FirstFew(SequentialOptimizer):
        ...     name = "first-few"
        ...     description = "Trains the candidates in their order"
        ...
        ...     def explore(self, search):
        ...         for arch in search.architectures:
        ...             search.train(arch)
    """

    is_sequential = True
    cost = 10
    is_incremental: ClassVar[bool] = False
    """An incremental optimizer chooses each trial from the earlier ones, and never looks at the budget.

    So one run serves all smaller budgets, and `suggest` can let it go on from a user's own trainings.
    """
    fits_model: ClassVar[bool] = False
    """An optimizer that fits a model may break a near tie differently under another processor's rounding."""
    short_trainings: ClassVar[Literal["never", "optional", "required"]] = "never"
    """A benchmark's short trainings are loaded only for an optimizer that may ask for them."""

    @abstractmethod
    def explore(self, search: Search) -> None:
        """Spend the budget through `search.train`, which ends this method once the budget is spent."""

    def check_candidates(self, evidence: Evidence) -> None:
        """Raise a HarnessError, before any scoring, if the optimizer cannot work on these architectures."""

    def encode(self, evidence: Evidence) -> Features:
        """Return a row of features for each architecture. By default, each choice gets an integer code."""
        return code_table([evidence.space.genes(arch) for arch in evidence.architectures])

    def run(self, setup: SearchSetup) -> Found:
        """Let `explore` spend the budget, and return the best architecture that was trained in full.

        A search in a benchmark is given its candidates, and one on images makes its own. Accuracies known
        beforehand cost no budget. The result's `candidates` counts only the cells that proxies scored.
        """
        started = time.perf_counter()
        candidates = setup.candidates or self._candidates_on_images(setup)
        evaluator = _TimedEvaluator(setup.evaluator)
        search = Search(candidates, evaluator, setup.budget, setup.seed)
        search.accuracies.update(setup.known_accuracies)
        with suppress(BudgetSpent):
            self.explore(search)
        # A stored training answers at once, so each counts with the seconds that it took when it ran.
        overhead = time.perf_counter() - started - evaluator.seconds
        return Found(
            architecture=search.best(),
            trials=search.trials,
            candidates=setup.scored_cells,
            seconds=overhead + sum(trial.seconds or 0 for trial in search.trials),
        )

    def cost_trainings(self, found: Found, job: SearchJob, training: Job) -> float | None:
        """Return the cost of the trials, plus that of scoring cells with proxies, in full trainings."""
        trials = sum(trial.cost_trainings for trial in found.trials)
        return trials + scoring_cost(found.candidates, job, training)

    def rehearsals(self) -> list[Rehearsal]:
        """Return a rehearsal of each plug-in among the proxies that this optimizer reads."""
        return [ProxyRehearsal(proxy) for proxy in self.inputs() if plugin_code_among(proxy)]

    def check(self, job: SearchJob) -> None:
        """Raise a HarnessError if the optimizer cannot work on NAS-Bench-201's cells.

        Every search on images is among those cells, so the job does not matter. No proxy has been scored yet.
        """
        self.check_candidates(Evidence(SPACES["nb201"], all_cells(), {}))

    def __hash__(self) -> int:
        return hash(self.label)  # An option may be a list.

    def _candidates_on_images(self, setup: SearchSetup) -> Candidates:
        """Return every NAS-Bench-201 cell or, if the optimizer reads proxies, a sample that is scored.

        Cells with no path to their output are included, so that the candidates are those of the benchmark.
        """
        assert setup.job and setup.context
        space, cells, scores = scored_space(setup.job), list(all_cells()), {}
        if setup.scored_cells:
            proxies = self.inputs()
            cells = draw_cells(setup.scored_cells, setup.seed)
            by_cell = score_cells(cells, proxies, setup.job, setup.context)
            scores = {proxy.name: [row[column] for row in by_cell] for column, proxy in enumerate(proxies)}
        return Candidates(space, pd.Index(cells, dtype=object), self.encode(Evidence(space, cells, scores)))


class _TimedEvaluator(Evaluator):
    """This wrapper adds up the seconds that are spent waiting for another evaluator."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self.seconds = 0.0

    def evaluate(self, arch: str, short: bool = False) -> Trial:
        """Pass the trial on, and add the wait to `seconds`, so the optimizer's own time can be told apart."""
        started = time.perf_counter()
        trial = self._evaluator.evaluate(arch, short)
        self.seconds += time.perf_counter() - started
        return trial
