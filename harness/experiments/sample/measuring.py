"""This module runs an experiment's tasks, which score the sample and then rank it with each method."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, filterfalse, product

import numpy as np

from harness.core.status import Status
from harness.execution.executor import Executor
from harness.execution.task import Result
from harness.experiments.sample.experiment import NamedResult, SampleExperiment, draw_labelled
from harness.experiments.sample.methods import Method, Setup
from harness.experiments.sample.settings import Draw, Split
from harness.experiments.sample.tasks import FitTask, ScoreTask
from harness.proxies import Proxy, Score
from harness.rankers import Evidence, Learned, TrainingFree


@dataclass(frozen=True, eq=False)
class Rankings:
    """Rankings holds how one method, with one number of labels, ranks the sample in each of its runs."""

    method: Method
    labels: int
    scores: np.ndarray
    """The shape is (draws, seeds, architectures). An axis that the method ignores has length one."""
    held_out: np.ndarray
    """This mask broadcasts to `scores`, and marks the architectures on which each run may be judged."""
    fits: list[Result] = field(default_factory=list)
    """A learned ranker has the result of one fit for each draw and seed, with the seed varying fastest."""
    coverage: float | None = None
    """This share of the held-out accuracies lies within the ranker's 95% intervals, if it gives any."""


class Measurements:
    """Measurements holds the proxy scores of an experiment's sample, and ranks the sample from them.

    Creating it scores every architecture, or finds the scores in the store.

    Args:
        experiment: The sample and the methods.
        executor: It runs the tasks, and stores their results.
    """

    def __init__(self, experiment: SampleExperiment, executor: Executor) -> None:
        """Score the experiment's sample with every proxy that its methods read, or find the stored scores."""
        self.experiment = experiment
        self.executor = executor
        self._settings = experiment.suite.settings
        self.scores = self._score_sample()
        """`scores[setup, draw][proxy name]` lists one result for each architecture."""

    def rankings(self) -> list[Rankings]:
        """Rank the sample with every method that gives a ranking. This fits the learned rankers."""
        rankings = []
        for method in self.experiment.methods:
            if isinstance(method.ranker, Learned):
                rankings += self._rank_learned(method, method.ranker)
            elif isinstance(method.ranker, TrainingFree):
                rankings.append(self._rank_training_free(method, method.ranker))
        return rankings

    def named_results(self, all_rankings: list[Rankings]) -> list[NamedResult]:
        """Return the result of every score, and of every fit behind `all_rankings`, with their names.

        Each entry holds the proxy or ranker, the architecture or seed that it ran on, and the result. The
        report uses these names to say what failed.
        """
        named_results = []
        for by_proxy in self.scores.values():
            for proxy_name, results in by_proxy.items():
                for arch, result in zip(self.experiment.architectures, results, strict=True):
                    named_results.append((proxy_name, arch, result))
        for rankings in all_rankings:
            for seed, fit in zip(cycle(self._settings.seeds), rankings.fits):
                named_results.append((rankings.method.label, f"{rankings.labels} labels, seed {seed}", fit))
        return named_results

    def parameter_counts(self) -> np.ndarray | None:
        """Return each architecture's parameter count, or None if any is unknown.

        The counts come from the `params` baseline, scored without shortcuts, which could shrink the network.
        """
        for ((_, shortcuts), _), by_proxy in self.scores.items():
            if "params" in by_proxy and not shortcuts.taken:
                counts = np.array([result.value for result in by_proxy["params"]])
                return None if np.isnan(counts).any() else counts
        return None

    def is_shipped(self, method: Method, fits: Iterable[Result]) -> bool:
        """Say whether any of a method's `fits`, or any score that it reads, came with the package."""
        if any(fit.shipped for fit in fits):
            return True
        for draw, proxy in product(self._settings.draws, method.ranker.inputs()):
            if any(result.shipped for result in self.scores[method.setup, draw][proxy.name]):
                return True
        return False

    def not_applicable(self, method: Method) -> str | None:
        """Return the reason why a method cannot rank this sample at all, or None if it can.

        It cannot if a proxy that it needs applies to no architecture, or gives no node values where the
        method reads them.
        """
        by_proxy = self.scores[method.setup, self._settings.draws[0]]
        for proxy in method.ranker.inputs():
            results = by_proxy[proxy.name]
            never_applies = {result.status for result in results} == {Status.NOT_APPLICABLE}
            if never_applies and proxy.name not in method.ranker.optional():
                return results[0].reason
            succeeded = [result for result in results if result.status is Status.OK]
            lacks_node_values = bool(succeeded) and all(result.values is None for result in succeeded)
            if method.ranker.reads_nodes and lacks_node_values:
                return f"{proxy.name} returns one number, and no value for each layer"
        return None

    def _proxies_for(self, setup: Setup) -> tuple[Proxy, ...]:
        """Return each proxy that some method with this batch size and these shortcuts reads, once."""
        methods = [method for method in self.experiment.methods if method.setup == setup]
        proxies = [proxy for method in methods for proxy in method.ranker.inputs()]
        return tuple(dict.fromkeys(proxies))

    def _score_sample(self) -> dict[tuple[Setup, Draw], dict[str, list[Result]]]:
        """Score every architecture under each setup and draw, with one task for all the proxies of each.

        A setup is a batch size with the shortcuts. The result maps a setup and a draw, and then a proxy's
        name, to one result for each architecture. A proxy that the benchmark does not allow gets no task, so
        its result is not stored, and another benchmark can still use the proxy on the same networks.
        """
        experiment = self.experiment
        proxies = {(setup, draw): self._proxies_for(setup) for setup, draw in experiment.conditions}
        scores: dict[tuple[Setup, Draw], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        not_applicable = Result(Status.NOT_APPLICABLE, reason=experiment.truth.missing_loss)
        for key, requested in proxies.items():
            for proxy in filterfalse(experiment.can_score, requested):
                scores[key][proxy.name] = [not_applicable] * len(experiment.architectures)
            proxies[key] = tuple(filter(experiment.can_score, requested))

        keys = [key for key in proxies if proxies[key]]
        # An architecture's tasks are adjacent, so that the time left is estimated from a fair mix of tasks.
        archs_and_keys = list(product(experiment.architectures, keys))
        timeout = self._settings.timeout_seconds
        tasks = [
            ScoreTask(experiment.conditions[key], arch, proxies[key], timeout) for arch, key in archs_and_keys
        ]
        results_by_task = self.executor.complete(tasks, self.progress_title("scores"))
        for (_, key), results in zip(archs_and_keys, results_by_task, strict=True):
            for proxy, result in zip(proxies[key], results, strict=True):
                scores[key][proxy.name].append(result)
        return scores

    def evidence(self, method: Method) -> list[Evidence]:
        """Return what a method may read about the sample, once for each draw.

        A method that reads no proxy would see the same under every draw, so it gets only the first.
        """
        experiment = self.experiment
        proxies = method.ranker.inputs()
        draws = self._settings.draws if proxies else self._settings.draws[:1]
        evidence = []
        for draw in draws:
            by_proxy = self.scores[method.setup, draw]
            scores = {
                proxy.name: [
                    Score(result.value, result.values, result.status) for result in by_proxy[proxy.name]
                ]
                for proxy in proxies
            }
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

    def _rank_training_free(self, method: Method, ranker: TrainingFree) -> Rankings:
        """Rank the sample under each draw, and also under each seed if the ranker uses one."""
        seeds = self._settings.seeds if ranker.stochastic else self._settings.seeds[:1]
        scores = np.array(
            [[ranker.rank(evidence, seed) for seed in seeds] for evidence in self.evidence(method)]
        )
        return Rankings(method, labels=0, scores=scores, held_out=np.ones(scores.shape[-1], bool))

    def _rank_learned(self, method: Method, ranker: Learned) -> list[Rankings]:
        """Fit a ranker under each draw and seed, and return its rankings for each number of labels.

        The scores have the shape (draws, seeds, architectures). Row 0 of a forecast holds the predictions,
        and any further rows the ends of their intervals. Coverage is the share of held-out accuracies within
        those.
        """
        tasks_by_labels = self.fit_tasks(method, ranker)
        # The tasks of all label counts are submitted together, which keeps every worker busy.
        all_tasks = [task for tasks in tasks_by_labels.values() for task in tasks]
        results = self.executor.complete(all_tasks, self.progress_title(f"{method.label} fits"))
        fit_of = {task: fit for task, (fit,) in zip(all_tasks, results, strict=True)}

        accuracies = self.experiment.accuracies
        shape = (-1, len(self._settings.seeds), len(accuracies))
        rankings = []
        for labels, tasks in tasks_by_labels.items():
            fits = [fit_of[task] for task in tasks]
            forecasts = [_forecast_of(fit, len(accuracies)) for fit in fits]
            held_out = np.array([self._held_out(task.labelled, method.split) for task in tasks])
            scores = np.array([forecast[0] for forecast in forecasts])
            coverage = _interval_coverage(forecasts, held_out, accuracies)
            rankings.append(
                Rankings(method, labels, scores.reshape(shape), held_out.reshape(shape), fits, coverage)
            )
        return rankings

    def fit_tasks(self, method: Method, ranker: Learned) -> dict[int, list[FitTask]]:
        """Return the tasks that fit a ranker, by number of labels. There is one for each draw and seed."""
        architectures = self.experiment.architectures
        accuracies = self.experiment.accuracies
        features_by_draw = [ranker.encode(evidence) for evidence in self.evidence(method)]
        tasks = {}
        for labels in method.labels:
            masks = {seed: draw_labelled(architectures, labels, seed) for seed in self._settings.seeds}
            tasks[labels] = [
                FitTask(ranker, features, labelled, accuracies[labelled], seed)
                for features in features_by_draw
                for seed, labelled in masks.items()
            ]
        return tasks

    def _held_out(self, labelled: np.ndarray, split: Split | None) -> np.ndarray:
        """Return a mask of the architectures on which a ranker with these labels is scored.

        The split "function" also leaves out the architectures that are equivalent to a labelled one.
        """
        if split == "function":
            return ~np.isin(self._function_ids, self._function_ids[labelled])
        return ~labelled

    @cached_property
    def _function_ids(self) -> np.ndarray:
        """Return an integer for each architecture. Equivalent architectures get the same one."""
        functions = [self.experiment.space.equivalence_key(arch) for arch in self.experiment.architectures]
        _, ids = np.unique(functions, return_inverse=True)
        return ids

    def progress_title(self, stage: str) -> str:
        """Return the title of the progress bar for one stage of the experiment."""
        return f"{self.experiment.suite.name} · {self.experiment.truth.name} · {stage}"


def _forecast_of(fit: Result, architecture_count: int) -> np.ndarray:
    """Unflatten the values of a `FitTask` into rows with one entry for each architecture.

    Row 0 holds the predictions, which are NaN if the fit failed. If the ranker gives 95% intervals, rows 1
    and 2 hold their lower and upper ends.
    """
    if fit.values is None:
        return np.full((1, architecture_count), np.nan)
    return fit.values.reshape(-1, architecture_count)


def _interval_coverage(
    forecasts: list[np.ndarray], held_out: np.ndarray, accuracies: np.ndarray
) -> float | None:
    """Return the share of held-out accuracies inside the predicted intervals, averaged over the fits.

    Each fit has one forecast and one row of `held_out`. The result is None if no fit gives intervals.
    """
    shares = []
    for forecast, mask in zip(forecasts, held_out, strict=True):
        has_intervals = len(forecast) > 1
        if has_intervals and mask.any():
            low, high = forecast[1], forecast[2]
            shares.append(np.mean((low <= accuracies) & (accuracies <= high), where=mask))
    return float(np.mean(shares)) if shares else None
