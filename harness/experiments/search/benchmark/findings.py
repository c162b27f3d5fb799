"""This module writes the sentences that say what a benchmark's search table shows."""

from collections import Counter, defaultdict

from harness.experiments.search.benchmark import comparisons
from harness.experiments.search.benchmark.data import BenchmarkSearchData
from harness.experiments.search.benchmark.rows import BenchmarkRow
from harness.report.layout import joined_with_and, leader_sentence

CONTROL_PHRASES = {"better": "beats", "worse": "loses to", "unclear": "is not shown to beat"}


def finding(table: BenchmarkSearchData) -> str:
    """Say which methods beat random search and their controls, which collapsed, and which is the best."""
    sentences = [
        *_against_random_search(table),
        *_against_controls(table),
        *_collapses(table),
        *_leader(table),
    ]
    return " ".join(sentences)


def headline(table: BenchmarkSearchData) -> str:
    """Give a short finding for the top of a long report: who beats random search, and who a control.

    A method is shown with its options only if the table has it with several sets of them.
    """
    searches = [row for row in table.rows if row.over_random_search and len(row.runs) > 1]
    rows_per_name = Counter(row.name for row in searches)
    names = {row.method: row.name if rows_per_name[row.name] == 1 else row.method for row in searches}
    winners = [
        names[row.method]
        for row in searches
        if row.over_random_search and row.over_random_search.verdict == "better"
    ]
    if not winners:
        return finding(table)
    sentences = [
        f"At equal cost, random search is beaten by {len(winners)} of {len(searches)} methods: "
        f"{joined_with_and(winners)}."
    ]
    sentences += [
        f"{names[row.method]} {CONTROL_PHRASES[row.over_control.verdict]} its random-sign control."
        for row in searches
        if row.over_control
    ]
    return " ".join(sentences)


def _against_random_search(table: BenchmarkSearchData) -> list[str]:
    """Say how the searches compare with random search. One that has a single run gets only its win rate."""
    rows = [row for row in table.rows if row.over_random_search]
    sentences = _verdicts([row for row in rows if len(row.runs) > 1])
    sentences += [
        f"{row.method} has one run, which allows no verdict: its cell beats {row.win_rate.value:.1f}% of "
        "random search's picks at equal cost."
        for row in rows
        if len(row.runs) == 1 and row.win_rate and len(table.seeds) > 1
    ]
    if rows and len(table.seeds) == 1:
        sentences.append("With one seed, no method can be shown to beat random search.")
    if any(row.random_search and row.random_search.cost_trainings < 1 for row in rows):
        sentences.append(
            "For a method that costs less than one training, random search is one random cell, which "
            f"averages {table.random_search[0].accuracy:.2f}%."
        )
    return sentences


def _verdicts(rows: list[BenchmarkRow]) -> list[str]:
    """Sort these searches by their verdicts against random search."""
    methods = defaultdict(list)
    for row in rows:
        assert row.over_random_search
        methods[row.over_random_search.verdict].append(row.method)
    better, worse, unclear = methods["better"], methods["worse"], methods["unclear"]
    sentences = []
    if better:
        verb = "beats" if len(better) == 1 else "beat"
        sentences.append(f"At equal cost, {joined_with_and(better)} {verb} random search.")
    elif rows:
        sentences.append("No method is shown to beat random search at equal cost.")
    if worse:
        sentences.append(f"Random search beats {joined_with_and(worse)}.")
    if better and unclear:
        verb = "is" if len(unclear) == 1 else "are"
        sentences.append(f"{joined_with_and(unclear)} {verb} not shown to be better or worse than it.")
    return sentences


def _against_controls(table: BenchmarkSearchData) -> list[str]:
    """Give a sentence for each method that has a control, with the mean accuracies of the two."""
    by_method = {row.method: row for row in table.rows}
    return [
        f"{row.method} {CONTROL_PHRASES[row.over_control.verdict]} its random-sign control "
        f"({_mean_accuracy(row)} against {_mean_accuracy(by_method[row.control])})."
        for row in table.rows
        if row.control and row.over_control
    ]


def _collapses(table: BenchmarkSearchData) -> list[str]:
    """Name the searches that ended on a parameter-free cell. A control may draw one by chance."""
    collapsed = [
        f"{row.method} ({row.collapsed} of {len(row.runs)})"
        for row in table.rows
        if row.collapsed and row.family != "control"
    ]
    if collapsed:
        return [f"Runs of {joined_with_and(collapsed)} collapsed to a parameter-free cell."]
    if any(row.family == "one-shot" and row.cells for row in table.rows):
        return ["No search collapsed to a parameter-free cell."]
    return []


def _leader(table: BenchmarkSearchData) -> list[str]:
    """Say which method has the highest accuracy, if it is shown to beat some other."""
    best, tied = comparisons.leaders(table.rows)
    if not best:
        return ["The method with the highest accuracy is not shown to beat any other, so no method is ahead."]
    leader = next(row for row in table.rows if row.method == best[0])
    figure = f"{_mean_accuracy(leader)}, where the best cell has {table.best_accuracy:.2f}%"
    return [leader_sentence(best, tied, "the highest mean test accuracy", figure)]


def _mean_accuracy(row: BenchmarkRow) -> str:
    return f"{row.accuracy.mean:.2f}%" if row.accuracy else "no result"
