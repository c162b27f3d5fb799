"""This module measures how well a user's own scores rank architectures, against ground truth."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.commands.report import report_output, write_report
from harness.commands.sources import Source, load_sheet, load_truths
from harness.core.console import progress, warn
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.data.images.image_sets import IMAGE_SETS
from harness.data.tables.columns import is_accuracy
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
from harness.report.terminal import render_grid
from harness.spaces.sizes import Sizes

ROUNDING_POINTS = 0.051
"""An accuracy in percent that was written with one decimal is this close to the exact one."""


class _MatchedScores(NamedTuple):
    """This tuple holds a user's scores of the architectures that one benchmark has accuracies for.

    Attributes:
        truth: The benchmark.
        scores: A table indexed by canonical architecture, with one column for each method.
        notes: Remarks on what was assumed or left out while the two were read.
    """

    truth: Truth
    scores: pd.DataFrame
    notes: list[str]


def evaluate_scores(
    scores: Source, truths: Sequence[Source], space: str | None, column: str | None, out: Path | None
) -> Results:
    """Correlate a user's scores with the trained accuracies of one or more benchmarks.

    Args:
        scores: A file or pandas object with the architectures, and one column of scores for each method.
        truths: The ground truths, as benchmark names, files or pandas objects.
        space: The search space of the user's own ground truths, or None to detect it.
        column: Their column of accuracies, or None to detect it.
        out: The folder for a report, or None to write none.

    Returns:
        One ranking table for each ground truth.

    Example:
        >>> scores = pd.DataFrame({"arch": list("abcd"), "mine": [1, 2, 4, 3]})
        >>> truth = pd.DataFrame({"arch": list("abcd"), "accuracy": [60, 70, 80, 90]})
        >>> (table,) = evaluate_scores(scores, [truth], space=None, column=None, out=None).tables
        >>> round(table.rows[0].kendall.value, 3)
        0.667
    """
    sheet = load_sheet(scores, "scores")
    matches = [_match_scores(sheet, truth) for truth in load_truths(truths, space, column)]
    for note in dict.fromkeys(note for match in matches for note in match.notes):
        warn(note)
    output = None
    if out is not None:
        inputs = [user_path(source) for source in (scores, *truths) if isinstance(source, str | Path)]
        output = report_output(out, [RankingTable] * len(matches), inputs)
        output.claim()
    results = Results(table_kinds(), [_build_ranking_table(sheet.name, match) for match in matches])
    if output is not None:
        write_report(results, output)
    return results


def render_pairs(results: Results) -> str:
    """Return, as terminal text, each ranking table's paired tests between its methods."""
    return "\n\n".join(
        f"{table.benchmark}: {table.truth}\n{render_grid(pairs_grid(table))}"
        for table in results.of(RankingTable)
    )


def _match_scores(sheet: Sheet, truth: Truth) -> _MatchedScores:
    """Read the scores of the architectures that have an accuracy in `truth`.

    They are sorted by architecture, so that no result depends on the order of the user's file.
    """
    known_archs = truth.accuracies.index
    find_spelling = truth.space.make_resolver(known_archs) if truth.space else str

    def as_truth_spells_it(text: str) -> str:
        return text if text in known_archs else find_spelling(text)

    scores, notes = read_scores(sheet, as_truth_spells_it, truth.name)
    if truth.space:
        notes += truth.space.assumptions(sheet.architectures)
    has_accuracy = scores.index.isin(known_archs)
    if not has_accuracy.all():
        absent = scores.index[~has_accuracy]
        notes.append(
            f"{truth.name} lacks {len(absent):,} of the {len(scores):,} architectures of {sheet.name}, "
            f"so they are left out. One is {absent[0]:.200}"
        )
    if has_accuracy.sum() < MIN_SCORED:
        raise HarnessError(
            f"only {has_accuracy.sum()} of the {len(scores):,} architectures of {sheet.name} are in "
            f"{truth.name}, and a correlation needs {MIN_SCORED}. The ground truth writes its architectures "
            f"like this: {known_archs[0]:.200}"
        )
    scores, accuracy_notes = _without_copies_of_truth(scores[has_accuracy].sort_index(), truth)
    return _MatchedScores(truth, scores, [*truth.notes, *notes, *accuracy_notes])


