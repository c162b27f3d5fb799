"""These tasks do the work on a sample: they score a network, time the scoring, and fit a ranker."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.status import Status
from harness.data.images.pool import Batch, Pool
from harness.execution.task import Parameters, PluginCode, Result, Task, plugin_code_among
from harness.experiments.sample.settings import EXACT, Shortcuts
from harness.proxies import Proxy, Score
from harness.spaces import Space
from harness.spaces.base import Init
from harness.spaces.names import NAMES_ONLY_REASON

if TYPE_CHECKING:  # The rankers import pandas, which would take 80 MB of every worker that scores.
    from harness.rankers import Features, Learned


@dataclass(frozen=True, eq=False)
class ScoringConditions:
    """ScoringConditions holds everything that a score depends on, besides the architecture and the proxy."""

    space: Space
    batch: Batch
    pool_digest: str
    seed: int
    """This seed fixes the networks' initial weights."""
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
    ) -> "ScoringConditions":
        """Draw a batch from a pool of images, and return the conditions that score networks on it.

        Args:
            space: The space whose networks will be scored.
            pool: The images to draw from.
            batch_size: The number of images to draw.
            seed: The seed of the networks' initial weights.
            batch_seed: The seed of the batch, which is `seed` by default.
            init: The scheme that initialises the weights.
            shortcuts: Any lower precision or smaller skeleton that makes the scores cheaper.
        """
        if shortcuts.skeleton == "compact" and not space.allows_strided_stem:
            raise HarnessError(
                f"{space.name} has no compact skeleton for proxies. Leave `skeleton` at paper."
            )
        batch = pool.batch(batch_size, seed if batch_seed is None else batch_seed, space.image_size)
        return cls(space, batch, pool.digest, seed, init, shortcuts)

    @cached_property
    def parameters(self) -> Parameters:
        """Return the part of a store key that stands for these conditions.

        `init` and the shortcuts are left out at their defaults, as they are in the keys of stored results.
        """
        parameters: dict[str, Any] = {
            "space": self.space.name,
            "space_version": self.space.version,
            "images": self.pool_digest,
            "batch": digest(self.batch.inputs, self.batch.targets),
            "batch_size": len(self.batch.inputs),
            "classes": self.batch.classes,
            "seed": self.seed,
        }
        if self.init != "default":
            parameters["init"] = self.init
        return parameters | self.shortcuts.taken

    def plugin_code(self, *proxies: Proxy) -> frozenset[PluginCode]:
        """Return the plug-in code that these proxies' scores rest on, including that of a plug-in space."""
        # A built-in space is left out, because a space of bare names has a digest for its version and so
        # would be taken for a plug-in.
        if self.space.is_builtin:
            return plugin_code_among(*proxies)
        return plugin_code_among(self.space, *proxies)

    def score(self, arch: str, proxies: tuple[Proxy, ...], device: str) -> dict[str, Score]:
        """Build an architecture's network on `device`, and return its score under each proxy, by name."""
        if not self.space.has_networks:
            return self._look_up_sizes(arch, proxies)
        # These imports are slow, and a run that finds every score in the store does not need them.
        from harness.core.transfers import upload
        from harness.proxies.engine import score_network
        from harness.proxies.engine.transfers import upload_network

        precision, skeleton = self.shortcuts
        model = self.space.build(arch, self.batch.classes, self.seed, self.init, skeleton)
        if self.space.is_builtin:
            model = upload_network(model, device)
        else:
            model = model.to(device, non_blocking=device != "cpu")
        inputs = upload(self.batch.inputs.copy(), device)
        targets = upload(self.batch.targets.copy(), device)
        undefined = self.space.undefined_proxies
        defined = [proxy for proxy in proxies if proxy.name not in undefined]
        scores = score_network(
            model, inputs, targets, defined, self.seed, is_builtin=self.space.is_builtin, precision=precision
        )
        for name, reason in undefined.items():
            scores[name] = Score(np.nan, None, Status.NOT_APPLICABLE, reason)
        return {proxy.name: scores[proxy.name] for proxy in proxies}

    def _look_up_sizes(self, arch: str, proxies: tuple[Proxy, ...]) -> dict[str, Score]:
        """Score an architecture that is only a name. No proxy applies, except a size that its table gives."""
        sizes = self.space.sizes(arch, self.batch.classes)._asdict()
        known = {name: Score(size) for name, size in sizes.items() if np.isfinite(size)}
        not_applicable = Score(np.nan, None, Status.NOT_APPLICABLE, NAMES_ONLY_REASON)
        return {proxy.name: known.get(proxy.name, not_applicable) for proxy in proxies}


