"""The ranker gp blends a Gaussian process with extra trees, in order to rank from few labels."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.rankers.base import Evidence, Learned, Ranker
from harness.rankers.curves import LastEpoch
from harness.rankers.features import (
    FLOW_WEIGHT,
    FeatureReader,
    Transform,
    flow_features,
    standardise,
    standardised_ranks,
)

TREE_SHARE = 0.3
"""The trees have this weight in a prediction, and the Gaussian process has the rest."""
MIN_LABELS_FOR_GAP_TARGETS = 20


class Targets(NamedTuple):
    """Targets are transformed accuracies. A few failed networks would dominate a fit to the raw ones."""

    values: np.ndarray
    to_accuracies: Transform
    """This function maps predicted targets back to accuracies."""
    half_width_stds: float = 1.96
    """A 95% interval reaches this many standard deviations to each side of a prediction."""


class Gp(FeatureReader, Learned):
    """Gp ranks from features of the graph, of its signal propagation (the flow) and of a few proxies.

    The defaults were chosen on development architectures; docs/methods.md says how.
    """

    name = "gp"
    description = "A Matérn Gaussian process and extra trees, on graph features and proxies"
    caveat = (
        "The features and settings of gp were chosen on development architectures of NAS-Bench-201, "
        "NAS-Bench-101 and TransNAS-Bench-101. The shipped samples of those benchmarks contain none of "
        "them. A whole space does, and so may another table of the same space."
    )
    version = 2

    epochs: int = Field(default=0, ge=0)
    """The ranker also reads this many epochs of each architecture's learning curve."""

    def epochs_seen(self, length: int) -> int:
        """Return how many epochs of each learning curve are read, whatever its length. The default is 0."""
        return self.epochs

    def control(self) -> Ranker | None:
        """Return the baseline that ranks by the last epoch seen, or None if no learning curves are read."""
        return LastEpoch(epochs=self.epochs) if self.epochs else None

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Return FeatureReader's features, then the flow, and then the ranks at each epoch that is seen.

        An architecture whose curve ends before those epochs do gets a row of NaN.
        """
        flow = standardise(flow_features(evidence.space, evidence.architectures))
        features = np.column_stack([super().encode(evidence), FLOW_WEIGHT * flow])
        if not self.epochs:
            return features
        curves = evidence.first_epochs(self)
        # In a distance, the epochs together weigh at least as much as all the other features.
        epoch_weight = max(1, features.shape[1] / self.epochs) ** 0.5
        features = np.column_stack([features, standardised_ranks(curves) * epoch_weight])
        ends_early = np.isnan(curves).any(axis=1, keepdims=True)
        return np.where(ends_early, np.nan, features)

    def warm_up(self) -> None:
        """Fit to two made-up rows, which imports scikit-learn."""
        self.predict(np.eye(2), np.arange(2), np.eye(2), seed=0)

    def predict(
        self, labelled: np.ndarray, accuracies: np.ndarray, queries: np.ndarray, seed: int
    ) -> np.ndarray:
        """Fit to the labelled rows, and return each query's score without its 95% interval."""
        scores, _low, _high = self.forecast(labelled, accuracies, queries, seed)
        return scores

    def forecast(
        self, labelled: np.ndarray, accuracies: np.ndarray, queries: np.ndarray, seed: int
    ) -> np.ndarray:
        """Fit to the labelled rows, and return (3, queries): the scores, and the ends of 95% intervals."""
        return self.fit(labelled, accuracies, seed)(queries)

    def fit(self, labelled: np.ndarray, accuracies: np.ndarray, seed: int) -> Transform:
        """Fit once, and return a function that maps any queries to the (3, queries) result of `forecast`.

        The rows are the scores, and the two ends of a 95% interval for the accuracy. The models are fitted to
        each label's transformed gap to the best one if that spreads them well, and otherwise to their ranks.
        """
        targets = gap_targets(accuracies) if suits_gap_targets(accuracies) else rank_targets(accuracies)
        return _fit_process_and_trees(labelled, targets, seed)


def suits_gap_targets(accuracies: np.ndarray) -> bool:
    """Say whether `gap_targets` would spread these accuracies well.

    It would not if there are few, if a quarter of the networks failed to train, or if one is far above the
    rest. The last two show in where the median lies between the best and the lower quartile.
    """
    if len(accuracies) < MIN_LABELS_FOR_GAP_TARGETS:
        return False
    best_to_median, best_to_quartile = accuracies.max() - np.quantile(accuracies, [0.5, 0.25])
    return 0.15 * best_to_quartile < best_to_median < 0.9 * best_to_quartile


def gap_targets(accuracies: np.ndarray) -> Targets:
    """Transform each accuracy to exp((accuracy − best) / (best − lower quartile)).

    This keeps the small gaps among the best networks, which ranks would lose, and presses the failed ones
    together near zero.
    """
    best = accuracies.max()
    scale = best - np.quantile(accuracies, 0.25)
    lowest_possible, _ = _possible_range(accuracies)

    def to_accuracies(targets: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.maximum(best + scale * np.log(targets.clip(min=0)), lowest_possible)

    # The errors on these targets have heavy tails, so their interval is wider than a normal one.
    return Targets(np.exp((accuracies - best) / scale), to_accuracies, half_width_stds=2.2)


def rank_targets(accuracies: np.ndarray) -> Targets:
    """Transform each accuracy to its rank. A predicted rank maps back by interpolating between the labels."""
    from scipy.stats import rankdata

    ranks = rankdata(accuracies)
    order = np.argsort(ranks)
    lowest_possible, highest_possible = _possible_range(accuracies)

    def to_accuracies(targets: np.ndarray) -> np.ndarray:
        return np.interp(targets, ranks[order], accuracies[order], lowest_possible, highest_possible)

    return Targets(ranks, to_accuracies)


def _possible_range(accuracies: np.ndarray) -> tuple[float, float]:
    """Return 0 and 100, but drop a bound that some label breaks: a user's truth need not be an accuracy."""
    lowest = 0 if accuracies.min() >= 0 else -np.inf
    highest = 100 if accuracies.max() <= 100 else np.inf
    return lowest, highest


def _fit_process_and_trees(labelled: np.ndarray, targets: Targets, seed: int) -> Transform:
    """Fit both models, and return a function that maps queries to a (3, queries) forecast.

    Its first row is the blended prediction of the targets. The other two are the ends of a 95% interval,
    mapped back to accuracies.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    from harness.rankers.gaussian_process import fit_process, predict_in_batches

    trees = ExtraTreesRegressor(max_features=1 / 3, random_state=derive_seed("gp", seed) % 2**32)
    importances = trees.fit(labelled, targets.values).feature_importances_
    # Few labels cannot fit a length scale for each feature. So the features are scaled by the trees'
    # importances, which the fourth root flattens, and the process fits one length scale for all.
    feature_scales = (importances * len(importances) + 0.05) ** 0.25
    feature_scales /= np.sqrt(np.mean(feature_scales**2))
    process = fit_process(labelled * feature_scales, targets.values)

    def forecast(queries: np.ndarray) -> np.ndarray:
        mean, std = predict_in_batches(process, queries * feature_scales)
        mean += TREE_SHARE * (trees.predict(queries) - mean)
        margin = targets.half_width_stds * std
        return np.vstack([mean, targets.to_accuracies(mean - margin), targets.to_accuracies(mean + margin)])

    return forecast
