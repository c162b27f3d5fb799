"""A user's function as a ranker."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from harness.core.hashing import derive_seed
from harness.plugins.function import PluginFunction
from harness.proxies import PROXIES, Proxy
from harness.rankers import Evidence, Learned, Ranker, TrainingFree


def as_ranker(own: PluginFunction, proxies: tuple[str, ...]) -> type[Ranker]:
    learns = own.takes("labelled", "accuracies", "queries")
    if not (learns or own.takes("scores")):
        raise own.error("must take the arguments (scores), or (labelled, accuracies, queries).")
    attributes = {
        "name": own.name,
        "description": own.description,
        "own": own,
        "read": tuple(PROXIES[name] for name in dict.fromkeys(proxies)),
    }
    if learns:
        return _Learned.variant(**attributes, version=own.version)
    return _TrainingFree.variant(**attributes, stochastic=own.names("seed"))


class _Own(Ranker):
    own: ClassVar[PluginFunction]
    read: ClassVar[tuple[Proxy, ...]]

    def inputs(self) -> list[Proxy]:
        return list(self.read)

    def encode(self, evidence: Evidence) -> pd.DataFrame:
        totals = {proxy.name: [score.value for score in evidence.scores[proxy.name]] for proxy in self.read}
        return pd.DataFrame(totals, pd.Index(evidence.architectures, name="arch"), dtype=float)

    def call(self, *tables: Any, seed: int) -> np.ndarray:
        """One number for each row of the last table."""
        from harness.core.randomness import seeded_everywhere

        index = tables[-1].index
        with seeded_everywhere(derive_seed("own ranker", seed)):
            values = self.own(*(table.copy() for table in tables), seed=seed)
        if isinstance(values, pd.Series) and values.index.is_unique and values.index.isin(index).all():
            values = values.reindex(index)  # It may have been sorted, or have lost its failures.
        try:
            return np.asarray(values.detach() if hasattr(values, "detach") else values, float).reshape(
                len(index)
            )
        except (TypeError, ValueError):
            raise self.own.error(f"must return one number for each of the {len(index)} rows.") from None


class _TrainingFree(_Own, TrainingFree):
    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return self.call(self.encode(evidence), seed=seed)


class _Learned(_Own, Learned):
    def warm_up(self) -> None:
        import harness.core.randomness  # noqa: F401

    def predict(self, labelled: Any, accuracies: np.ndarray, queries: Any, seed: int) -> np.ndarray:
        return self.call(labelled, pd.Series(accuracies, labelled.index, name="accuracy"), queries, seed=seed)
