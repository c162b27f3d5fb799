"""This module fits a formula on some architectures, and writes a suite that tests it on others."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from harness.commands.discover.endpoint import Endpoint
from harness.commands.discover.fitting import FormulaFitter, ScoredFormula
from harness.commands.discover.islands import INITIAL_FORMULA, VERSION, Proposer, evolve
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
from harness.core.outputs import Output, read_first_bytes
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import IMAGE_SETS, load_pool
from harness.data.truth import Truth
from harness.execution.machine import choose_device
from harness.execution.store import Store
from harness.execution.task import Result
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.settings import MIN_SCORED, SampleSettings
from harness.experiments.sample.tasks import ScoringConditions
from harness.plugins.loading import plugged_in
from harness.proxies import PROXIES
from harness.rankers.expressions import STATISTICS, Expression, Layers

PLUGIN_FILE = "discovered.py"
SUITE_FILE = "suite.yaml"
FITTED_ARCHS_FILE = "fitted.txt"
DEFAULT_ARCHITECTURES = 300
MIN_ARCHITECTURES = 10


def choose_proposers(model: str | None, endpoint: str | None, device: str) -> dict[str, Proposer]:
    """Return the proposers that the options ask for, by their titles in the report.

    Random mutation always runs. With a language model it comes second, as the control.
    """
    if model is None:
        if endpoint:
            raise HarnessError("--endpoint needs --model, with the model's name on that server.")
        return {"mutation": Mutation()}
    if endpoint:
        return {"model": Endpoint(model, endpoint), "mutation": Mutation()}
    local_model = LocalModel(model, choose_device(device).kind)
    _ = local_model.tokenizer_and_model  # This reports a missing model before any network is scored.
    return {"model": local_model, "mutation": Mutation()}


@dataclass(frozen=True)
class Discovery:
    """A Discovery holds the data on which formulas are fitted and tested.

    Attributes:
        benchmarks: Benchmark names or paths of tables. Formulas are fitted on the first, and tested on all.
        space: The search space of the user's tables, or None to detect it.
        column: Their column of accuracies, or None to detect it.
        images: The images to score on, or None for each benchmark's own.
        plugins: The plug-in files to load, which may define the space.
        architectures: The number of architectures to fit on, and also to test on, or None for the default.
    """

    benchmarks: Sequence[str]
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
        """Evolve a formula with each proposer, and save the first proposer's best as a plug-in.

        Args:
            proposers: The sources of formulas, by their titles in the report.
            proposals: The number of formulas that each of them proposes.
            seed: The seed of the evolution.
            out: The folder for the plug-in, the suite and the logs.
            store: The folder that keeps the layers' statistics between runs.
            workers: The number of worker processes, or None for as many as fit.
            device: "auto", "cpu" or "cuda".
            overwrite: True to replace files in `out` that the user wrote or edited.

        Returns:
            The path of a suite that tests each proposer's best formula on held-out architectures.
        """
        with plugged_in(self.plugins):
            truths = load_truths(self.benchmarks, self.space, self.column)
            if missing_loss := truths[0].missing_loss:
                raise HarnessError(
                    f"formulas read gradients, which {truths[0].name} cannot give: {missing_loss}. "
                    "Fit on a classification task."
                )
            # Only the first is used here. Building the others finds their faults before any work.
            conditions = [self._scoring_conditions(truth) for truth in truths]
            accuracies = self._draw_development_set(truths)
            fitted_archs = list(accuracies.index)
            _check_enough_held_out(truths, fitted_archs)
            output = self._claim_output(out, overwrite)
            proxies = [PROXIES[name] for name in STATISTICS]
            results = score_each(conditions[0], fitted_archs, proxies, workers, device, Store(store))

        node_values = _collect_node_values(results)
        fitter = FormulaFitter(Layers(node_values), accuracies.to_numpy())
        data_digest = digest(VERSION, accuracies.to_frame(), node_values)
        best_formulas = {}
        for title, proposer in proposers.items():
            log_file = out / f"proposals-{digest(proposer.key, seed, data_digest)[:12]}.json"
            best_formulas[title] = _evolve_and_report(proposer, fitter, proposals, seed, log_file)

        saved_formula = next(iter(best_formulas.values()))
        output.replace(
            {
                PLUGIN_FILE: plugin_source(
                    Expression.parse(saved_formula.text), saved_formula.kendall
                ).encode(),
                FITTED_ARCHS_FILE: "".join(f"{arch}\n" for arch in fitted_archs).encode(),
                SUITE_FILE: self._test_suite_yaml(truths, len(fitted_archs), best_formulas),
            }
        )
        return out / SUITE_FILE

    def _claim_output(self, out: Path, overwrite: bool) -> Output:
        """Check that no file of the user's is in the way of the plug-in, the suite or the suite's report."""
        inputs = [*map(user_path, self.benchmarks), *self.plugins]
        names = [PLUGIN_FILE, SUITE_FILE, FITTED_ARCHS_FILE]
        output = Output(out, "discovery", names, _recognise_discovery, inputs, overwrite)
        report = report_output(out, [RankingTable] * len(self.benchmarks), inputs)
        output.claim(replace(report, overwrite=overwrite))
        return output

    def _scoring_conditions(self, truth: Truth) -> ScoringConditions:
        """Return the space, batch and seed with which a suite scores this benchmark by default."""
        if truth.space is None:
            raise HarnessError(
                f"{truth.name} is in no known search space, so its networks cannot be built. Give a --space."
            )
        pool = load_pool(self.images or truth.images)
        return ScoringConditions.draw(truth.space, pool, SampleSettings().batch_size, seed=0)

    def _draw_development_set(self, truths: list[Truth]) -> pd.Series:
        """Draw the first benchmark's architectures to fit on, and return their accuracies by architecture.

        None of them is in the sample on which any of the benchmarks will test the formula.
        """
        name = truths[0].name
        accuracies = truths[0].accuracies
        count = self.architectures or min(DEFAULT_ARCHITECTURES, len(accuracies) // 2)
        test_archs: set[str] = set()
        for truth in truths:
            test_archs.update(draw_architectures(truth.accuracies.index, count, seed=0, development=False))
        fitted_archs = draw_architectures(set(accuracies.index) - test_archs, count, seed=0, development=True)
        if len(fitted_archs) < max(count, MIN_ARCHITECTURES):
            raise HarnessError(
                f"discover fits on at least {MIN_ARCHITECTURES} architectures, and holds out as many. That "
                f"leaves {len(fitted_archs):,} of the {len(accuracies):,} in {name} to fit on. "
                "Change --architectures."
            )
        if accuracies[fitted_archs].nunique() < 2:
            raise HarnessError(
                f"the architectures of {name} all have the same accuracy, so there is nothing to fit."
            )
        return accuracies[fitted_archs]

    def _test_suite_yaml(
        self, truths: list[Truth], sample_size: int, best_formulas: dict[str, ScoredFormula]
    ) -> bytes:
        """Return a suite file with one part for each benchmark, which tests the formulas beside `meco`.

        Each part is a YAML document. `meco` is a built-in proxy that serves as the reference. A benchmark in
        the space of the first excludes the architectures that the formulas were fitted to.
        """
        parts = []
        for position, (benchmark, truth) in enumerate(zip(self.benchmarks, truths, strict=True)):
            formula_methods = [
                {"name": "formula", "title": title, "text": formula.text}
                for title, formula in best_formulas.items()
            ]
            keys = {
                "name": "discovered" if position == 0 else f"discovered-{position + 1}",
                "plugins": [_absolute(file) for file in self.plugins],
                "benchmarks": [self._benchmark_entry(benchmark)],
                "images": self._images_entry(),
                "architectures": min(sample_size, len(truth.accuracies)),
                "exclude": FITTED_ARCHS_FILE if _share_space(truths[0], truth) else None,
                "methods": [*formula_methods, "meco"],
            }
            parts.append({key: value for key, value in keys.items() if value})
        buffer = io.BytesIO()
        YAML().dump_all(parts, buffer)
        return buffer.getvalue()

    def _benchmark_entry(self, benchmark: str) -> str | dict[str, Any]:
        """Return a benchmark as a suite lists it: by its name, or as a file with its space and column."""
        if benchmark in BENCHMARKS:
            return benchmark
        return {"file": _absolute(benchmark), "space": self.space, "column": self.column}

    def _images_entry(self) -> str | None:
        """Return the value of the suite's key `images`: an image set's name, an absolute path, or None."""
        if self.images and self.images not in IMAGE_SETS:
            return _absolute(self.images)
        return self.images


def _recognise_discovery(folder: Path) -> list[str]:
    """Return the files in `folder` whose content shows that an earlier `discover` wrote them."""
    if not read_first_bytes(folder / PLUGIN_FILE).startswith(b'"""Found by `nas-harness discover`'):
        return []
    names = [PLUGIN_FILE]
    suite_text = read_first_bytes(folder / SUITE_FILE, 2**16)
    if suite_text.startswith(b"name: discovered"):
        names.append(SUITE_FILE)
        if FITTED_ARCHS_FILE.encode() in suite_text:
            names.append(FITTED_ARCHS_FILE)
    return names


