"""Runs an experiment's tasks: the scores, and each method's rankings."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, cycle, product

import numpy as np

from harness.core.status import Status
from harness.execution.executor import Executor
from harness.execution.task import Result
from harness.experiments.sample.experiment import NamedResult, SampleExperiment, draw_labelled
from harness.experiments.sample.methods import Method, Setup
from harness.experiments.sample.settings import Draw, Split
from harness.experiments.sample.tasks import FitTask, ScoreTask
from harness.proxies import Score
from harness.rankers import Evidence, Learned, TrainingFree


@dataclass(frozen=True, eq=False)
class Rankings:
    """One method at one label count, under all its seeds."""

    method: Method
    labels: int
    scores: np.ndarray
    """(draws of weights and batch, seeds, architectures). An axis that the method ignores has length one."""
    held_out: np.ndarray
    """A mask that broadcasts to `scores`."""
    fits: list[Result] = field(default_factory=list)
    coverage: float | None = None
    """The share of held-out accuracies that lie in its 95% intervals, if it gives any."""


class Measurements:
    """Scores every architecture when made."""

    def __init__(self, experiment: SampleExperiment, executor: Executor) -> None:
        self.experiment, self.executor = experiment, executor
        self._settings = experiment.suite.settings
        self.scores = self._score()
        """By setup and draw, then by proxy: one result an architecture."""

    def rankings(self) -> list[Rankings]:
        rankings = []
        for method in self.experiment.methods:
            if isinstance(method.ranker, Learned):
                rankings += self._fit(method, method.ranker)
            elif isinstance(method.ranker, TrainingFree):
                rankings.append(self._rank(method, method.ranker))
        return rankings

    def outcomes(self, all_rankings: list[Rankings]) -> list[NamedResult]:
        scores = [
            (proxy, arch, result)
            for by_proxy in self.scores.values()
            for proxy, results in by_proxy.items()
            for arch, result in zip(self.experiment.architectures, results, strict=True)
        ]
        fits = [
            (rankings.method.label, f"{rankings.labels} labels, seed {seed}", fit)
            for rankings in all_rankings
            for seed, fit in zip(cycle(self._settings.seeds), rankings.fits)
        ]
        return scores + fits

    def parameter_counts(self) -> np.ndarray | None:
        """None unless every architecture has one."""
        exact = (its for ((_, shortcuts), _), its in self.scores.items() if not shortcuts.taken)
        results = next(by_proxy["params"] for by_proxy in exact if "params" in by_proxy)
        counts = np.array([result.value for result in results])
        return None if np.isnan(counts).any() else counts

    def is_shipped(self, method: Method, own: Iterable[Result]) -> bool:
        """Whether any score that it reads, or any of its `own` results, came with the package."""
        read = (
            self.scores[method.setup, draw][p.name]
            for draw in self._settings.draws
            for p in method.ranker.inputs()
        )
        return any(result.shipped for result in chain(own, *read))

    def not_applicable(self, method: Method) -> str | None:
        """The reason, if a proxy that the method needs has no meaning on any architecture."""
        by_proxy = self.scores[method.setup, self._settings.draws[0]]
        for proxy in method.ranker.inputs():
            statuses = {result.status for result in by_proxy[proxy.name]}
            if statuses == {Status.NOT_APPLICABLE} and proxy.name not in method.ranker.optional():
                return by_proxy[proxy.name][0].reason
            working = [result for result in by_proxy[proxy.name] if result.status is Status.OK]
            if method.ranker.reads_nodes and working and all(result.values is None for result in working):
                return f"{proxy.name} returns one number, and no value for each layer"
        return None

    def _score(self) -> dict[tuple[Setup, Draw], dict[str, list[Result]]]:
        experiment, methods, proxies = self.experiment, self.experiment.methods, {}
        for setup, draw in experiment.conditions:
            if read := [its for m in methods if m.setup == setup for its in m.ranker.inputs()]:
                proxies[setup, draw] = tuple(dict.fromkeys(read))
        # Each architecture's tasks together, so that the time left is judged on a fair mix of them.
        cases, timeout = list(product(experiment.architectures, proxies)), self._settings.timeout_seconds
        tasks = [ScoreTask(experiment.conditions[key], arch, proxies[key], timeout) for arch, key in cases]

        scores: dict[tuple[Setup, Draw], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        for (_, key), results in zip(
            cases, self.executor.complete(tasks, self.describe("scores")), strict=True
        ):
            for proxy, result in zip(proxies[key], results, strict=True):
                scores[key][proxy.name].append(result)
        return scores

    def evidence(self, method: Method) -> list[Evidence]:
        """One for each draw."""
        experiment, proxies, evidence = self.experiment, method.ranker.inputs(), []
        for draw in self._settings.draws if proxies else self._settings.draws[:1]:
            results = self.scores[method.setup, draw]
            scores = {p.name: [Score(r.value, r.values, r.status) for r in results[p.name]] for p in proxies}
            evidence.append(
                Evidence(
                    experiment.space,
                    experiment.architectures,
                    scores,
                    experiment.truth.name,
                    experiment.curves,
                )
            )
        return evidence

    def _rank(self, method: Method, ranker: TrainingFree) -> Rankings:
        seeds = self._settings.seeds if ranker.stochastic else self._settings.seeds[:1]
        scores = np.array(
            [[ranker.rank(evidence, seed) for seed in seeds] for evidence in self.evidence(method)]
        )
        return Rankings(method, 0, scores, np.ones(scores.shape[-1], bool))

    def _fit(self, method: Method, ranker: Learned) -> list[Rankings]:
        by_labels = self.fittings(method, ranker)
        tasks = [task for its in by_labels.values() for task in its]
        results = iter(self.executor.complete(tasks, self.describe(f"{method.label} fits")))
        accuracies, rankings = self.experiment.accuracies, []
        shape = -1, len(self._settings.seeds), len(accuracies)
        for labels, its in by_labels.items():
            fits = [next(results)[0] for _ in its]
            forecasts = [
                (np.nan * accuracies if f.values is None else f.values).reshape(-1, len(accuracies))
                for f in fits
            ]
            held_out = np.array([self._held_out(task.labelled, method.split) for task in its])
            covered = [
                np.mean((forecast[1] <= accuracies) & (accuracies <= forecast[2]), where=mask)
                for forecast, mask in zip(forecasts, held_out, strict=True)
                if len(forecast) > 1 and mask.any()
            ]
            scores = np.array([forecast[0] for forecast in forecasts]).reshape(shape)
            coverage = float(np.mean(covered)) if covered else None
            rankings.append(Rankings(method, labels, scores, held_out.reshape(shape), fits, coverage))
        return rankings

    def fittings(self, method: Method, ranker: Learned) -> dict[int, list[FitTask]]:
        """By label count: one for each draw and seed."""
        architectures, accuracies = self.experiment.architectures, self.experiment.accuracies
        features, fittings = [ranker.encode(evidence) for evidence in self.evidence(method)], {}
        for labels in method.labels:
            masks = {seed: draw_labelled(architectures, labels, seed) for seed in self._settings.seeds}
            fittings[labels] = [
                FitTask(ranker, encoded, mask, accuracies[mask], seed)
                for encoded, (seed, mask) in product(features, masks.items())
            ]
        return fittings

    def _held_out(self, labelled: np.ndarray, split: Split | None) -> np.ndarray:
        """Return a mask of the architectures on which a ranker with these labels is scored."""
        if split == "function":
            return ~np.isin(self._functions, self._functions[labelled])
        return ~labelled

    @cached_property
    def _functions(self) -> np.ndarray:
        texts = list(map(self.experiment.space.function, self.experiment.architectures))
        return np.unique(texts, return_inverse=True)[1]

    def describe(self, stage: str) -> str:
        return f"{self.experiment.suite.name} · {self.experiment.truth.name} · {stage}"