def _without_copies_of_truth(scores: pd.DataFrame, truth: Truth) -> tuple[pd.DataFrame, list[str]]:
    """Leave out the true accuracies, which authors often list beside their scores, and return notes on that.

    As a method, they would be the best, and every other method would be tested against them. Any other
    accuracy stays, because it may come from a short training.
    """
    accuracies = truth.accuracies[scores.index]
    notes = []
    for header in filter(is_accuracy, list(scores)):
        if len(scores.columns) == 1:
            break
        largest_gaps = [(scale * scores[header] - accuracies).abs().max() for scale in (1, 100)]
        if min(largest_gaps) <= ROUNDING_POINTS:
            scores = scores.drop(columns=header)
            notes.append(f"The column {header} repeats the accuracies of {truth.name}, and is left out.")
        else:
            notes.append(f"The column {header} is ranked as a method. Remove it if it holds final results.")
    return scores, notes


def _build_ranking_table(suite_name: str, match: _MatchedScores) -> RankingTable:
    """Correlate each of the user's methods, and the baselines that the user's table lacks, with accuracy.

    The baselines are the networks' sizes and a random order. `assess` gives a method's row with its
    intervals, and `compare_pairs` the paired tests between the methods.
    """
    truth, scores, notes = match
    architectures = list(scores.index)
    classes = IMAGE_SETS[truth.images].classes
    accuracies = truth.accuracies[architectures].to_numpy()
    sizes = _known_sizes(truth, architectures, classes)
    params = _parameter_counts(sizes, scores)
    if params is None:
        notes.append("Parameter counts are not known. To supply them, add a column `params` or give --space.")

    scores_by_method = {name: values.to_numpy() for name, values in scores.items()}
    baselines = sizes | {"random": Random.order(architectures, seed=0)}
    for name, values in baselines.items():
        if not matching_headers(scores, name):
            scores_by_method[name] = values

    assessments = []
    with progress("intervals") as update, ThreadPoolExecutor(count_cores()) as threads:
        for assessment in threads.map(
            lambda name: assess(name, scores_by_method[name], accuracies, params), scores_by_method
        ):
            assessments.append(assessment)
            update(len(assessments), len(scores_by_method))
    return RankingTable(
        suite=suite_name,
        **truth_fields(truth, architectures),
        seeds=[0],
        classes=classes,
        notes=notes,
        pairs=compare_pairs(assessments),
        rows=[assessment.row for assessment in assessments],
        ceiling=noise_ceiling(accuracies, truth.second_accuracies_of(architectures)),
        second_training=truth.second_training,
        accuracies=dict(zip(architectures, accuracies, strict=True)),
    )


def _known_sizes(truth: Truth, architectures: list[str], classes: int) -> dict[str, np.ndarray]:
    """Return the architectures' "params" and "flops", as far as the search space or the table gives them."""
    if truth.space:
        sizes = np.array([truth.space.sizes(arch, classes) for arch in architectures], float)
        return dict(zip(Sizes._fields, sizes.T, strict=True))
    if truth.params is not None:
        return {"params": truth.params[architectures].to_numpy()}
    return {}


def _parameter_counts(known_sizes: dict[str, np.ndarray], scores: pd.DataFrame) -> np.ndarray | None:
    """Return the known parameter counts, or else the user's column `params`, or None if any is NaN."""
    if "params" in known_sizes:
        params = known_sizes["params"]
    elif headers := matching_headers(scores, "params"):
        params = scores[headers[0]].to_numpy()
    else:
        return None
    return None if np.isnan(params).any() else params
