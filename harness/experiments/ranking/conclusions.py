"""This module answers the questions that open a long report, from all of its ranking tables together.

"Beats" always means that a table's corrected paired test shows a higher τ.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from harness.experiments.ranking import overview
from harness.experiments.ranking.content import title
from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.main_tables import is_baseline, is_medical, one_per_space, space_of
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.table import starred
from harness.report.layout import SummaryLine, comma_list, format_interval
from harness.stats.interval import interval_ends, significant_direction


def answers(tables: Sequence[RankingData]) -> list[SummaryLine]:
    """Return an answer to each opening question that the main tables have evidence on.

    The main tables are the largest of each space and of each medical benchmark. They need intervals for τ.
    The first of them decides which proxy is worth its cost.
    """
    main_tables = [table for table in one_per_space(tables) if _has_intervals(table)]
    if not main_tables:
        return []
    natural_tables = [table for table in main_tables if not is_medical(table)]
    medical_tables = [table for table in main_tables if is_medical(table)]
    candidates = [
        _answer_proxy_for_cost(main_tables[0]),
        _answer_best_in_every_space(natural_tables),
        _answer_labels_help(main_tables),
        *(_answer_medical_transfer(table, natural_tables) for table in medical_tables),
    ]
    lines = [answer for answer in candidates if answer]
    if any(row.shipped for table in main_tables for row in table.rows) and lines:
        explained = f"{lines[0].text} A star (*) marks results that came with the package."
        lines[0] = replace(lines[0], text=explained)
    return lines


def _has_intervals(table: RankingData) -> bool:
    """Say whether some training-free method's τ has a confidence interval, which a tiny sample lacks."""
    return any(row.kendall and row.kendall.low is not None for row in table.training_free_rows())


def _answer_proxy_for_cost(table: RankingData) -> SummaryLine | None:
    """Recommend a proxy, and list the cheaper ones that are worth their cost.

    The walk starts at the cheapest proxy whose τ is above zero, and takes each slower one that beats the
    last one taken. The last proxy taken is recommended.
    """
    above_zero = [row for row in table.training_free_rows() if significant_direction(row.kendall) == "better"]
    timed = [row for row in above_zero if row.seconds_per_arch]
    taken: list[Row] = []
    for row in sorted(timed, key=attrgetter("seconds_per_arch")):
        if not taken or table.beats(row, taken[-1]):
            taken.append(row)
    if not taken:
        return None
    *cheaper, recommended = taken
    sentences = [
        f"On {table.benchmark}, {_name(recommended)} reaches τ = {_tau(recommended)} at "
        f"{recommended.seconds_per_arch:.2g} s per network, and no slower proxy is shown to beat it."
    ]
    if cheaper:
        options = "; ".join(
            f"{_name(row)} reaches {_tau(row)} at {row.seconds_per_arch:.2g} s" for row in reversed(cheaper)
        )
        sentences.append(f"At a lower cost, {options}.")
    untimed_winners = [
        _name(row) for row in above_zero if not row.seconds_per_arch and table.beats(row, recommended)
    ]
    if untimed_winners:
        sentences.append(
            f"{_name(recommended)} is beaten by {comma_list(untimed_winners)}, whose cost is not known."
        )
    return SummaryLine("Which proxy, at which cost?", " ".join(sentences), title(table))


def _answer_best_in_every_space(tables: Sequence[RankingData]) -> SummaryLine | None:
    """Say whether some proxy is never beaten, and name the highest in each space. It needs two spaces."""
    if len(tables) < 2:
        return None
    unbeaten_by_table = []
    winners = []
    benchmarks_without_winner = []
    for table in tables:
        rows = table.training_free_rows()
        highest = rows[0]
        unbeaten_by_table.append({row.method for row in rows if not table.beats(highest, row)})
        baselines = [row for row in rows if is_baseline(row)]
        if baselines and all(table.beats(highest, baseline) for baseline in baselines):
            winners.append(f"{_name(highest)} on {table.benchmark}")
        else:
            benchmarks_without_winner.append(table.benchmark)

    never_beaten = sorted(set.intersection(*unbeaten_by_table))
    if not never_beaten:
        sentences = ["No. Each proxy that was run in every space is beaten in at least one of them."]
    elif not winners:
        sentences = ["These samples cannot tell."]
    else:
        shipped = {row.method for table in tables for row in table.rows if row.shipped}
        names = comma_list(starred(method, method in shipped) for method in never_beaten)
        sentences = [f"In no space is the highest proxy shown to beat {names}."]
    if winners:
        sentences.append(f"The highest τ belongs to {comma_list(winners)}.")
    if benchmarks_without_winner:
        sentences.append(
            f"On {comma_list(benchmarks_without_winner)}, the highest proxy is not shown to beat all of the "
            "baselines (params, flops and a random order)."
        )
    return SummaryLine("Is one proxy best in every space?", " ".join(sentences), overview.TITLE)


