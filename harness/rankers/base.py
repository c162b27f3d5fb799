"""What a ranker is: proxy scores in, one number an architecture out. Higher is better; NaN is a failure."""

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
"""An array or a DataFrame, with a row for each architecture."""


@dataclass(frozen=True)
class Evidence:
    """All that a ranker may know of the architectures. It holds no final accuracy."""

    space: Space
    architectures: Sequence[str]
    scores: Mapping[str, Sequence[Score]]
    """By proxy, one an architecture."""
    benchmark: str = ""
    curves: np.ndarray | None = None
    """(n, epochs) validation accuracies, if a method reads them. NaN past a curve's end."""

    def first_epochs(self, ranker: "Ranker") -> np.ndarray:
        """(n, the epochs that it sees)"""
        if self.curves is None:
            raise HarnessError(f"{ranker.label} reads learning curves, which untrained architectures lack.")
        return self.curves[:, : ranker.epochs_seen(self.curves.shape[1])]


class Ranker(Configurable):
    reads_nodes: ClassVar[bool] = False
    made_elsewhere: ClassVar[bool] = False
    """Whether it only reads scores whose cost is not known."""

    @abstractmethod
    def inputs(self) -> list[Proxy]:
        """The proxies that it reads."""

    def optional(self) -> Collection[str]:
        """The inputs that it does without on a space where they are not applicable."""
        return ()

    def epochs_seen(self, length: int) -> int:
        """Of each architecture's learning curve, if the whole has `length`."""
        return 0

    @property
    def reads_curves(self) -> bool:
        return self.epochs_seen(1) > 0

    def check(self, evidence: Evidence) -> None:
        """Refuse, before any work and so with no scores yet, a sample that it cannot rank."""

    def control(self) -> "Ranker | None":
        """The ranker that this one claims to improve. Tables give the paired difference from it."""
        return None


class TrainingFree(Ranker):
    stochastic: ClassVar[bool] = False
    """Whether `rank` reads its seed."""

    @abstractmethod
    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """(n,)"""


class Learned(Ranker):
    version: ClassVar[int | str]
    """Raise it when predictions change, so that stored fits are not reused."""

    @abstractmethod
    def encode(self, evidence: Evidence) -> Features:
        """(n, ...) features, NaN for an architecture whose inputs failed."""

    def warm_up(self) -> None:
        """Pay one-off costs, such as imports, before a fit is timed."""

    @abstractmethod
    def predict(self, labelled: Features, accuracies: np.ndarray, queries: Features, seed: int) -> np.ndarray:
        """Fit to the features `labelled` and their `accuracies`, and score the features `queries`."""

    def forecast(
        self, labelled: Features, accuracies: np.ndarray, queries: Features, seed: int
    ) -> np.ndarray:
        """(1, queries) scores; or (3, queries), with the ends of a 95% interval for each one's accuracy."""
        return self.predict(labelled, accuracies, queries, seed)[None]


def _check_node_wise(name: str) -> str:
    if PROXIES[name].nodes is Nodes.NONE:
        valid = ", ".join(proxy.name for proxy in PROXIES.values() if proxy.nodes is not Nodes.NONE)
        raise HarnessError(f"{name} has no per-node values. These do: {valid}.")
    return name


NodeWiseProxy = Annotated[str, AfterValidator(_check_node_wise)]
