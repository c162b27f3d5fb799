"""A short search on made-up accuracies, which shows whether a plug-in's stored searches are stale."""

from dataclasses import dataclass

import cloudpickle
import numpy as np
import pandas as pd

from harness.evaluators.table import Recorded, TableEvaluator
from harness.execution.task import PluginCode, Result
from harness.optimizers.base import Candidates, SearchSetup
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.proxies import Score
from harness.rankers import Evidence
from harness.spaces import SPACES
from harness.spaces.nb201.cell import all_cells
from harness.training.rehearsals import Rehearsal

BUDGET = 20


@dataclass(frozen=True)
class OptimizerRehearsal(Rehearsal):
    """The rehearsal's numbers are the positions of the cells that the optimizer trains, in order."""

    optimizer: SequentialOptimizer
    cells: int | None = None
    """The search is among this many of NAS-Bench-201's cells, or among all of them."""

    @property
    def code(self) -> PluginCode:
        """Identify the stored work that goes stale if the numbers change. Messages quote its name."""
        return PluginCode(f"the searches by {self.optimizer.label}", str(self.optimizer.version))

    def run(self, device: str) -> list[Result]:
        """Rehearse the optimizer, and then undo any change that this made to the plug-in's globals."""
        # The plug-in's function is a class attribute, so copies of the optimizer share its global variables.
        # Loading the pickle again restores them, so that no made-up accuracy stays there.
        untouched = cloudpickle.dumps(self)
        try:
            return super().run(device)
        finally:
            cloudpickle.loads(untouched)

    def numbers(self) -> np.ndarray:
        """Run a short search on made-up scores and accuracies, and return the trained cells' positions.

        The made-up values are always the same, so other positions mean that the plug-in has changed.
        """
        space, cells = SPACES["nb201"], list(all_cells()[: self.cells])
        rng = np.random.default_rng(0)
        proxies = self.optimizer.inputs()
        scores = {proxy.name: [Score(value) for value in rng.random(len(cells))] for proxy in proxies}
        features = self.optimizer.encode(Evidence(space, cells, scores))
        index = pd.Index(cells, dtype=object)
        full, short = rng.uniform(80, 95, (2, len(cells)))
        evaluator = TableEvaluator(index, Recorded(full), Recorded(short))
        found = self.optimizer.run(SearchSetup(0, evaluator, BUDGET, Candidates(space, index, features)))
        return index.get_indexer([trial.architecture for trial in found.trials])
