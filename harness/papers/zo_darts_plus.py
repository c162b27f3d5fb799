"""The claims of ZO-DARTS+."""

from collections.abc import Callable, Iterator

import numpy as np

from harness.experiments.search.comparisons import share_enough_seeds
from harness.experiments.search.content import unequal_load
from harness.experiments.search.rows import SearchRow
from harness.experiments.search.table import SearchTable
from harness.papers.verdicts import (
    NO_FIGURE,
    ONE_SEED,
    TIME_TOLERANCE,
    Claim,
    Test,
    Verdict,
    is_level,
    matches,
)
from harness.report.layout import format_interval, listed, signed
from harness.report.published import Published, figures_from, published, source
from harness.report.results import Results
from harness.stats.interval import mean_over

TOPIC, METHOD = "ZO-DARTS+", "zo-darts+"
DATASETS = ("breastmnist", "pneumoniamnist", "organamnist", "organsmnist", "octmnist")
RIVALS = ("darts2", "milenas", "zo-darts")
PAPER_EPOCHS, PAPER_RETRAIN_EPOCHS = 50, 300
RESNETS = ("ResNet-18 at 28 px", "ResNet-18 at 224 px")
"""Which of them the paper means is not known."""
AUTOML_WINS = 3
"""Of its five sets. Which three is not known."""
SPARSE_SHARE = 0.5
AUTHORS_TWIN = "zo-darts+[twin=authors]"
SMALLER = "The search was shorter or smaller than the paper's."


def judge_searches(results: Results) -> Iterator[Verdict]:
    tables = [its for its in results.of(SearchTable) if its.dataset in DATASETS and METHOD in _rows(its)]
    up_to, on_average = figures_from("zo-darts-abstract")[0], figures_from("zo-darts-translation")[0]
    yield _time(up_to, "Second-order DARTS takes up to 3 times as long", tables, highest=True)
    yield _time(on_average, "It saves 17.2% of ZO-DARTS's time, a ratio of 1.21", tables, highest=False)
    yield _sparsity(tables)
    yield from (_matches_rivals(dataset, tables) for dataset in DATASETS)
    yield from (_beats_resnet(dataset, tables) for dataset in DATASETS)
    yield from (_beats_automl(rival, tables) for rival in ("AutoKeras", "Google AutoML Vision"))


def _time(figure: Published, text: str, tables: list[SearchTable], highest: bool) -> Verdict:
    """The ratio on the set where it is highest, or over all sets."""
    claim = Claim(TOPIC, text, figure.source, f"{figure.value:.2f}", "breastmnist --tier cpu")
    rival = figure.method
    chosen, obstacle = _fully_searched(_fullest(tables, lambda table: len(_time_ratios(table, rival))))
    ratios = [_time_ratios(table, rival) for table in chosen]
    if not (ours := ratios and mean_over(max(ratios, key=np.mean) if highest else np.concatenate(ratios))):
        return claim.not_run()
    if any(unequal_load([_rows(table)[name] for name in (rival, METHOD)]) for table in chosen):
        obstacle = obstacle or "The machine's load differed between the searches."
    holds, reason = matches(ours, figure.value, TIME_TOLERANCE * figure.value)
    if len(chosen) < len(DATASETS) and holds is not None:
        holds = holds or None
        reason += f" That is on {len(chosen)} of the paper's {len(DATASETS)} sets."
    passes = listed(dict.fromkeys(f"{_rows(table)[rival].pass_ratio:.2f}" for table in chosen))
    protocol = f"{_protocol(chosen)} Stopping at 80% of the epochs gives a ratio of 1.25 by construction."
    measured = f"{format_interval(ours, decimals=2)}; in passes, {passes}"
    return claim.judge(measured, (holds, reason), protocol, obstacle)


