"""Runs an experiment's tasks: the scores, the timings, and each method's rankings."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from itertools import cycle, product

import numpy as np

from harness.execution.executor import Executor
from harness.execution.task import Result
from harness.proxies import Score, Status
from harness.rankers import Evidence, Learned, Raw, TrainingFree
from harness.results import Importance, NodeSpread
from harness.suite.ranking.experiment import Experiment
from harness.suite.ranking.importance import summarise, with_shuffled_copies
from harness.suite.ranking.methods import BASELINES, Method
from harness.suite.ranking.node_spread import node_spread
from harness.suite.ranking.sampling import draw_labelled
from harness.suite.ranking.schema import Split
from harness.suite.ranking.tasks import Fitting, Scoring, Timing

Outcome = tuple[str, str, Result]
"""The proxy or ranker, the architecture or seed, and what came of it."""


@dataclass(frozen=True, eq=False)
class Rankings:
    """One method at one label count, under all its seeds."""

    method: Method
    labels: int
    scores: np.ndarray
    """(proxy seeds, seeds, architectures). An axis that the method ignores has length one."""
    held_out: np.ndarray
    """A mask that broadcasts to `scores`."""
    fits: list[Result] = field(default_factory=list)
    coverage: float | None = None
    """The share of held-out accuracies that lie in its 95% intervals, if it gives any."""


class Measurements:
    """Scores every architecture when made."""

    def __init__(self, experiment: Experiment, executor: Executor) -> None:
        self._experiment, self._executor = experiment, executor
        self._settings = experiment.suite.settings
        self._platform = f"{executor.device.hardware}, torch {version('torch')}, {version('nas-harness')}"
        self.scores = self._score()
        """By batch size and proxy seed, then by proxy: one result an architecture."""

    def rankings(self) -> list[Rankings]:
        rankings = []
        for method in self._experiment.suite.methods:
            if isinstance(method.ranker, Learned):
                rankings += self._fit(method, method.ranker)
            elif isinstance(method.ranker, TrainingFree):
                rankings.append(self._rank(method, method.ranker))
        return rankings

    def outcomes(self, all_rankings: list[Rankings]) -> list[Outcome]:
        scores = [
            (proxy, arch, result)
            for by_proxy in self.scores.values()
            for proxy, results in by_proxy.items()
            for arch, result in zip(self._experiment.architectures, results, strict=True)
        ]
        fits = [
            (rankings.method.label, f"{rankings.labels} labels, seed {seed}", fit)
            for rankings in all_rankings
            for seed, fit in zip(cycle(self._settings.seeds), rankings.fits)
        ]
        return scores + fits

    def importances(self) -> list[Importance]:
        """For each ranker that reads depth segments and is no variant of another, at its most labels."""
        importances = []
        for method in self._experiment.suite.methods:
            if isinstance(method.ranker, Learned) and method.ranker.reads_nodes and not method.control():
                tasks = self._fittings(method, method.ranker)[labels := max(method.labels)]
                results = self._executor.complete(
                    list(map(with_shuffled_copies, tasks)), self.describe("importance")
                )
                importances.append(
                    summarise(method.label, labels, tasks[0].features.shape[1], [fit for (fit,) in results])
                )
        return list(filter(None, importances))

    def node_spreads(self) -> list[NodeSpread]:
        """For each raw proxy that has node values."""
        layouts, spreads = list(map(self._experiment.space.layout, self._experiment.architectures)), []
        for method in self._experiment.suite.methods:
            if isinstance(method.ranker, Raw) and method.ranker not in BASELINES:
                scores = [self.scores[method.batch_size, seed] for seed in self._settings.proxy_seeds]
                spreads.append(
                    node_spread(method.label, layouts, [its[method.ranker.proxy] for its in scores])
                )
        return list(filter(None, spreads))

    def seconds_per_arch(self, timed_architectures: int) -> dict[str, float]:
        """By method label: what its proxies cost when nothing else is computed. NaN if the timing failed."""
        methods = self._experiment.suite.methods
        tasks = {
            method.label: task for method in methods if (task := self._timing(method, timed_architectures))
        }
        results = self._executor.complete(list(tasks.values()), self.describe("timings"), timed=True)
        seconds = {method.label: np.nan if method.ranker.inputs() else 0.0 for method in methods}
        return seconds | {label: result.value for label, (result,) in zip(tasks, results, strict=True)}

    def parameter_counts(self) -> np.ndarray | None:
        """None unless every architecture has one."""
        results = next(by_proxy["params"] for by_proxy in self.scores.values() if "params" in by_proxy)
        counts = np.array([result.value for result in results])
        return None if np.isnan(counts).any() else counts

    def not_applicable(self, method: Method) -> str | None:
        """The reason, if a proxy that the method needs has no meaning on any architecture."""
        by_proxy = self.scores[method.batch_size, self._settings.proxy_seeds[0]]
        for proxy in method.ranker.inputs():
            statuses = {result.status for result in by_proxy[proxy.name]}
            if statuses == {Status.NOT_APPLICABLE} and proxy.name not in method.ranker.optional():
                return by_proxy[proxy.name][0].reason
            working = [result for result in by_proxy[proxy.name] if result.status is Status.OK]
            if method.ranker.reads_nodes and working and all(result.values is None for result in working):
                return f"{proxy.name} returns one number, and no value for each layer"
        return None

    def _score(self) -> dict[tuple[int, int], dict[str, list[Result]]]:
        experiment, tasks = self._experiment, []
        for (batch_size, _), conditions in experiment.conditions.items():
            methods = [method for method in experiment.suite.methods if method.batch_size == batch_size]
            proxies = tuple(dict.fromkeys(proxy for method in methods for proxy in method.ranker.inputs()))
            timeout = self._settings.timeout_seconds
            tasks += [
                Scoring(conditions, arch, proxies, timeout) for arch in experiment.architectures if proxies
            ]
        # Each architecture's tasks together, so that the time left is judged on a fair mix of them.
        position = {arch: position for position, arch in enumerate(experiment.architectures)}
        tasks.sort(key=lambda task: position[task.arch])

        scores: dict[tuple[int, int], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        for task, results in zip(tasks, self._executor.complete(tasks, self.describe("scores")), strict=True):
            for proxy, result in zip(task.proxies, results, strict=True):
                scores[len(task.conditions.batch.inputs), task.conditions.seed][proxy.name].append(result)
        return scores

    def evidence(self, method: Method) -> list[Evidence]:
        """One for each proxy seed."""
        proxies, evidence = method.ranker.inputs(), []
        for seed in self._settings.proxy_seeds if proxies else self._settings.proxy_seeds[:1]:
            results = self.scores[method.batch_size, seed]
            scores = {p.name: [Score(r.value, r.values, r.status) for r in results[p.name]] for p in proxies}
            evidence.append(Evidence(self._experiment.space, self._experiment.architectures, scores))
        return evidence

    def _rank(self, method: Method, ranker: TrainingFree) -> Rankings:
        seeds = self._settings.seeds if ranker.stochastic else self._settings.seeds[:1]
        scores = np.array(
            [[ranker.rank(evidence, seed) for seed in seeds] for evidence in self.evidence(method)]
        )
        return Rankings(method, 0, scores, np.ones(scores.shape[-1], bool))

    def _fit(self, method: Method, ranker: Learned) -> list[Rankings]:
        by_labels = self._fittings(method, ranker)
        tasks = [task for its in by_labels.values() for task in its]
        results = iter(self._executor.complete(tasks, self.describe(f"{method.label} fits")))
        accuracies, rankings = self._experiment.accuracies, []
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

    def _fittings(self, method: Method, ranker: Learned) -> dict[int, list[Fitting]]:
        """By label count: one for each proxy seed and seed."""
        architectures, accuracies = self._experiment.architectures, self._experiment.accuracies
        features, fittings = [ranker.encode(evidence) for evidence in self.evidence(method)], {}
        for labels in method.labels:
            masks = {seed: draw_labelled(architectures, labels, seed) for seed in self._settings.seeds}
            fittings[labels] = [
                Fitting(ranker, encoded, mask, accuracies[mask], seed)
                for encoded, (seed, mask) in product(features, masks.items())
            ]
        return fittings

    def _held_out(self, labelled: np.ndarray, split: Split) -> np.ndarray:
        return ~labelled if split == "architecture" else ~np.isin(self._functions, self._functions[labelled])

    @cached_property
    def _functions(self) -> np.ndarray:
        texts = list(map(self._experiment.space.function, self._experiment.architectures))
        return np.unique(texts, return_inverse=True)[1]

    def _timing(self, method: Method, count: int) -> Timing | None:
        """On the sample's first architectures, but for any on which the method's proxies broke down."""
        proxies, key = tuple(method.ranker.inputs()), (method.batch_size, self._settings.proxy_seeds[0])
        sound = [
            arch
            for position, arch in enumerate(self._experiment.architectures)
            if not any(self.scores[key][proxy.name][position].status.breakdown for proxy in proxies)
        ]
        if not (proxies and sound) or self.not_applicable(method):
            return None
        timed = tuple(sound[:count])
        timeout = self._settings.timeout_seconds * (len(timed) + 1)
        return Timing(self._experiment.conditions[key], timed, proxies, self._platform, timeout)

    def describe(self, stage: str) -> str:
        return f"{self._experiment.suite.name} · {self._experiment.truth.name} · {stage}"
