"""The work on a sample: scoring a network, timing that, and fitting a ranker."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.status import Status
from harness.data.images.pool import Batch, Pool
from harness.execution.task import Parameters, PluginCode, Result, Task, plugin_code_among
from harness.experiments.sample.settings import EXACT, Shortcuts
from harness.proxies import Proxy, Score
from harness.rankers import Features, Learned
from harness.spaces import Space
from harness.spaces.base import Init
from harness.spaces.names import REASON


@dataclass(frozen=True, eq=False)
class Conditions:
    """All that a score depends on, besides the architecture and the proxy."""

    space: Space
    batch: Batch
    pool_digest: str
    seed: int
    """Of the weights."""
    init: Init = "default"
    shortcuts: Shortcuts = EXACT

    @classmethod
    def draw(
        cls,
        space: Space,
        pool: Pool,
        batch_size: int,
        seed: int,
        batch_seed: int | None = None,
        init: Init = "default",
        shortcuts: Shortcuts = EXACT,
    ) -> "Conditions":
        if shortcuts.skeleton == "compact" and not space.strided_stem:
            raise HarnessError(
                f"{space.name} has no compact skeleton for proxies. Leave `skeleton` at paper."
            )
        batch = pool.batch(batch_size, seed if batch_seed is None else batch_seed, space.image_size)
        return cls(space, batch, pool.digest, seed, init, shortcuts)

    @cached_property
    def parameters(self) -> Parameters:
        space, batch = self.space, self.batch
        images = {"images": self.pool_digest, "batch": digest(batch.inputs, batch.targets)}
        sizes = {"batch_size": len(batch.inputs), "classes": batch.classes}
        weights = {"seed": self.seed, **({"init": self.init} if self.init != "default" else {})}
        cheaper = self.shortcuts.taken
        return {"space": space.name, "space_version": space.version, **images, **sizes, **weights, **cheaper}

    def plugin_code(self, *proxies: Proxy) -> frozenset[PluginCode]:
        """The users' code that the scores of these proxies rest on."""
        # A space of bare names has a digest for its version too, but no code.
        return plugin_code_among(*proxies) if self.space.ordinary else plugin_code_among(self.space, *proxies)

    def score(self, arch: str, proxies: tuple[Proxy, ...], device: str) -> dict[str, Score]:
        if not self.space.has_networks:
            sizes = self.space.sizes(arch, self.batch.classes)._asdict()
            known = {name: Score(size) for name, size in sizes.items() if np.isfinite(size)}
            return {
                its.name: known.get(its.name, Score(np.nan, None, Status.NOT_APPLICABLE, REASON))
                for its in proxies
            }
        import torch

        from harness.proxies.engine import score_network

        precision, skeleton = self.shortcuts
        model = self.space.build(arch, self.batch.classes, self.seed, self.init, skeleton).to(device)
        inputs, targets = (
            torch.tensor(array, device=device) for array in (self.batch.inputs, self.batch.targets)
        )
        return score_network(
            model, inputs, targets, proxies, self.seed, ordinary=self.space.ordinary, precision=precision
        )


@dataclass(frozen=True)
class ScoreTask(Task):
    """One result a proxy: its total and its node values."""

    conditions: Conditions
    arch: str
    proxies: tuple[Proxy, ...]
    timeout_seconds: float
    is_cheap_to_repeat = True

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        return [self.conditions.plugin_code(proxy) for proxy in self.proxies]

    def parameters(self) -> list[Parameters]:
        shared = {"task": "score", "arch": self.arch, **self.conditions.parameters}
        return [{**shared, "proxy": proxy.name, "version": proxy.version} for proxy in self.proxies]

    def only(self, positions: list[int]) -> Task:
        return replace(self, proxies=tuple(self.proxies[position] for position in positions))

    def run(self, device: str) -> list[Result]:
        scores = self.conditions.score(self.arch, self.proxies, device).values()
        return [Result(score.status, score.value, score.nodes, score.reason) for score in scores]


@dataclass(frozen=True)
class TimingTask(Task):
    """Mean seconds to build a network and compute these proxies alone, after an untimed warm-up."""

    conditions: Conditions
    architectures: tuple[str, ...]
    proxies: tuple[Proxy, ...]
    platform: str
    """The hardware, and the versions of the software."""
    timeout_seconds: float

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        return [self.conditions.plugin_code(*self.proxies)]

    def parameters(self) -> list[Parameters]:
        versions = {proxy.name: proxy.version for proxy in self.proxies}
        own = {"architectures": self.architectures, "proxies": versions, "platform": self.platform}
        return [{"task": "timing", **own, **self.conditions.parameters}]

    def run(self, device: str) -> list[Result]:
        self.conditions.score(self.architectures[0], self.proxies, device)
        started = time.perf_counter()
        for arch in self.architectures:
            # Scores come back as host numbers, so a GPU has finished by now.
            self.conditions.score(arch, self.proxies, device)
        return [Result(Status.OK, (time.perf_counter() - started) / len(self.architectures))]


@dataclass(frozen=True, eq=False)
class FitTask(Task):
    """A learned ranker's forecast for `features`, row after row, with its seconds as the value."""

    ranker: Learned
    features: Features
    labelled: np.ndarray
    """A mask over `features`."""
    accuracies: np.ndarray
    """Of the labelled architectures alone."""
    seed: int
    timeout_seconds: float = 3600
    uses_gpu = False
    is_cheap_to_repeat = True

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        """Only the ranker's. A change in the scores that it reads changes the features, and so the key."""
        return [plugin_code_among(self.ranker)]

    def parameters(self) -> list[Parameters]:
        ranker = {"ranker": self.ranker.name, "version": self.ranker.version, **self.ranker.parameters()}
        data = digest(self.features, self.labelled, self.accuracies)
        return [{"task": "fit", **ranker, "data": data, "labels": len(self.accuracies), "seed": self.seed}]

    def gap(self, own: Result, shipped: Result) -> float:
        from scipy.stats import spearmanr

        scores = (np.asarray(its.values)[: len(self.features)] for its in (own, shipped))
        return float(1 - spearmanr(*scores, nan_policy="omit").statistic)

    def run(self, device: str) -> list[Result]:
        usable = np.isfinite(np.asarray(self.features)).all(tuple(range(1, self.features.ndim)))
        accuracies = self.accuracies[usable[self.labelled]]
        if len(set(accuracies)) < 2:
            reason = "it needs two labelled architectures with working proxies and different accuracies"
            return [Result(Status.DEGENERATE, reason=reason)]
        self.ranker.warm_up()
        started = time.perf_counter()
        forecast = self.ranker.forecast(
            self.features[usable & self.labelled], accuracies, self.features[usable], self.seed
        )
        seconds, predictions = time.perf_counter() - started, np.full((len(forecast), len(usable)), np.nan)
        predictions[:, usable] = forecast
        return [Result(Status.OK, seconds, predictions.ravel(), device="cpu")]