def _sparsity(tables: list[SearchTable]) -> Verdict:
    claim = _claim("Its operation probabilities turn sparse", "breastmnist")
    chosen, obstacle = _fully_searched(_fullest(tables, lambda table: _rows(table)[METHOD].zeros))
    if not (shares := {table.dataset: its for table in chosen if (its := _rows(table)[METHOD].zeros)}):
        return claim.not_run()
    measured = "; ".join(f"{format_interval(share, decimals=2)} on {name}" for name, share in shares.items())
    for table in _fullest(tables, lambda its: AUTHORS_TWIN in _rows(its)).values():
        variants = [row for row in table.rows if row.method.startswith(METHOD) and row.zeros]
        each = listed(f"{row.method} {format_interval(row.zeros, decimals=2)}" for row in variants)
        measured += f". Beside its variants on {table.dataset}, after {table.epochs} epochs: {each}"
    sparse = all(share.value >= SPARSE_SHARE for share in shares.values())
    reason = f"We call them sparse from a share of {SPARSE_SHARE}; one operation an edge would give 0.8."
    obstacle = obstacle or ONE_SEED * any(share.low is None for share in shares.values())
    return claim.judge(f"share that ends at zero: {measured}", (sparse, reason), _protocol(chosen), obstacle)


def _matches_rivals(dataset: str, tables: list[SearchTable]) -> Verdict:
    claim = _claim(f"It matches DARTS, MiLeNAS and ZO-DARTS in accuracy on {dataset}", dataset)

    def has_all(table: SearchTable) -> bool:
        return {row.method for row in table.rows if row.accuracy} >= {METHOD, *RIVALS}

    if not (table := _fullest(tables, has_all).get(dataset)):
        return claim.not_run()
    if obstacle := _at_baseline(table, METHOD, *RIVALS):
        accuracy = format_interval(_rows(table)[METHOD].accuracy_interval)
        return claim.judge(accuracy, (None, obstacle), _protocol([table]))
    if not _rows(table)[METHOD].over.keys() >= set(RIVALS):
        return claim.not_run()
    gaps = {rival: _rows(table)[METHOD].over[rival] for rival in RIVALS}
    test = is_level(gaps)
    measured = "; ".join(f"{signed(gap)} over {rival}" for rival, gap in gaps.items())
    if own := _rows(table)[METHOD].percentile:
        measured += f"; percentile {format_interval(own, decimals=0)} among random cells"
    obstacle = _too_few_seeds(table, METHOD, *RIVALS)
    if not (obstacle or _has_papers_search(table)):
        obstacle = f"{SMALLER} At our budget: {test[1][0].lower()}{test[1][1:]}"
    return claim.judge(measured, test, _protocol([table]), obstacle)


def _beats_resnet(dataset: str, tables: list[SearchTable]) -> Verdict:
    figures = [_accuracy_of(name, dataset) for name in RESNETS]
    claim = Claim(
        TOPIC,
        f"It beats ResNet-18's accuracy on {dataset}",
        f"{source('zo-darts-claims')} {figures[0].source}",
        "; ".join(f"{figure.value:g}{figure.method.removeprefix('ResNet-18')}" for figure in figures),
        f"{dataset} --tier cpu",
    )
    if not (table := _fullest(tables, lambda its: _rows(its)[METHOD].accuracy).get(dataset)):
        return claim.not_run()
    row = _rows(table)[METHOD]
    measured = format_interval(row.accuracy_interval)
    if "resnet18" in row.over:
        measured += f"; {signed(row.over['resnet18'])} over resnet18 under our recipe"
    small, large = (_wins(table, figure) for figure in figures)
    test = small if small[0] == large[0] else (None, "It beats one, and which the paper means is not known.")
    return claim.judge(measured, test, _protocol([table]))


def _beats_automl(rival: str, tables: list[SearchTable]) -> Verdict:
    figures = {dataset: _accuracy_of(rival, dataset) for dataset in DATASETS}
    claim = Claim(
        TOPIC,
        f"It beats {rival}'s accuracy on {AUTOML_WINS} of {len(DATASETS)} sets",
        f"{source('zo-darts-claims')} {figures[DATASETS[0]].source}",
        "; ".join(f"{figure.value:g} on {dataset}" for dataset, figure in figures.items()),
        f"{' '.join(DATASETS)} --tier full",
    )
    if not (chosen := list(_fullest(tables, lambda table: _rows(table)[METHOD].accuracy).values())):
        return claim.not_run()
    outcomes = [_wins(table, figures[table.dataset])[0] for table in chosen]
    wins, losses = outcomes.count(True), outcomes.count(False)
    holds = True if wins >= AUTOML_WINS else False if losses > len(DATASETS) - AUTOML_WINS else None
    reason = f"It wins on {wins} sets, and fails to win on {losses} at the paper's budget."
    if holds is None:
        reason += " The others had a smaller budget, did not beat the majority baseline, or were not run."
    measured = "; ".join(
        f"{format_interval(_rows(table)[METHOD].accuracy_interval)} on {table.dataset}" for table in chosen
    )
    return claim.judge(measured, (holds, reason), _protocol(chosen))