@dataclass(frozen=True)
class ScoreTask(Task):
    """A ScoreTask scores one architecture. Each proxy gives one result: its total and its node values."""

    conditions: ScoringConditions
    arch: str
    proxies: tuple[Proxy, ...]
    timeout_seconds: float
    is_cheap_to_repeat = True

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        """Return, for each proxy's result, the plug-in code that it rests on."""
        return [self.conditions.plugin_code(proxy) for proxy in self.proxies]

    def parameters(self) -> list[Parameters]:
        """Return the parameters of each proxy's store key."""
        shared = {"task": "score", "arch": self.arch, **self.conditions.parameters}
        return [{**shared, "proxy": proxy.name, "version": proxy.version} for proxy in self.proxies]

    def only(self, positions: list[int]) -> Task:
        """Return the task with only the proxies at these positions, such as those that the store lacks."""
        return replace(self, proxies=tuple(self.proxies[position] for position in positions))

    def run(self, device: str) -> list[Result]:
        """Build the network once, and return a result for each proxy, with its total and node values."""
        scores = self.conditions.score(self.arch, self.proxies, device).values()
        return [Result(score.status, score.value, score.nodes, score.reason) for score in scores]


@dataclass(frozen=True)
class TimingTask(Task):
    """A TimingTask measures the mean seconds that it takes to build a network and compute some proxies."""

    conditions: ScoringConditions
    architectures: tuple[str, ...]
    proxies: tuple[Proxy, ...]
    platform: str
    """This text names the hardware and the software versions, so that no other machine reuses the timing."""
    timeout_seconds: float

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        """Return the plug-in code that the task's one result rests on, which is that of all its proxies."""
        return [self.conditions.plugin_code(*self.proxies)]

    def parameters(self) -> list[Parameters]:
        """Return the parameters of the timing's store key."""
        timing = {
            "task": "timing",
            "architectures": self.architectures,
            "proxies": {proxy.name: proxy.version for proxy in self.proxies},
            "platform": self.platform,
        }
        return [{**timing, **self.conditions.parameters}]

    def run(self, device: str) -> list[Result]:
        """Score one network as an untimed warm-up, and then return the mean seconds over all of them."""
        self.conditions.score(self.architectures[0], self.proxies, device)
        started = time.perf_counter()
        for arch in self.architectures:
            # Scores come back as host numbers, so a GPU has finished by now.
            self.conditions.score(arch, self.proxies, device)
        return [Result(Status.OK, (time.perf_counter() - started) / len(self.architectures))]


@dataclass(frozen=True, eq=False)
class FitTask(Task):
    """A FitTask fits a learned ranker to the labelled architectures, and predicts for all of them.

    Its one result has the seconds of the fit as `value`, and the ranker's flattened forecast as `values`.
    A forecast has a row of predictions, and may have two more rows for the ends of their 95% intervals.
    """

    ranker: "Learned"
    features: "Features"
    labelled: np.ndarray
    """This mask marks the rows of `features` whose accuracies the ranker may see."""
    accuracies: np.ndarray
    """Only the labelled architectures have an entry here, so the ranker cannot see any other accuracy."""
    seed: int
    timeout_seconds: float = 3600
    uses_gpu = False
    is_cheap_to_repeat = True

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        """Return only the ranker's plug-in code. A changed proxy changes the features, and so the key."""
        return [plugin_code_among(self.ranker)]

    def parameters(self) -> list[Parameters]:
        """Return the parameters of the fit's store key, in which a digest stands for the data."""
        ranker = {"ranker": self.ranker.name, "version": self.ranker.version, **self.ranker.parameters()}
        data = digest(self.features, self.labelled, self.accuracies)
        return [{"task": "fit", **ranker, "data": data, "labels": len(self.accuracies), "seed": self.seed}]

    def gap(self, computed: Result, shipped: Result) -> float:
        """Return 1 minus Spearman's ρ between a fresh fit's predictions and those of a shipped one.

        This gap shows whether a shipped fit can be reproduced here. The predictions come first in `values`,
        and the ends of any intervals after them are ignored.
        """
        from scipy.stats import spearmanr

        count = len(self.features)
        computed_predictions = np.asarray(computed.values)[:count]
        shipped_predictions = np.asarray(shipped.values)[:count]
        return float(1 - spearmanr(computed_predictions, shipped_predictions, nan_policy="omit").statistic)

    def run(self, device: str) -> list[Result]:
        """Fit the ranker and predict. An architecture with a failed proxy is not trained on, and gets NaN."""
        self.ranker.warm_up()
        started = time.perf_counter()
        forecast = self.ranker.forecast_all(self.features, self.labelled, self.accuracies, self.seed)
        seconds = time.perf_counter() - started
        if forecast is None:
            reason = "it needs two labelled architectures with working proxies and different accuracies"
            return [Result(Status.DEGENERATE, reason=reason)]
        return [Result(Status.OK, seconds, forecast.ravel(), device="cpu")]
