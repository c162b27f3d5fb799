"""Finds a proxy formula on development architectures, and writes a suite that judges it on others."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from harness.commands.discover.endpoint import Endpoint
from harness.commands.discover.islands import LINEAR, VERSION, Proposer, evolve
from harness.commands.discover.judging import Judge, Member
from harness.commands.discover.local import LocalModel
from harness.commands.discover.mutation import Mutation
from harness.commands.discover.plugin import plugin_source
from harness.commands.report import report_output
from harness.commands.score import score_each
from harness.commands.sources import load_truths
from harness.core.console import console, warn
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.core.hashing import digest
from harness.core.outputs import Output, head
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import IMAGE_SETS, load_pool
from harness.data.truth import Truth
from harness.execution.machine import choose_device
from harness.execution.store import Store
from harness.execution.task import Result
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.settings import MIN_SCORED, SampleSettings
from harness.experiments.sample.tasks import Conditions
from harness.plugins.loading import plugged_in
from harness.proxies import PROXIES
from harness.rankers.expressions import STATISTICS, Expression, Layers

PLUGIN, SUITE, FITTED = "discovered.py", "suite.yaml", "fitted.txt"
DEFAULT_ARCHITECTURES = 300
MIN_ARCHITECTURES = 10


def choose_proposers(model: str | None, endpoint: str | None, device: str) -> dict[str, Proposer]:
    """By their titles in the table. Mutation is the control of any other."""
    if model is None:
        if endpoint:
            raise HarnessError("--endpoint needs --model, with the name that it has there.")
        return {"mutation": Mutation()}
    if endpoint:
        return {"model": Endpoint(model, endpoint), "mutation": Mutation()}
    local = LocalModel(model, choose_device(device).kind)
    _ = local.parts  # A missing model is better found before the scoring.
    return {"model": local, "mutation": Mutation()}


@dataclass(frozen=True)
class Discovery:
    benchmarks: Sequence[str]
    """It fits on the first, and judges on all."""
    space: str | None
    column: str | None
    images: str | None
    plugins: Sequence[Path]
    architectures: int | None

    def run(
        self,
        proposers: dict[str, Proposer],
        proposals: int,
        seed: int,
        out: Path,
        store: Path,
        workers: int | None,
        device: str,
        overwrite: bool = False,
    ) -> Path:
        """Writes the first proposer's best as a plug-in, and returns the suite."""
        with plugged_in(self.plugins):
            truths = load_truths(self.benchmarks, self.space, self.column)
            conditions, *_ = map(self._conditions, truths)
            accuracies = self._development(truths)
            _check_held_out(truths, list(accuracies.index))
            output = self._claim(out, overwrite)
            proxies = [PROXIES[name] for name in STATISTICS]
            results = score_each(conditions, list(accuracies.index), proxies, workers, device, Store(store))
        _check_scores(results)
        nodes = {name: [its[column].values for its in results] for column, name in enumerate(STATISTICS)}
        judge, data = (
            Judge(Layers(nodes), accuracies.to_numpy()),
            digest(VERSION, accuracies.to_frame(), nodes),
        )
        found = {
            title: _find(
                its, judge, proposals, seed, out / f"proposals-{digest(its.key, seed, data)[:12]}.json"
            )
            for title, its in proposers.items()
        }
        best, suite = next(iter(found.values())), io.BytesIO()
        parts = [self._part(truths, number, len(accuracies), found) for number in range(len(truths))]
        YAML().dump_all(parts, suite)
        fitted = "".join(f"{arch}\n" for arch in accuracies.index)
        source = plugin_source(Expression.parse(best.text), best.kendall)
        output.replace({PLUGIN: source.encode(), FITTED: fitted.encode(), SUITE: suite.getvalue()})
        return out / SUITE

    def _claim(self, out: Path, overwrite: bool) -> Output:
        """Checks the place of the plug-in and the suite, and of the report that running the suite writes."""
        inputs = [*map(user_path, self.benchmarks), *self.plugins]
        output = Output(out, "discovery", [PLUGIN, SUITE, FITTED], _recognise, inputs, overwrite)
        report = report_output(out, [RankingTable] * len(self.benchmarks), inputs)
        output.claim(replace(report, overwrite=overwrite))
        return output

    def _conditions(self, truth: Truth) -> Conditions:
        if truth.space is None:
            raise HarnessError(
                f"{truth.name} is in no known space, so it has no networks. Give your own table a --space."
            )
        return Conditions.draw(
            truth.space, load_pool(self.images or truth.images), SampleSettings().batch_size, seed=0
        )

    def _development(self, truths: list[Truth]) -> pd.Series:
        """The accuracies to fit to. None is of an architecture on which any benchmark will judge."""
        name, accuracies = truths[0].name, truths[0].accuracies
        count = self.architectures or min(DEFAULT_ARCHITECTURES, len(accuracies) // 2)
        judged = {
            arch for its in truths for arch in draw_architectures(its.accuracies.index, count, 0, False)
        }
        fitted = draw_architectures(set(accuracies.index) - judged, count, seed=0, development=True)
        if len(fitted) < max(count, MIN_ARCHITECTURES):
            raise HarnessError(
                f"it fits on {MIN_ARCHITECTURES} or more architectures and holds out as many. "
                f"That leaves {len(fitted):,} of {name}'s {len(accuracies):,}. Change --architectures."
            )
        if accuracies[fitted].nunique() < 2:
            raise HarnessError(
                f"the architectures of {name} all have one accuracy, so there is nothing to fit."
            )
        return accuracies[fitted]

    def _part(self, truths: list[Truth], number: int, count: int, found: dict[str, Member]) -> dict[str, Any]:
        """Returns the part of the suite that judges the formulas on one benchmark."""
        formulas = [{"name": "formula", "title": title, "text": its.text} for title, its in found.items()]
        name, table = self.benchmarks[number], {"space": self.space, "column": self.column}
        keys = {
            "name": f"discovered-{number + 1}" if number else "discovered",
            "plugins": list(map(_absolute, self.plugins)),
            "benchmarks": [name if name in BENCHMARKS else {"file": _absolute(name), **table}],
            "images": self.images and (self.images if self.images in IMAGE_SETS else _absolute(self.images)),
            "architectures": min(count, len(truths[number].accuracies)),
            "exclude": FITTED if _share_space(truths[0], truths[number]) else None,
            "methods": [*formulas, "meco"],
        }
        return {key: value for key, value in keys.items() if value}


def _recognise(folder: Path) -> list[str]:
    if not head(folder / PLUGIN).startswith(b'"""Found by `nas-harness discover`'):
        return []
    suite = head(folder / SUITE, 2**16)
    if not suite.startswith(b"name: discovered"):
        return [PLUGIN]
    return [PLUGIN, SUITE, FITTED] if FITTED.encode() in suite else [PLUGIN, SUITE]


def _share_space(first: Truth, second: Truth) -> bool:
    return first.space is not None and second.space is not None and first.space.name == second.space.name


def _check_held_out(truths: list[Truth], fitted: list[str]) -> None:
    """Refuses if too few architectures to judge on differ, as functions, from all that are fitted."""
    space = truths[0].space
    assert space is not None
    seen = set(map(space.function, fitted))
    for truth in (truth for truth in truths if _share_space(truths[0], truth)):
        sample = draw_architectures(truth.accuracies.index, len(fitted), seed=0, development=False)
        if (left := sum(space.function(arch) not in seen for arch in sample)) < MIN_SCORED:
            raise HarnessError(
                f"only {left} of the {len(sample):,} held-out architectures of {truth.name} compute another "
                f"function than the fitted ones, and a correlation needs {MIN_SCORED}. "
                "Change --architectures, or give a more varied table."
            )


def _check_scores(results: list[list[Result]]) -> None:
    for name, its in zip(STATISTICS, zip(*results, strict=True), strict=True):
        if passing := [result for result in its if result.status.is_transient]:
            raise HarnessError(f"{name} broke down {len(passing)} times ({passing[0].reason}). Run it again.")
        if failed := [result for result in its if result.values is None]:
            warn(f"{name} fails on {len(failed)} of {len(its)} architectures: {failed[0].reason}")


def _find(proposer: Proposer, judge: Judge, proposals: int, seed: int, log: Path) -> Member:
    best, tried = evolve(proposer, judge, proposals, seed, log)
    usable = sum(its.fitted is not None for its in tried)
    console.print(
        f"{proposer.name}: {usable} of {len(tried)} proposals were usable. "
        f"The best has τ = {best.kendall:.3f} where it was fitted:\n  {best.text}"
    )
    if best == judge(LINEAR):
        warn(f"that is the formula that it began with. The proposals of {proposer.name} are in {log}.")
    return best


def _absolute(path: str | Path) -> str:
    return str(user_path(path).resolve())