def _wins(table: SearchTable, figure: Published) -> Test:
    """Against a published accuracy, which allows no pairing."""
    ours = _rows(table)[METHOD].accuracy_interval
    if table.images["test"] < table.whole_splits["test"]:
        return None, "We scored only a part of the test split."
    if obstacle := _at_baseline(table, METHOD) or _too_few_seeds(table, METHOD):
        return None, obstacle
    if ours and ours.low and ours.low > figure.value:
        return True, "Our interval is above the published accuracy."
    if not _has_papers_search(table) or table.retrain_epochs < PAPER_RETRAIN_EPOCHS:
        return None, "No win is shown, but our budget is below the paper's."
    return False, "Our interval is not above the published accuracy."


def _fullest(tables: list[SearchTable], has: Callable[[SearchTable], object]) -> dict[str, SearchTable]:
    """By image set: of the tables that have what a claim needs, the one with the largest budget."""

    def budget(table: SearchTable) -> tuple[int, ...]:
        enough = not _too_few_seeds(table, METHOD)
        return _has_papers_search(table), enough, table.retrain_epochs, len(table.seeds), table.epochs

    return {table.dataset: table for table in sorted(filter(has, tables), key=budget)}


def _fully_searched(tables: dict[str, SearchTable]) -> tuple[list[SearchTable], str]:
    """Those at the paper's search budget; or else all, and why they decide nothing."""
    full = list(filter(_has_papers_search, tables.values()))
    return (full, "") if full else (list(tables.values()), SMALLER)


def _has_papers_search(table: SearchTable) -> bool:
    whole = all(table.images[split] == table.whole_splits[split] for split in ("train", "val"))
    return whole and table.epochs >= PAPER_EPOCHS and table.recipe == table.skeleton == "paper"


def _too_few_seeds(table: SearchTable, *methods: str) -> str:
    return "" if share_enough_seeds(*(_rows(table)[name] for name in methods)) else ONE_SEED


def _at_baseline(table: SearchTable, *methods: str) -> str:
    """Return why these methods' accuracies decide nothing, if some are at the majority baseline."""
    if names := [name for name in methods if _rows(table)[name].is_at_baseline]:
        return f"Not shown to beat the majority baseline of {table.baseline_text}: {listed(names)}."
    return ""


def _time_ratios(table: SearchTable, rival: str) -> np.ndarray:
    """One for each seed under which both searches ended, if they were timed under the same conditions."""
    rows = _rows(table)
    if rival not in rows or not rows[rival].time_ratio:
        return np.empty(0)
    pairs = zip(rows[rival].runs, rows[METHOD].runs, strict=True)
    return np.array([its.found.seconds / own.found.seconds for its, own in pairs if its.found and own.found])


def _claim(text: str, suite: str) -> Claim:
    return Claim(TOPIC, text, source("zo-darts-claims"), NO_FIGURE, f"{suite} --tier cpu")


def _rows(table: SearchTable) -> dict[str, SearchRow]:
    return {row.method: row for row in table.rows}


def _accuracy_of(method: str, dataset: str) -> Published:
    figure = published(dataset, method, "accuracy")
    assert figure
    return figure


def _protocol(tables: list[SearchTable]) -> str:
    budgets = "; ".join(
        f"{table.dataset}, {table.epochs} + {table.retrain_epochs} epochs on {table.images['train']:,} "
        f"training images, recipe {table.recipe}, skeleton {table.skeleton}, "
        f"{len(table.seeds)} runs of which {_rows(table)[METHOD].failed} failed"
        for table in tables
    )
    return (
        f"{budgets}. The authors retrain for {PAPER_RETRAIN_EPOCHS} epochs and keep the best on test; "
        "we choose on validation."
    )
