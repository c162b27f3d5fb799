"""Optimizers that train the architectures that a ranker likes best."""

from typing import Any

import numpy as np
from pydantic import Field

from harness.core.errors import HarnessError
from harness.execution.task import plugin_code_among
from harness.optimizers.base import Found, SearchJob
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.rehearsal import OptimizerRehearsal
from harness.optimizers.sequential.search import Search
from harness.proxies import Proxy
from harness.rankers import Evidence, Features, Learned, Ranker, TrainingFree
from harness.training.jobs import Job
from harness.training.rehearsals import Rehearsal

MIN_LABELS = 2
"""A learned ranker needs at least this many accuracies to learn from."""
MAX_FIRST_LABELS = 10
"""A ranker that will be refitted starts from at most this many random labels."""


def labels_for(budget: int) -> int:
    """Return how many random architectures a learned ranker trains before it turns to its favourites."""
    return budget // 2


class FixedRanking(SequentialOptimizer):
    """This optimizer follows a ranking that was computed beforehand. Its features are the scores."""

    name = "fixed-ranking"
    description = "Trains architectures from the highest score down"

    def explore(self, search: Search) -> None:
        """Spend the budget from the highest score down. Here `search.features` holds one score for each."""
        _train_best(search, search.features, search.budget)


class Favourites(SequentialOptimizer):
    """This optimizer trains a ranker's favourites. A learned ranker first learns from random labels."""

    name = "favourites"
    description = "Trains the architectures that a ranker likes best"
    fits_model = True

    ranker: Ranker
    refit_every: int | None = Field(default=None, ge=1)
    """A learned ranker is fitted again after every so many trainings. With None, it is fitted once."""

    @property
    def label(self) -> str:
        """Return the ranker's display name, with how often it is fitted again if that is set."""
        refits = f"[refit_every={self.refit_every}]" if self.refit_every else ""
        return self.ranker.label + refits

    @property
    def caveat(self) -> str:  # type: ignore[override]
        """Return the ranker's note for readers, which tables print with this method's rows."""
        return self.ranker.caveat

    @property
    def version(self) -> int | str:  # type: ignore[override]
        """Return the ranker's version for the store keys, or 1 if it has none. A plug-in's is a hash."""
        return getattr(self.ranker, "version", 1)

    def parameters(self) -> dict[str, Any]:
        """Return this method's part of a store key. The display name in it includes `refit_every`."""
        return {"ranker": self.label, "options": self.ranker.parameters()}

    def inputs(self) -> list[Proxy]:
        """Return the proxies whose scores the ranker reads."""
        return self.ranker.inputs()

    def rehearsals(self) -> list[Rehearsal]:
        """Rehearse any plug-in proxies and, if the ranker is a plug-in, a short search among 50 cells."""
        rehearsals = super().rehearsals()
        if plugin_code_among(self):
            rehearsals.append(OptimizerRehearsal(self, cells=50))
        return rehearsals

    def cost_trainings(self, found: Found, job: SearchJob, training: Job) -> float | None:
        """Return the cost in full trainings, or None if the ranker passes on scores of unknown cost."""
        return None if self.ranker.made_elsewhere else super().cost_trainings(found, job, training)

    def check_candidates(self, evidence: Evidence) -> None:
        """Raise a HarnessError if the ranker cannot guide a search among these architectures.

        One that reads learning curves needs every candidate partly trained. One that reads the nodes' scores
        needs networks, which a table of mere names cannot build.
        """
        if self.ranker.reads_curves:
            raise HarnessError(f"{self.label} would train every architecture. List it in a ranking suite.")
        if self.ranker.reads_nodes and not evidence.space.has_networks:
            raise HarnessError(f"{self.label} reads layers, which bare names lack. Leave it out.")
        self.ranker.check(evidence)

    def encode(self, evidence: Evidence) -> Features:
        """Return a learned ranker's features, or the evidence itself for a ranker that does not learn."""
        return self.ranker.encode(evidence) if isinstance(self.ranker, Learned) else evidence

    def explore(self, search: Search) -> None:
        """Spend the budget on the architectures that the ranker scores highest.

        A learned ranker first gets random architectures trained as labels: half the budget, or only a few if
        it is fitted again after every `refit_every` trainings. The first item of its forecast is the scores.
        """
        if isinstance(self.ranker, TrainingFree):
            _train_best(search, self.ranker.rank(search.features, search.seed), search.budget)
            return
        assert isinstance(self.ranker, Learned)
        labels = labels_for(search.budget)
        if self.refit_every:
            labels = min(labels, MAX_FIRST_LABELS)
        search.train_at_random(max(labels, MIN_LABELS))
        while search.can_train:
            labelled = search.architectures.isin(list(search.accuracies))
            accuracies = np.array([search.accuracies[arch] for arch in search.architectures[labelled]])
            forecast = self.ranker.forecast_all(search.features, labelled, accuracies, search.seed)
            if forecast is None:  # The labels so far are all equal, so there is nothing to learn from.
                search.train_at_random(len(search.accuracies) + 1)
            else:
                _train_best(search, forecast[0], self.refit_every or search.budget)


def _train_best(search: Search, scores: np.ndarray, count: int) -> None:
    """Train the `count` untrained architectures with the highest scores. A failed score, NaN, ranks last."""
    if np.isnan(scores).all():
        raise HarnessError("the ranker gave no architecture a score. Choose another method.")
    best_first = np.argsort(-scores, kind="stable")[: count + len(search.accuracies)]
    untrained = [arch for arch in search.architectures[best_first] if arch not in search.accuracies]
    for arch in untrained[:count]:
        search.train(arch)
