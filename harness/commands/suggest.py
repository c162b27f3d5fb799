"""A ranker fitted to a user's own labels, and the architectures that it would train next."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from harness.commands.score import score_each
from harness.core.console import console, warn
from harness.core.errors import HarnessError, unknown
from harness.core.options import check_arguments
from harness.data.images.image_sets import load_pool
from harness.data.truth import Truth
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.settings import MIN_SCORED, SampleSettings
from harness.experiments.sample.tasks import Conditions, FitTask
from harness.proxies import Score
from harness.rankers import RANKERS, Evidence, Gp, Learned
from harness.rankers.features import FLOW_WEIGHT, flow_features, graph_features, standardiser
from harness.spaces.base import Limits
from harness.spaces.printed import text_of

MAX_LABELS = 1000
"""The process takes the cube of their number."""
FEW_LABELS = 20
LEADERS = 20
SHORTLIST = 50
QUERIES_AT_ONCE = 4096


def _learned_ranker(method: str | Mapping[str, Any]) -> Learned:
    """Return the ranker that a name stands for, or a mapping of `name` and options as a suite has them."""
    options = dict(method) if isinstance(method, Mapping) else {"name": method}
    name = options.pop("name", None)
    if not isinstance(name, str):
        example = "{'name': 'parzc', 'members': 1}"
        raise HarnessError(f"a method is a name, or a dictionary such as {example}; not {method!r:.80}.")
    learners = {
        title: ranker
        for title, ranker in RANKERS.items()
        if issubclass(ranker, Learned) and not ranker().reads_curves
    }
    if name not in learners:
        raise unknown("method that learns", name, learners)
    chosen = check_arguments(learners[name], options)
    if chosen.reads_curves:
        raise HarnessError(f"{chosen.label} reads learning curves, which untrained architectures lack.")
    return chosen


class Fitted:
    def __init__(self, truth: Truth, method: str | Mapping[str, Any], images: str | None = None) -> None:
        ranker = _learned_ranker(method)
        if truth.space is None:
            raise HarnessError(
                f"{truth.name} is in no known space: it has {truth.accuracies.index[0]!r:.100}. Name one."
            )
        if len(truth.accuracies) < MIN_SCORED or truth.accuracies.nunique() < 2:
            raise HarnessError(
                f"{truth.name} needs {MIN_SCORED} or more architectures, with different accuracies."
            )
        self._truth, self._space, self._ranker, self._images = truth, truth.space, ranker, images
        drawn = draw_architectures(truth.accuracies.index, MAX_LABELS, seed=0, development=False)
        self._ranker.check(Evidence(self._space, drawn, {}, truth.name))
        self._labels, self._scores = truth.accuracies[drawn], dict[str, list[Score]]()
        console.print(
            f"{ranker.label} learns from {len(drawn):,} of {len(truth.accuracies):,} labels: "
            f"{truth.description}."
        )
        for note in truth.notes:
            warn(note)
        if len(drawn) < FEW_LABELS:
            warn(f"{len(drawn)} labels are few, so expect a poor ranking.")
        # Proxies add little to a graph's features, and would take an hour over NAS-Bench-201.
        self._by_graph_alone = False
        if isinstance(ranker, Gp) and self._space.features(drawn[0]):
            self._by_graph_alone = not ("proxies" in ranker.model_fields_set and ranker.proxies)

    def predict(self, archs: str | Iterable[object]) -> np.ndarray:
        """(n,) scores, higher for better. NaN where a proxy that it reads has failed."""
        is_one = isinstance(archs, str) or self._space.recognises(text_of(archs))  # A tuple may be one.
        queries = (self._find(text_of(arch)) for arch in ([archs] if is_one else archs))
        if self._by_graph_alone:
            return self._by_graph(queries)
        return self._by_proxies(list(queries))

    @cached_property
    def _find(self) -> Callable[[str], str]:
        """Complete an architecture's text from the truth, as a genotype without a size needs."""
        return self._space.finder(self._truth.accuracies.index)

    def suggest(self, count: int, limits: Limits) -> pd.DataFrame:
        """The best untrained ones, no two of which are the same function."""
        space, leaders = self._space, list(self._truth.accuracies.nlargest(LEADERS).index)
        sizes = {
            arch: space.sizes(arch, classes=10)
            for arch in space.candidates(leaders, np.random.default_rng(0))
        }
        smallest = {space.function(arch): arch for arch in sorted(sizes, key=sizes.__getitem__, reverse=True)}
        trained = set(map(space.function, self._truth.accuracies.index))
        if not (untrained := [arch for function, arch in smallest.items() if function not in trained]):
            raise HarnessError(
                f"{self._truth.name} has every architecture of {space.name}, or one equal to it."
            )
        if not (allowed := [arch for arch in untrained if limits.allow(sizes[arch])]):
            params, flops = np.min([sizes[arch] for arch in untrained], axis=0)
            raise HarnessError(
                f"no untrained architecture is within the limits. The least are {params:,.0f} parameters and "
                f"{flops:,.0f} FLOPs. Raise --max-params or --max-flops."
            )
        if len(allowed) < count:
            warn(f"only {len(allowed):,} untrained architectures are within the limits.")
        scores = pd.Series(self._by_graph(allowed), pd.Index(allowed, name="arch"), name="score")
        if not self._by_graph_alone:
            scores = scores.nlargest(max(SHORTLIST, count))
            console.print(f"It orders the {len(scores):,} that gp likes most, by their graphs.")
            scores[:] = self._by_proxies(list(scores.index))
        return scores.nlargest(count).reset_index()

    @cached_property
    def _by_graph(self) -> Callable[[Iterable[str]], np.ndarray]:
        """Scaled by the labels alone, so that a prediction does not depend on the other queries."""
        space, labelled = self._space, list(self._labels.index)
        scale, scale_flow = (standardiser(its(space, labelled)) for its in (graph_features, flow_features))

        def encode(archs: Sequence[str]) -> np.ndarray:
            flow = FLOW_WEIGHT * scale_flow(flow_features(space, archs))
            return np.column_stack([scale(graph_features(space, archs)), flow])

        if not (features := encode(labelled)).size:
            raise HarnessError(
                f"the architectures of {self._truth.name} all have the same graph. Train others too."
            )
        forecast = Gp().fit(features, self._labels.to_numpy(), seed=0)

        def predict(queries: Iterable[str]) -> np.ndarray:
            remaining, scores = iter(queries), [np.empty(0)]
            while batch := list(islice(remaining, QUERIES_AT_ONCE)):
                scores.append(forecast(encode(batch))[0].copy())
            return np.concatenate(scores)

        return predict

    def _by_proxies(self, queries: Sequence[str]) -> np.ndarray:
        if not queries:
            return np.empty(0)
        architectures, proxies = [*self._labels.index, *queries], self._ranker.inputs()
        if proxies and (new := [arch for arch in dict.fromkeys(architectures) if arch not in self._scores]):
            pool = load_pool(self._images or self._truth.images)
            conditions = Conditions.draw(self._space, pool, SampleSettings().batch_size, seed=0)
            for arch, results in zip(new, score_each(conditions, new, proxies, None, "auto"), strict=True):
                self._scores[arch] = [Score(its.value, its.values, its.status) for its in results]
        scores = {
            proxy.name: [self._scores[arch][n] for arch in architectures] for n, proxy in enumerate(proxies)
        }
        features = self._ranker.encode(Evidence(self._space, architectures, scores))
        labelled = np.arange(len(architectures)) < len(self._labels)
        (fit,) = FitTask(self._ranker, features, labelled, self._labels.to_numpy(), seed=0).run("cpu")
        if fit.values is None:
            raise HarnessError(f"{self._ranker.label} cannot be fitted: {fit.reason}.")
        return fit.values[: len(architectures)][~labelled]