def _answer_labels_help(tables: Sequence[RankingData]) -> SummaryLine | None:
    """Compare the best learned ranker, at its fewest labels, with the best proxy of each table.

    With several tables, the answer also counts those in which the paired test shows that the ranker wins.
    Return None if no table has a learned ranker.
    """
    question = "Do a few trained networks help?"
    contests = []
    for table in tables:
        if learned_rows := table.fewest_label_rows():
            contests.append((table, learned_rows[0], table.training_free_rows()[0]))
    if not contests:
        return None
    first_table, first_ranker, first_proxy = contests[0]
    text = (
        f"With {first_ranker.labels} trained networks as labels, {_name(first_ranker)} reaches τ = "
        f"{_tau(first_ranker)} on {first_table.benchmark}, where the best proxy, {_name(first_proxy)}, "
        f"reaches {_tau(first_proxy)}."
    )
    if len(contests) == 1:
        return SummaryLine(question, text, title(first_table))
    wins = sum(table.beats(ranker, proxy) for table, ranker, proxy in contests)
    max_labels = max(ranker.labels for _, ranker, _ in contests)
    text += (
        f" With at most {max_labels} labels, a learned ranker beats the best proxy on {wins} of "
        f"{len(contests)} main benchmarks."
    )
    return SummaryLine(question, text, overview.TITLE)


def _answer_medical_transfer(table: RankingData, natural_tables: Sequence[RankingData]) -> SummaryLine:
    """Compare the proxies on a medical benchmark with those on natural images in the same space.

    The answer opens with "They are not shown to" if the best method is a baseline (params, flops or a random
    order), or if its τ is not shown to be above zero. Otherwise it opens with "Only weakly" if the whole
    interval of that τ is below half of the best τ on natural images, and with "Yes" if it is above.
    """
    rows = table.training_free_rows()
    highest = rows[0]
    assert highest.kendall
    sentences = [
        f"On {table.benchmark}, the best training-free method is {_name(highest)}, with τ = {_tau(highest)}."
    ]
    for baseline in rows:
        if baseline.method == "params" and not is_baseline(highest) and not table.beats(highest, baseline):
            sentences.append(f"It is not shown to beat {_name(baseline)}, which has {_tau(baseline)}.")
    is_weak = is_strong = False
    for natural_table in natural_tables:
        if space_of(natural_table) != space_of(table):
            continue
        natural_best = natural_table.training_free_rows()[0]
        assert natural_best.kendall
        lower_end, upper_end = interval_ends(highest.kendall)
        if upper_end < natural_best.kendall.value / 2:
            is_weak = True
        if lower_end > natural_best.kendall.value / 2:
            is_strong = True
        for row in rows:
            if row.method == natural_best.method and row is highest:
                sentences.append(
                    f"On {natural_table.benchmark}, {_name(row)} is also the best, with {_tau(natural_best)}."
                )
            elif row.method == natural_best.method:
                sentences.append(
                    f"The best on {natural_table.benchmark}, {_name(row)}, reaches {_tau(row)} here."
                )
    for row in table.rows:
        if row.kendall and row.looked_up_in:
            sentences.append(f"The same cells' accuracies on {row.looked_up_in} reach {_tau(row)}.")
    if table.ceiling:
        ceiling = format_interval(table.ceiling, decimals=2)
        sentences.append(f"A second training of these networks agrees with the first at τ = {ceiling}.")

    if is_baseline(highest) or significant_direction(highest.kendall) != "better":
        sentences.insert(0, "They are not shown to.")
    elif is_weak:
        sentences.insert(0, "Only weakly.")
    elif is_strong:
        sentences.insert(0, "Yes.")
    return SummaryLine("Do proxies carry over to medical images?", " ".join(sentences), title(table))


def _name(row: Row) -> str:
    """Return the method's display name, with a star if the row rests on shipped results."""
    return starred(row.method, row.shipped)


def _tau(row: Row) -> str:
    return format_interval(row.kendall, decimals=2)
