"""These rankers read the first epochs of each architecture's training."""

from functools import partial

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.core.options import Steps
from harness.proxies import Proxy
from harness.rankers.base import Evidence, Learned, Ranker, TrainingFree


class CurveReader(Ranker):
    """A CurveReader reads the start of each learning curve, and no proxy."""

    epochs: int | None = Field(default=None, ge=1)
    """The ranker sees this many epochs. By default it sees the first quarter of a curve."""

    def inputs(self) -> list[Proxy]:
        """Ask for no proxy, since the ranker reads only learning curves."""
        return []

    def epochs_seen(self, length: int) -> int:
        """Return how many of a learning curve's `length` epochs are read: `epochs`, or else a quarter."""
        return self.epochs or max(1, length // 4)


class LastEpoch(CurveReader, TrainingFree):
    """LastEpoch ranks by the validation accuracy at the last epoch that it sees."""

    name = "last-epoch"
    description = "The validation accuracy after the first epochs of training"

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Score each architecture by its validation accuracy at the last epoch that this ranker may see."""
        return evidence.first_epochs(self)[:, -1]


class TimeMixer(CurveReader, Learned):
    """TimeMixer fits a small time-series network to predict the final rank from a curve's start."""

    name = "timemixer"
    description = "TimeMixer++ (Wang et al., 2025), fitted to rank by the first epochs of learning curves"
    caveat = "timemixer is a small version of TimeMixer++. Its authors do not use it to rank architectures."
    version = 1

    steps: Steps = 300

    def control(self) -> Ranker:
        """Return the baseline to beat, which ranks by the accuracy at the last of the same epochs."""
        return LastEpoch(epochs=self.epochs)

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Return the (n, epochs seen) accuracies, with each epoch standardised over the sample."""
        curves = evidence.first_epochs(self)
        return (curves - np.nanmean(curves, axis=0)) / (np.nanstd(curves, axis=0) + 1e-9)

    def warm_up(self) -> None:
        """Run a one-step fit on two made-up curves, which loads torch and its kernels."""
        TimeMixer(steps=1).predict(np.eye(2), np.arange(2), np.eye(2), seed=0)

    def predict(
        self, labelled: np.ndarray, accuracies: np.ndarray, queries: np.ndarray, seed: int
    ) -> np.ndarray:
        """Regress the standardised ranks of the accuracies on the labelled curves, and score the queries."""
        from scipy.stats import rankdata, zscore

        from harness.rankers.fitting import fit_scorer
        from harness.rankers.time_mixer import TimeMixerNetwork

        build_network = partial(TimeMixerNetwork, labelled)
        targets = zscore(rankdata(accuracies))
        fit_seed = derive_seed(self.name, seed)
        return fit_scorer(build_network, labelled, targets, self.steps, fit_seed, "mse").predict(queries)