def _share_space(first: Truth, second: Truth) -> bool:
    """Return whether both benchmarks are in the same known space, and so may have architectures in common."""
    return first.space is not None and second.space is not None and first.space.name == second.space.name


def _check_enough_held_out(truths: list[Truth], fitted_archs: list[str]) -> None:
    """Raise an error if a test sample is too small without the equivalents of the fitted architectures."""
    space = truths[0].space
    assert space is not None
    fitted_functions = {space.equivalence_key(arch) for arch in fitted_archs}
    for truth in truths:
        if not _share_space(truths[0], truth):
            continue
        sample = draw_architectures(truth.accuracies.index, len(fitted_archs), seed=0, development=False)
        unseen_count = sum(space.equivalence_key(arch) not in fitted_functions for arch in sample)
        if unseen_count < MIN_SCORED:
            raise HarnessError(
                f"only {unseen_count} of the {len(sample):,} held-out architectures of {truth.name} are not "
                f"equivalent to a fitted one, and a correlation needs {MIN_SCORED}. "
                "Change --architectures, or give a more varied table."
            )


def _collect_node_values(results_by_arch: list[list[Result]]) -> dict[str, list[Any]]:
    """Return, for each statistic, the array of node values of each architecture, or None where it failed.

    A transient fault raises an error, because a second run could then give another formula.

    A statistic is a proxy whose values for the nodes are a variable of the formulas.
    """
    node_values = {}
    for position, statistic in enumerate(STATISTICS):
        results = [arch_results[position] for arch_results in results_by_arch]
        if faults := [result for result in results if result.status.is_transient]:
            raise HarnessError(
                f"{statistic} broke down {len(faults)} times ({faults[0].reason}). Run the command again."
            )
        if failures := [result for result in results if result.values is None]:
            warn(
                f"{statistic} fails on {len(failures)} of {len(results)} architectures: {failures[0].reason}"
            )
        node_values[statistic] = [result.values for result in results]
    return node_values


def _evolve_and_report(
    proposer: Proposer, fitter: FormulaFitter, proposal_count: int, seed: int, log_file: Path
) -> ScoredFormula:
    """Evolve formulas with one proposer, print how that went, and return the best formula."""
    best, proposals = evolve(proposer, fitter, proposal_count, seed, log_file)
    usable_count = sum(proposal.fitted is not None for proposal in proposals)
    console.print(
        f"{proposer.name}: {usable_count} of {len(proposals)} proposals were usable. "
        f"The best formula has τ = {best.kendall:.3f} on the architectures that it was fitted to:\n"
        f"  {best.text}"
    )
    if best == fitter.fit(INITIAL_FORMULA):
        warn(f"no proposal beat the starting formula. The proposals of {proposer.name} are in {log_file}.")
    return best


def _absolute(path: str | Path) -> str:
    return str(user_path(path).resolve())
