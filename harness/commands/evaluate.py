"""A user's own scores against ground truth."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from harness.commands.report import report_output, write_report
from harness.commands.sources import Source, load_sheet, load_truths
from harness.core.console import progress, warn
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.data.images.image_sets import IMAGE_SETS
from harness.data.tables.headers import matching_headers
from harness.data.tables.scores import read_scores
from harness.data.tables.sheet import Sheet
from harness.data.truth import Truth
from harness.execution.machine import count_cores
from harness.experiments.ranking.content import pairs_grid
from harness.experiments.ranking.metrics import assess, compare_pairs, noise_ceiling
from harness.experiments.ranking.table import RankingTable
from harness.experiments.registry import table_kinds
from harness.experiments.sample.experiment import truth_fields
from harness.experiments.sample.settings import MIN_SCORED
from harness.rankers import Random
from harness.report.results import Results
from harness.report.terminal import lay_out
from harness.spaces.base import Sizes


def evaluate_scores(
    scores: Source, truths: Sequence[Source], space: str | None, column: str | None, out: Path | None
) -> Results:
    sheet = load_sheet(scores, "scores")
    matches = [(truth, *_matched(sheet, truth)) for truth in load_truths(truths, space, column)]
    for note in dict.fromkeys(note for *_, notes in matches for note in notes):
        warn(note)
    output = None
    if out is not None:
        inputs = [user_path(source) for source in (scores, *truths) if isinstance(source, str | Path)]
        output = report_output(out, [RankingTable] * len(matches), inputs)
        output.claim()
    results = Results(table_kinds(), [_tabulate(sheet.name, *match) for match in matches])
    if output is not None:
        write_report(results, output)
    return results


def render_pairs(results: Results) -> str:
    tables = results.of(RankingTable)
    return "\n\n".join(f"{table.benchmark}: {table.truth}\n{lay_out(pairs_grid(table))}" for table in tables)


def _tabulate(suite: str, known: Truth, scored: pd.DataFrame, notes: list[str]) -> RankingTable:
    architectures, classes = list(scored.index), IMAGE_SETS[known.images].classes
    accuracies, sizes = known.accuracies[architectures].to_numpy(), _sizes(known, architectures, classes)
    own_params = matching_headers(scored, "params")
    params = sizes.get("params", scored[own_params[0]].to_numpy() if own_params else None)
    if params is None or np.isnan(params).any():
        params = None
        notes.append("Parameter counts are not known. A full column `params`, or --space, gives them.")
    methods = {name: values.to_numpy() for name, values in scored.items()}
    baselines = sizes | {"random": Random.order(architectures, seed=0)}
    methods |= {name: values for name, values in baselines.items() if not matching_headers(scored, name)}

    assessments = []
    with progress("intervals") as update, ThreadPoolExecutor(count_cores()) as threads:
        for done in threads.map(lambda name: assess(name, methods[name], accuracies, params), methods):
            assessments.append(done)
            update(len(assessments), len(methods))
    return RankingTable(
        suite=suite,
        **truth_fields(known, architectures),
        seeds=[0],
        classes=classes,
        notes=notes,
        pairs=compare_pairs(assessments),
        rows=[assessment.row for assessment in assessments],
        ceiling=noise_ceiling(accuracies, known.second_for(architectures)),
        second_training=known.second_training,
        accuracies=dict(zip(architectures, accuracies, strict=True)),
    )


def _matched(sheet: Sheet, truth: Truth) -> tuple[pd.DataFrame, list[str]]:
    """The scores of the architectures that have an accuracy, in an order that the file's does not affect."""
    index = truth.accuracies.index
    find = truth.space.finder(index) if truth.space else str
    scores, notes = read_scores(sheet, lambda text: text if text in index else find(text), truth.name)
    notes += truth.space.assumptions(sheet.architectures) if truth.space else []
    present = scores.index.isin(index)
    if not present.all():
        notes.append(
            f"{truth.name} lacks {(~present).sum():,} of the {len(scores):,} architectures of {sheet.name}, "
            f"which are left out. One is {scores.index[~present][0]:.200}"
        )
    if present.sum() < MIN_SCORED:
        raise HarnessError(
            f"only {present.sum()} of the {len(scores):,} architectures of {sheet.name} are in {truth.name}, "
            f"and a correlation needs {MIN_SCORED}. One of the truth's is {index[0]:.200}"
        )
    return scores[present].sort_index(), [*truth.notes, *notes]


def _sizes(truth: Truth, architectures: list[str], classes: int) -> dict[str, np.ndarray]:
    if truth.space:
        sizes = np.array([truth.space.sizes(arch, classes) for arch in architectures], float)
        return dict(zip(Sizes._fields, sizes.T, strict=True))
    return {} if truth.params is None else {"params": truth.params[architectures].to_numpy()}
