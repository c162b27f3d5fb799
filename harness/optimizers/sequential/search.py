"""This module holds the state of a sequential search, through which its optimizer asks for trainings."""

import threading
from collections.abc import Iterable, Sequence

import numpy as np

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.evaluators.base import FULL_EPOCHS, SHORT_EPOCHS, Evaluator, Trial
from harness.optimizers.base import Candidates
from harness.spaces.printed import architecture_text

MAX_REPEATS = 1000
"""A search ends after this many requests in a row for trainings that it has had, or it might never end."""


class BudgetSpent(BaseException):
    """This signal ends an optimizer. It is no `Exception`, so that a plug-in's handlers let it through."""


class Search:
    """A search keeps an optimizer to its budget, and records its trials.

    A function under `@harness.optimizer` receives this object as its argument.

    Attributes:
        rng: A NumPy generator. It is the same for every method under one seed, so they start alike.
        architectures: The candidates, in canonical text.
        features: A row for each candidate, from the optimizer's `encode`.
        budget: The number of full trainings that the search may spend.
        accuracies: The validation accuracy of each architecture that was trained in full, oldest first.
        trials: Every training so far, short ones included.

    Example:
        >>> import pandas as pd
        >>> from harness.evaluators.table import Recorded, TableEvaluator
        >>> from harness.spaces.names import NamesOnlySpace
        >>> names = pd.Index(["narrow", "wide"])
        >>> evaluator = TableEvaluator(names, Recorded(np.array([88.0, 93.0])))
        >>> search = Search(Candidates(NamesOnlySpace({}), names, None), evaluator, budget=2, seed=0)
        >>> search.train("wide"), search.remaining
        (93.0, 1.0)
    """

    def __init__(self, candidates: Candidates, evaluator: Evaluator, budget: int, seed: int) -> None:
        """Start a search that has trained nothing yet, and may spend `budget` full trainings."""
        self.rng = np.random.default_rng(derive_seed("selection", seed))
        self.architectures = candidates.architectures
        self.features = candidates.features
        self.budget = budget
        self.seed = seed
        self.accuracies: dict[str, float] = {}
        self.trials: list[Trial] = []
        self._space = candidates.space
        self._evaluator = evaluator
        self._short_accuracies: dict[str, float] = {}
        self._neighbors: dict[str, list[str]] = {}
        self._lock = threading.Lock()  # A plug-in's threads take turns, or they could pass the budget.
        self._repeats = 0
        self._epochs_left = budget * FULL_EPOCHS  # Whole numbers keep rounding out of the count.

    @property
    def remaining(self) -> float:
        """This much of the budget is left, in full trainings."""
        return self._epochs_left / FULL_EPOCHS

    @property
    def can_train(self) -> bool:
        """It is true while the budget allows a full training, and some candidate has not had one."""
        return self.remaining >= 1 and len(self.accuracies) < len(self.architectures)

    def sample(self) -> str:
        """Return a candidate drawn uniformly at random. It may have been trained already."""
        return self.architectures[self.rng.integers(len(self.architectures))]

    def shuffled(self) -> Sequence[str]:
        """Return all candidates in a random order."""
        return self.architectures[self.rng.permutation(len(self.architectures))]

    def neighbors(self, arch: object) -> list[str]:
        """Return the other candidates that differ from `arch` in the fewest of the space's choices.

        On all of NAS-Bench-201, these are the 24 cells that differ from it in one edge.
        """
        text = self._canonical(arch)
        if text not in self.architectures:
            raise HarnessError(f"{text:.200} is not in `search.architectures`, so it has no neighbors.")
        if text not in self._neighbors:
            self._neighbors[text] = self.nearest(text, excluded=[text])
        return list(self._neighbors[text])

    def nearest(self, arch: str, excluded: Iterable[str]) -> list[str]:
        """Return the candidates, apart from `excluded`, that differ from `arch` in the fewest features."""
        differences = (self.features != self.features[self.architectures.get_loc(arch)]).sum(1, dtype=float)
        differences[self.positions(excluded)] = np.inf
        return list(self.architectures[differences == differences.min()])

    def positions(self, architectures: Iterable[str]) -> list[int]:
        """Return the rows of `features` that describe these architectures."""
        return [self.architectures.get_loc(arch) for arch in architectures]

    def train(self, arch: object, short: bool = False) -> float:
        """Train an architecture, or end the optimizer if the budget cannot pay for that.

        Args:
            arch: The architecture, in any spelling that its space reads.
            short: If true, the training is a short one, which costs 12/200 of a full one.

        Returns:
            The validation accuracy in percent. Asking again gives the same figure, and costs nothing.
        """
        text = self._canonical(arch)
        known = self._short_accuracies if short else self.accuracies
        epochs = SHORT_EPOCHS if short else FULL_EPOCHS
        with self._lock:
            # Repeated requests are free, so an optimizer that makes only those must be stopped too.
            if self._epochs_left < epochs or self._repeats >= MAX_REPEATS:
                raise BudgetSpent
            if text in known:
                self._repeats += 1
                return known[text]
            trial = self._evaluator.evaluate(text, bool(short))
            self.trials.append(trial)
            known[text] = trial.val_accuracy
            self._epochs_left -= epochs
            self._repeats = 0
        return trial.val_accuracy

    def train_at_random(self, count: int) -> Sequence[str]:
        """Train random candidates until `count` have been trained, and return the order that was drawn."""
        order = self.shuffled()
        for arch in order:
            if len(self.accuracies) >= count or not self.can_train:
                break
            if arch not in self.accuracies:
                self.train(arch)
        return order

    def best(self) -> str:
        """Return the most accurate architecture that was trained in full. Of equals, the first candidate."""
        if not self.accuracies:
            raise HarnessError(
                "the search trained no architecture in full, so it has no result. Leave at least 1 of "
                "`search.remaining` for a call of `search.train(arch)`."
            )
        highest = max(self.accuracies.values())
        equals = [arch for arch, accuracy in self.accuracies.items() if accuracy == highest]
        return equals[self.architectures.get_indexer(equals).argmin()]

    def _canonical(self, arch: object) -> str:
        """Return the canonical text of an architecture in any spelling. A candidate's needs no parsing."""
        if isinstance(arch, str) and arch in self.architectures:
            return str(arch)
        return self._space.canonical(architecture_text(arch))
