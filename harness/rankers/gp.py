"""A Gaussian process on graph features and proxies, for ranking from few labels."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.rankers.base import Evidence, Learned, Ranker
from harness.rankers.curves import LastEpoch
from harness.rankers.features import FLOW_WEIGHT, FeatureReader, Transform, flow_features, ranked, standardise

TREE_SHARE = 0.3
MIN_FOR_GAPS = 20


class Targets(NamedTuple):
    """What the process is fitted to, in place of the accuracies."""

    values: np.ndarray
    back: Transform
    reach: float = 1.96
    """The deviations to each end of a 95% interval."""


class Gp(FeatureReader, Learned):
    """The defaults were chosen on development architectures; docs/methods.md says how."""

    name = "gp"
    description = "A Matérn Gaussian process and extra trees, on graph features and proxies"
    caveat = (
        "gp's features and settings were chosen on development cells of NAS-Bench-201 and 101, which their "
        "whole spaces include and the shipped samples do not."
    )
    version = 2

    epochs: int = Field(default=0, ge=0)
    """Of each architecture's learning curve, that it reads as well."""

    def epochs_seen(self, length: int) -> int:
        return self.epochs

    def control(self) -> Ranker | None:
        return LastEpoch(epochs=self.epochs) if self.epochs else None

    def encode(self, evidence: Evidence) -> np.ndarray:
        flow = standardise(flow_features(evidence.space, evidence.architectures))
        features = np.column_stack([super().encode(evidence), FLOW_WEIGHT * flow])
        if not self.epochs:
            return features
        curves = evidence.first_epochs(self)
        epochs = (
            ranked(curves) * max(1, features.shape[1] / self.epochs) ** 0.5
        )  # They weigh as much as the rest.
        return np.where(np.isnan(curves).any(1, keepdims=True), np.nan, np.column_stack([features, epochs]))

    def warm_up(self) -> None:
        self.predict(np.eye(2), np.arange(2), np.eye(2), seed=0)

    def predict(
        self, labelled: np.ndarray, accuracies: np.ndarray, queries: np.ndarray, seed: int
    ) -> np.ndarray:
        return self.forecast(labelled, accuracies, queries, seed)[0]

    def forecast(
        self, labelled: np.ndarray, accuracies: np.ndarray, queries: np.ndarray, seed: int
    ) -> np.ndarray:
        return self.fit(labelled, accuracies, seed)(queries)

    def fit(self, labelled: np.ndarray, accuracies: np.ndarray, seed: int) -> Transform:
        warp = by_gaps if gaps_suit(accuracies) else by_ranks
        return fit_forecast(labelled, *warp(accuracies), seed)


def gaps_suit(accuracies: np.ndarray) -> bool:
    """Not if the labels are few, a quarter of them have failed, or one is far above the rest."""
    to_median, to_quartile = accuracies.max() - np.quantile(accuracies, [0.5, 0.25])
    return len(accuracies) >= MIN_FOR_GAPS and 0.15 * to_quartile < to_median < 0.9 * to_quartile


def by_gaps(accuracies: np.ndarray) -> Targets:
    """exp((accuracy − best)/(best − lower quartile))

    They keep the small gaps among the best, which ranks would lose, and press the failures together.
    """
    best = accuracies.max()
    scale = best - np.quantile(accuracies, 0.25)
    floor, _ = _bounds(accuracies)

    def back(targets: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.maximum(best + scale * np.log(targets.clip(min=0)), floor)

    return Targets(np.exp((accuracies - best) / scale), back, reach=2.2)  # Their errors have heavy tails.


def by_ranks(accuracies: np.ndarray) -> Targets:
    from scipy.stats import rankdata

    ranks = rankdata(accuracies)
    order = np.argsort(ranks)
    return Targets(ranks, lambda its: np.interp(its, ranks[order], accuracies[order], *_bounds(accuracies)))


def _bounds(accuracies: np.ndarray) -> tuple[float, float]:
    """A truth need not be an accuracy."""
    return 0 if accuracies.min() >= 0 else -np.inf, 100 if accuracies.max() <= 100 else np.inf


def fit_forecast(
    labelled: np.ndarray, targets: np.ndarray, back: Transform, reach: float, seed: int
) -> Transform:
    """It predicts the targets, and `back` maps the ends of its interval to accuracies."""
    from sklearn.ensemble import ExtraTreesRegressor

    from harness.rankers.gaussian_process import fit_process, predict_in_batches

    trees = ExtraTreesRegressor(max_features=1 / 3, random_state=derive_seed("gp", seed) % 2**32)
    importances = trees.fit(labelled, targets).feature_importances_
    # Few labels cannot fit a length scale for each feature, so the trees lend theirs, much flattened.
    scales = (importances * len(importances) + 0.05) ** 0.25
    scales /= np.sqrt(np.mean(scales**2))
    process = fit_process(labelled * scales, targets)

    def forecast(queries: np.ndarray) -> np.ndarray:
        mean, std = predict_in_batches(process, queries * scales)
        mean += TREE_SHARE * (trees.predict(queries) - mean)
        return np.vstack([mean, back(mean - reach * std), back(mean + reach * std)])

    return forecast
