"""This module defines the contracts of rankers, which turn proxy scores and features into a ranking.

A ranker gives each architecture one number. Higher is better, and NaN marks a failure, which ranks last.
"""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator

from harness.core.errors import HarnessError
from harness.core.options import Configurable
from harness.proxies import PROXIES, Nodes, Proxy, Score
from harness.spaces import Space

Features = Any
"""Features are an array or a DataFrame whose first axis runs over the architectures."""


@dataclass(frozen=True)
class Evidence:
    """An Evidence holds all that a ranker may know about a sample. It holds no final accuracy.

    Attributes:
        space: The search space of the architectures.
        architectures: The canonical text of each of the n architectures.
        scores: For each proxy that the ranker reads, by name, one score per architecture.
        benchmark: The name of the benchmark that will judge the ranking, if there is one.
        curves: The (n, epochs) validation accuracies, if a method reads them. They are NaN past the end of
            a curve that stops early.
    """

    space: Space
    architectures: Sequence[str]
    scores: Mapping[str, Sequence[Score]]
    benchmark: str = ""
    curves: np.ndarray | None = None

    def first_epochs(self, ranker: "Ranker") -> np.ndarray:
        """Return the start of each learning curve that `ranker` may see, with shape (n, epochs seen)."""
        if self.curves is None:
            raise HarnessError(f"{ranker.label} reads learning curves, which untrained architectures lack.")
        return self.curves[:, : ranker.epochs_seen(self.curves.shape[1])]


class Ranker(Configurable):
    """A Ranker declares what it needs in order to rank a sample. Subclass TrainingFree or Learned.

    Its pydantic fields are the options that a suite may set. The harness first calls `check`, then computes
    the proxies that `inputs` names, and then hands their scores to the ranker as an Evidence.

    Attributes:
        reads_nodes: True if the ranker needs each proxy's value for every node, and not only its total.
        made_elsewhere: True if the ranker only passes on scores from elsewhere, whose cost is not known.

    Example:
        >>> from harness.rankers import RANKERS
        >>> ranker = RANKERS["parzc-dagger"](proxy="snip")
        >>> [proxy.name for proxy in ranker.inputs()], ranker.control().label, ranker.reads_curves
        (['snip'], 'snip', False)
    """

    reads_nodes: ClassVar[bool] = False
    made_elsewhere: ClassVar[bool] = False

    @abstractmethod
    def inputs(self) -> list[Proxy]:
        """Declare the proxies that the ranker reads.

        Returns:
            Each proxy whose scores the Evidence must hold. The list may be empty.
        """

    def optional(self) -> Collection[str]:
        """Declare the inputs that the ranker can do without.

        Returns:
            The names of those proxies. The ranker is not applicable wherever any other input is not.
        """
        return ()

    def epochs_seen(self, length: int) -> int:
        """Declare how much of each architecture's learning curve the ranker reads.

        Args:
            length: The number of epochs of a whole curve.

        Returns:
            The number of epochs that it reads from the start, or 0 if it reads no curves.
        """
        return 0

    @property
    def reads_curves(self) -> bool:
        """Tell whether the ranker reads learning curves. One that does sees an epoch even of the shortest."""
        return self.epochs_seen(1) > 0

    def check(self, evidence: Evidence) -> None:
        """Refuse a sample that the ranker cannot rank, before any work is done.

        Args:
            evidence: The sample, which has no scores yet.

        Raises:
            HarnessError: The message says why the sample cannot be ranked.
        """

    def control(self) -> "Ranker | None":
        """Name the ranker that this one claims to improve.

        Returns:
            That ranker, or None. A ranking suite runs it too, and reports the paired difference from it.
        """
        return None


