"""A user's own scores against ground truth."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from harness.commands.report import write_report
from harness.core.console import progress, warn
from harness.core.errors import HarnessError
from harness.core.files import make_folder, user_path
from harness.data.benchmarks import BENCHMARKS
from harness.data.images import IMAGE_SETS
from harness.data.tables.scores import read_scores
from harness.data.tables.sheet import Sheet, read_sheet, sheet_of
from harness.data.tables.truth import is_table_file, read_truth
from harness.data.truth import Truth
from harness.execution.machine import count_cores
from harness.kinds import table_kinds
from harness.kinds.ranking.assessing import assess, compare_pairs, noise_ceiling
from harness.kinds.ranking.content import pairs_grid
from harness.kinds.ranking.table import RankingTable
from harness.kinds.sample.experiment import truth_fields
from harness.kinds.sample.settings import FEWEST_SCORED
from harness.rankers import Random
from harness.report.results import Results
from harness.report.terminal import lay_out
from harness.spaces.base import Sizes

Source: TypeAlias = str | Path | pd.DataFrame | pd.Series


def evaluate_scores(
    scores: Source, truth: Source, space: str | None, column: str | None, out: Path | None
) -> Results:
    sheet = _sheet(scores, "scores")
    known = _load_truth(truth, space, column)
    scored, notes = _matched(sheet, known)
    for note in notes:
        warn(note)
    if out is not None:
        make_folder(out)

    architectures, classes = list(scored.index), IMAGE_SETS[known.images].classes
    accuracies, sizes = known.accuracies[architectures].to_numpy(), _sizes(known, architectures, classes)
    params = sizes.get("params", scored["params"].to_numpy() if "params" in scored else None)
    if params is None or np.isnan(params).any():
        params = None
        notes.append("Parameter counts are not known. A full column `params`, or --space, gives them.")
    methods = {name: values.to_numpy() for name, values in scored.items()}
    methods |= {name: values for name, values in sizes.items() if name not in methods}
    methods.setdefault("random", Random.order(architectures, seed=0))

    assessments = []
    with progress("intervals") as update, ThreadPoolExecutor(count_cores()) as threads:
        for done in threads.map(lambda name: assess(name, methods[name], accuracies, params), methods):
            assessments.append(done)
            update(len(assessments), len(methods))
    table = RankingTable(
        suite=sheet.name,
        **truth_fields(known, architectures),
        seeds=[0],
        classes=classes,
        notes=notes,
        pairs=compare_pairs(assessments),
        rows=[assessment.row for assessment in assessments],
        ceiling=noise_ceiling(accuracies, known.second_for(architectures)),
        second_training=known.second_training,
    )
    results = Results(table_kinds(), [table])
    if out is not None:
        write_report(results, out)
    return results


def render_pairs(results: Results) -> str:
    return lay_out(pairs_grid(*results.of(RankingTable)))


def _sheet(source: Source, role: str) -> Sheet:
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or {"scores": "score", "truth": "accuracy"}[role])
    if isinstance(source, pd.DataFrame):
        return sheet_of(source, role)
    if not isinstance(source, str | Path):
        raise HarnessError(f"{role} must be a DataFrame or a path, not a {type(source).__name__}.")
    return read_sheet(user_path(source))


def _load_truth(truth: Source, space: str | None, column: str | None) -> Truth:
    if isinstance(truth, str) and (truth in BENCHMARKS or not is_table_file(truth)):
        benchmark = BENCHMARKS[truth]
        if column or space not in (None, benchmark.space):
            raise HarnessError(f"{truth} has its own space and column. Leave out --space and --column.")
        return benchmark.truth()
    return read_truth(_sheet(truth, "truth"), space, column)


def _matched(sheet: Sheet, truth: Truth) -> tuple[pd.DataFrame, list[str]]:
    """The scores of the architectures that have an accuracy, in an order that the file's does not affect."""
    index = truth.accuracies.index

    def canonical(text: str) -> str:
        return truth.space.canonical(text) if truth.space and text not in index else text

    scores, notes = read_scores(sheet, canonical)
    present = scores.index.isin(index)
    if not present.all():
        notes.append(
            f"{truth.name} lacks {(~present).sum():,} of the {len(scores):,} architectures of {sheet.name}, "
            f"which are left out. One is {scores.index[~present][0]:.200}"
        )
    if present.sum() < FEWEST_SCORED:
        raise HarnessError(
            f"only {present.sum()} of the {len(scores):,} architectures of {sheet.name} are in {truth.name}, "
            f"and a correlation needs {FEWEST_SCORED}. One of the truth's is {index[0]:.200}"
        )
    return scores[present].sort_index(), [*truth.notes, *notes]


def _sizes(truth: Truth, architectures: list[str], classes: int) -> dict[str, np.ndarray]:
    if truth.space:
        sizes = np.array([truth.space.sizes(arch, classes) for arch in architectures], float)
        return dict(zip(Sizes._fields, sizes.T, strict=True))
    return {} if truth.params is None else {"params": truth.params[architectures].to_numpy()}
