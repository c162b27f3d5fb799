"""Rankers that read the first epochs of each architecture's training."""

from functools import partial

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.core.options import Steps
from harness.proxies import Proxy
from harness.rankers.base import Evidence, Learned, Ranker, TrainingFree


class CurveReader(Ranker):
    epochs: int | None = Field(default=None, ge=1)
    """By default, the first quarter."""

    def inputs(self) -> list[Proxy]:
        return []

    def epochs_seen(self, length: int) -> int:
        return self.epochs or max(1, length // 4)


class LastEpoch(CurveReader, TrainingFree):
    name = "last-epoch"
    description = "The validation accuracy after the first epochs of training"

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return evidence.first_epochs(self)[:, -1]


class TimeMixer(CurveReader, Learned):
    name = "timemixer"
    description = "TimeMixer++ (Wang et al., 2025), fitted to rank by the first epochs of learning curves"
    caveat = "timemixer is a small TimeMixer++, and this use of it is ours, not its authors'."
    version = 1

    steps: Steps = 300

    def control(self) -> Ranker:
        return LastEpoch(epochs=self.epochs)

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Each epoch's accuracy, standardised over the sample."""
        curves = evidence.first_epochs(self)
        return (curves - np.nanmean(curves, 0)) / (np.nanstd(curves, 0) + 1e-9)

    def warm_up(self) -> None:
        TimeMixer(steps=1).predict(np.eye(2), np.arange(2), np.eye(2), seed=0)

    def predict(
        self, labelled: np.ndarray, accuracies: np.ndarray, queries: np.ndarray, seed: int
    ) -> np.ndarray:
        from scipy.stats import rankdata, zscore

        from harness.rankers.fitting import fit_scorer
        from harness.rankers.time_mixer import TimeMixerNetwork

        make, targets = partial(TimeMixerNetwork, labelled), zscore(rankdata(accuracies))
        network = fit_scorer(make, labelled, targets, self.steps, derive_seed(self.name, seed), "mse")
        return network.predict(queries)
