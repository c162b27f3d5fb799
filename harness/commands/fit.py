"""Fits a learned ranker to a user's own labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from harness.commands.score import score_each
from harness.core.console import console, warn
from harness.core.errors import HarnessError, unknown_name_error
from harness.core.options import check_arguments
from harness.data.images.image_sets import load_pool
from harness.data.truth import Truth
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.settings import MIN_SCORED, SampleSettings
from harness.experiments.sample.tasks import ScoringConditions
from harness.proxies import PROXIES, Score
from harness.rankers import RANKERS, Evidence, Gp, Learned
from harness.rankers.features import FLOW_WEIGHT, flow_features, graph_features, standardiser
from harness.spaces import Space
from harness.spaces.printed import architecture_text

MAX_LABELS = 1000
"""The time that a Gaussian process takes grows with the cube of the number of labels."""
FEW_LABELS = 20
QUERIES_AT_ONCE = 4096


def usable_labels(truth: Truth, learner: str) -> tuple[Space, pd.Series]:
    """Check that a method can learn from `truth`, and say on the console what `learner` will learn from.

    The labels are a fixed random sample, capped because a Gaussian process is slow on many.

    Returns:
        The architectures' space, and at most `MAX_LABELS` of the accuracies, by architecture.
    """
    if truth.space is None:
        raise HarnessError(
            f"{truth.name} is in no known space: it has {truth.accuracies.index[0]!r:.100}. Name one."
        )
    if len(truth.accuracies) < MIN_SCORED or truth.accuracies.nunique() < 2:
        raise HarnessError(
            f"{truth.name} needs {MIN_SCORED} or more architectures, with different accuracies."
        )
    drawn = draw_architectures(truth.accuracies.index, MAX_LABELS, seed=0, development=False)
    console.print(
        f"{learner} learns from {len(drawn):,} of {len(truth.accuracies):,} labels: {truth.description}."
    )
    for note in truth.notes:
        warn(note)
    if len(drawn) < FEW_LABELS:
        warn(f"{len(drawn)} labels are few, so expect a poor ranking.")
    return truth.space, truth.accuracies[drawn]


def learned_rankers() -> dict[str, type[Learned]]:
    """Return the rankers that can score untrained architectures, by name.

    These are the learned ones, apart from any that reads the start of each architecture's learning curve.
    """
    return {
        name: ranker
        for name, ranker in RANKERS.items()
        if issubclass(ranker, Learned) and not ranker().reads_curves
    }


class Fitted:
    """This is a ranker that has learned from a table of accuracies. `harness.fit` returns it."""

    def __init__(self, truth: Truth, method: str | Mapping[str, Any], images: str | None = None) -> None:
        """Choose the ranker and its labels from `truth`, and check them. Fitting waits for a prediction.

        `images` names the images that proxies are scored on, by default the truth's own. `reads_graph_alone`
        is set if the ranker is gp, the space has graph features, and the user asked for no proxies. No
        network is then built.
        """
        self._truth = truth
        self._ranker = ranker = _learned_ranker(method)
        self._images = images
        self._space, self._labels = usable_labels(truth, ranker.label)
        ranker.check(Evidence(self._space, list(self._labels.index), {}, truth.name))
        self._proxies = ranker.inputs()
        self._proxy_scores: dict[str, list[Score]] = {}
        # Proxies add little to a graph's features, and would take an hour over NAS-Bench-201.
        self.reads_graph_alone = False
        if isinstance(ranker, Gp) and self._space.features(self._labels.index[0]):
            asked_for_proxies = "proxies" in ranker.model_fields_set and ranker.proxies
            self.reads_graph_alone = not asked_for_proxies

    def predict(self, archs: str | Iterable[object]) -> np.ndarray:
        """Score architectures.

        Args:
            archs: One architecture or several, in any spelling that the space reads.

        Returns:
            One score for each, higher for better. It is NaN where a proxy that the ranker reads has failed.
        """
        is_one = isinstance(archs, str) or self._space.recognises(
            architecture_text(archs)
        )  # A tuple may be one.
        queries = (self._find(architecture_text(arch)) for arch in ([archs] if is_one else archs))
        if self.reads_graph_alone:
            return self.predict_by_graph(queries)
        with PROXIES.including(self._proxies):  # A plug-in's proxy is registered only while `fit` runs.
            return self._predict_by_proxies(list(queries))

    def predict_by_graph(self, queries: Iterable[str]) -> np.ndarray:
        """Score canonical architectures with gp on their graphs alone, which builds no network."""
        remaining, scores = iter(queries), [np.empty(0)]
        while batch := list(islice(remaining, QUERIES_AT_ONCE)):
            scores.append(self._graph_model(batch))
        return np.concatenate(scores)

    @cached_property
    def _find(self) -> Callable[[str], str]:
        """Return the parser of architectures. It can complete a text from the truth, such as a bare cell."""
        return self._space.make_resolver(self._truth.accuracies.index)

    @cached_property
    def _graph_model(self) -> Callable[[Sequence[str]], np.ndarray]:
        """Fit gp to the labels on graph and flow features, and return the function that scores with it.

        Features are scaled by the labelled architectures alone, so no prediction depends on the other
        queries. The first item of a forecast is the scores, and the others are their intervals.
        """
        space, labelled = self._space, list(self._labels.index)
        scale_graph = standardiser(graph_features(space, labelled))
        scale_flow = standardiser(flow_features(space, labelled))

        def encode(archs: Sequence[str]) -> np.ndarray:
            flow = FLOW_WEIGHT * scale_flow(flow_features(space, archs))
            return np.column_stack([scale_graph(graph_features(space, archs)), flow])

        features = encode(labelled)
        if not features.size:
            raise HarnessError(
                f"the architectures of {self._truth.name} all have the same graph. Train others too."
            )
        forecast = Gp().fit(features, self._labels.to_numpy(), seed=0)
        return lambda archs: forecast(encode(archs))[0].copy()

    def _predict_by_proxies(self, queries: Sequence[str]) -> np.ndarray:
        """Score the labelled architectures and the queries with proxies, and then fit and predict.

        Proxy scores are kept for later calls. The first item of the forecast is a score for every
        architecture, of which the queries' are returned.
        """
        if not queries:
            return np.empty(0)
        architectures = [*self._labels.index, *queries]
        proxies = self._proxies
        unscored = [arch for arch in dict.fromkeys(architectures) if arch not in self._proxy_scores]
        if proxies and unscored:
            pool = load_pool(self._images or self._truth.images)
            conditions = ScoringConditions.draw(self._space, pool, SampleSettings().batch_size, seed=0)
            all_results = score_each(conditions, unscored, proxies, None, "auto")
            for arch, results in zip(unscored, all_results, strict=True):
                self._proxy_scores[arch] = [Score(r.value, r.values, r.status) for r in results]
        scores = {
            proxy.name: [self._proxy_scores[arch][column] for arch in architectures]
            for column, proxy in enumerate(proxies)
        }
        features = self._ranker.encode(Evidence(self._space, architectures, scores))
        labelled = np.arange(len(architectures)) < len(self._labels)
        forecast = self._ranker.forecast_all(features, labelled, self._labels.to_numpy(), seed=0)
        if forecast is None:
            raise HarnessError(
                f"{self._ranker.label} cannot be fitted: it needs two labelled architectures with working "
                "proxies and different accuracies."
            )
        return forecast[0][~labelled]


def _learned_ranker(method: str | Mapping[str, Any]) -> Learned:
    """Return the ranker that a name stands for, or a mapping of `name` and options as a suite has them."""
    options = dict(method) if isinstance(method, Mapping) else {"name": method}
    name = options.pop("name", None)
    if not isinstance(name, str):
        example = "{'name': 'parzc', 'members': 1}"
        raise HarnessError(f"a method is a name, or a dictionary such as {example}; not {method!r:.80}.")
    learners = learned_rankers()
    if name not in learners:
        raise unknown_name_error("method that learns", name, learners)
    ranker = check_arguments(learners[name], options)
    if ranker.reads_curves:
        raise HarnessError(f"{ranker.label} reads learning curves, which untrained architectures lack.")
    return ranker
