"""Adapts a user's function to the `Ranker` contract."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from harness.core.hashing import derive_seed
from harness.plugins.function import PluginFunction
from harness.proxies import PROXIES, Proxy
from harness.rankers import Evidence, Learned, Ranker, TrainingFree

TRAINING_FREE_ARGUMENTS = ("scores",)
LEARNED_ARGUMENTS = ("labelled", "accuracies", "queries")
OPTIONAL_ARGUMENTS = ("seed",)
SUITE_KEYS = ("name", "file", "batch_size", "precision", "skeleton", "labels", "split")
"""A suite reads these keys for itself in the entry of any proxy or ranker, so none can be an option."""


def as_ranker(function: PluginFunction, proxies: tuple[str, ...]) -> type[Ranker]:
    """Return the ranker that calls a user's function on the scores of the named proxies.

    The function's arguments show whether it learns from labels, and its further keywords become options,
    apart from those that a suite reads for itself. A training-free one that takes `seed` counts as
    stochastic.
    """
    learns = _learns(function)
    arguments = LEARNED_ARGUMENTS if learns else TRAINING_FREE_ARGUMENTS
    options = function.declared_options(len(arguments), OPTIONAL_ARGUMENTS)
    input_proxies = tuple(PROXIES[name] for name in dict.fromkeys(proxies))
    attributes: dict[str, Any] = {"function": function, "input_proxies": input_proxies}
    if learns:
        return function.method_class(_LearnedPlugin, options, SUITE_KEYS, **attributes)
    attributes["stochastic"] = function.has_parameter("seed")
    return function.method_class(_TrainingFreePlugin, options, SUITE_KEYS, **attributes)


def _learns(function: PluginFunction) -> bool:
    """Tell from its arguments whether the function learns from labels, or raise if it fits neither form."""
    fits_learned = function.takes(*LEARNED_ARGUMENTS, optional=OPTIONAL_ARGUMENTS)
    fits_training_free = function.takes(*TRAINING_FREE_ARGUMENTS, optional=OPTIONAL_ARGUMENTS)
    if not (fits_learned or fits_training_free):
        raise function.error("must take the arguments (scores), or (labelled, accuracies, queries).")
    if fits_learned and fits_training_free:
        # In `f(scores, power=2, offset=1)`, the second and third arguments are options.
        names_labels = function.has_parameter("accuracies") or function.has_parameter("queries")
        parameters = function.signature.parameters.values()
        return names_labels or any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    return fits_learned


class _PluginRanker(Ranker):
    function: ClassVar[PluginFunction]
    input_proxies: ClassVar[tuple[Proxy, ...]]

    def inputs(self) -> list[Proxy]:
        """Return the proxies that the user named in the decorator, whose scores the function reads."""
        return list(self.input_proxies)

    def encode(self, evidence: Evidence) -> pd.DataFrame:
        """Return the scores as a DataFrame with a row for each architecture and a column for each proxy."""
        columns = {}
        for proxy in self.input_proxies:
            columns[proxy.name] = [score.value for score in evidence.scores[proxy.name]]
        return pd.DataFrame(columns, pd.Index(evidence.architectures, name="arch"), dtype=float)

    def call_function(self, *tables: Any, seed: int) -> np.ndarray:
        """Call the user's function on copies of the tables. Return its number for each row of the last."""
        from harness.core.randomness import seeded_everywhere

        architectures = tables[-1].index
        function = self.function.configured_by(self)
        with seeded_everywhere(derive_seed("own ranker", seed)):
            values = function(*(table.copy() for table in tables), seed=seed)
        if (
            isinstance(values, pd.Series)
            and values.index.is_unique
            and values.index.isin(architectures).all()
        ):
            values = values.reindex(architectures)  # The function may have sorted it, or dropped failed rows.
        if hasattr(values, "detach"):
            values = values.detach()
        try:
            return np.asarray(values, float).reshape(len(architectures))
        except (TypeError, ValueError):
            raise function.error(
                f"must return one number for each of the {len(architectures)} rows."
            ) from None


class _TrainingFreePlugin(_PluginRanker, TrainingFree):
    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Return the user's function's score of each architecture, from a table of their proxy scores."""
        return self.call_function(self.encode(evidence), seed=seed)


class _LearnedPlugin(_PluginRanker, Learned):
    def parameters(self) -> dict[str, Any]:
        """Nest the options, so that one named `data` cannot collide with that entry of a fit's key."""
        options = super().parameters()
        return {"options": options} if options else {}

    def warm_up(self) -> None:
        """Import the module that seeds each call, which loads torch, so that no fit is timed with that."""
        import harness.core.randomness  # noqa: F401

    def predict(self, labelled: Any, accuracies: np.ndarray, queries: Any, seed: int) -> np.ndarray:
        """Have the user's function learn from the labelled rows of proxy scores, and score the queries."""
        labels = pd.Series(accuracies, labelled.index, name="accuracy")
        return self.call_function(labelled, labels, queries, seed=seed)