class TrainingFree(Ranker):
    """A TrainingFree ranker ranks a sample without knowing any architecture's final accuracy.

    Attributes:
        stochastic: True if `rank` uses its seed. Such a ranker is run once for each of a suite's seeds.

    Example:
        >>> from harness.spaces import SPACES
        >>> class Smallest(TrainingFree):
        ...     def inputs(self):
        ...         return [PROXIES["params"]]
        ...
        ...     def rank(self, evidence, seed):
        ...         return -np.array([score.value for score in evidence.scores["params"]])
        >>> evidence = Evidence(SPACES["macro"], ["00000000", "22222222"], {"params": [Score(1), Score(9)]})
        >>> Smallest().rank(evidence, seed=0)
        array([-1, -9])
    """

    stochastic: ClassVar[bool] = False

    @abstractmethod
    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Score every architecture of the sample.

        Args:
            evidence: The sample, with the scores of the proxies that `inputs` names.
            seed: The only source of randomness that the ranker may use.

        Returns:
            An (n,) array in the order of `evidence.architectures`. Higher is better, and NaN is a failure.
        """


class Learned(Ranker):
    """A Learned ranker is fitted to the accuracies of a few architectures, and then scores the others.

    `encode` sees the whole sample but no accuracy. `predict` sees only the accuracies of the labelled rows.
    A fit is stored under a hash of its features, so `encode` must give the same bits for the same evidence.

    Attributes:
        version: The version of the predictions. Raise it when they change, so that no stored fit is reused.

    Example:
        >>> class Line(Learned):
        ...     version = 1
        ...
        ...     def inputs(self):
        ...         return [PROXIES["params"]]
        ...
        ...     def encode(self, evidence):
        ...         return np.array([[score.value] for score in evidence.scores["params"]])
        ...
        ...     def predict(self, labelled, accuracies, queries, seed):
        ...         return np.polyval(np.polyfit(labelled[:, 0], accuracies, 1), queries[:, 0])
        >>> features = np.array([[1], [2], [3], [np.nan]])
        >>> is_labelled = np.array([True, True, False, False])
        >>> Line().forecast_all(features, is_labelled, np.array([70.0, 80.0]), seed=0).round()
        array([[70., 80., 90., nan]])
    """

    version: ClassVar[int | str]

    @abstractmethod
    def encode(self, evidence: Evidence) -> Features:
        """Turn the sample into features.

        Args:
            evidence: The sample, with the scores of the proxies that `inputs` names.

        Returns:
            Features of shape (n, ...). The row of an architecture whose inputs failed holds NaN.
        """

    def warm_up(self) -> None:
        """Pay one-off costs, such as imports, so that they do not count towards the time of a fit."""

    @abstractmethod
    def predict(self, labelled: Features, accuracies: np.ndarray, queries: Features, seed: int) -> np.ndarray:
        """Fit the ranker to the labelled architectures, and score the queries.

        Args:
            labelled: The rows of `encode` whose accuracy is known. They are all finite.
            accuracies: One accuracy for each of those rows. At least two differ.
            queries: The finite rows of `encode` to score.
            seed: The only source of randomness that the fit may use.

        Returns:
            One score for each query. Higher is better; a score need not be an accuracy.
        """

    def forecast(
        self, labelled: Features, accuracies: np.ndarray, queries: Features, seed: int
    ) -> np.ndarray:
        """Predict as `predict` does, with the same arguments. A ranker that gives intervals overrides this.

        Returns:
            A (1, queries) array of scores. A ranker with intervals adds two rows, which hold the lower and
            the upper end of a 95% interval for each query's accuracy.
        """
        return self.predict(labelled, accuracies, queries, seed)[None]

    def forecast_all(
        self, features: Features, labelled: np.ndarray, accuracies: np.ndarray, seed: int
    ) -> np.ndarray | None:
        """Forecast a whole sample, and leave out the architectures whose features are not finite.

        Args:
            features: The result of `encode`, for n architectures.
            labelled: An (n,) mask of the architectures whose accuracy is known.
            accuracies: The accuracies of those architectures, in order.
            seed: The seed of the fit.

        Returns:
            The (1, n) or (3, n) result of `forecast`, with NaN for the architectures that were left out. It
            is None if fewer than two different accuracies remain to fit to.
        """
        usable = np.isfinite(np.asarray(features)).all(axis=tuple(range(1, features.ndim)))
        usable_accuracies = accuracies[usable[labelled]]
        if len(set(usable_accuracies)) < 2:
            return None
        usable_forecast = self.forecast(
            features[usable & labelled], usable_accuracies, features[usable], seed
        )
        forecast = np.full((len(usable_forecast), len(usable)), np.nan)
        forecast[:, usable] = usable_forecast
        return forecast


def _check_has_node_values(name: str) -> str:
    """Return a proxy's name, or raise a HarnessError if that proxy gives no value for each node."""
    if PROXIES[name].nodes is Nodes.NONE:
        valid = ", ".join(proxy.name for proxy in PROXIES.values() if proxy.nodes is not Nodes.NONE)
        raise HarnessError(f"{name} has no per-node values. These proxies do: {valid}.")
    return name


NodeWiseProxy = Annotated[str, AfterValidator(_check_has_node_values)]
"""An option of this type names a proxy that gives a value for each node."""
