"""This module chooses the tables and methods that a long report shows in its opening and its overview."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from harness.data.images.medmnist import CLASS_NAMES
from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.methods import BASELINES

MAX_METHODS = 16


def is_baseline(row: Row) -> bool:
    """Say whether the row is that of params, flops or the random baseline."""
    return row.method in {ranker.label for ranker in BASELINES}


def has_proxies(table: RankingData) -> bool:
    """Say whether some training-free method other than the baselines has a τ."""
    return any(not is_baseline(row) for row in table.training_free_rows())


def is_medical(table: RankingData) -> bool:
    """Say whether the benchmark, which is named SPACE/TASK, has a MedMNIST set as its task.

    CLASS_NAMES has an entry for each MedMNIST set.
    """
    _, _, task = table.benchmark.partition("/")
    return task in CLASS_NAMES


def space_of(table: RankingData) -> str:
    """Return SPACE of a benchmark named SPACE/TASK. Each of a user's files counts as a separate space."""
    space, _, _ = table.benchmark.partition("/")
    return space


def one_per_benchmark(tables: Sequence[RankingData]) -> list[RankingData]:
    """Return the largest table of each benchmark. The other tables are side studies."""
    return _largest_per_group(tables, lambda table: table.benchmark)


def one_per_space(tables: Sequence[RankingData]) -> list[RankingData]:
    """Return the largest table with proxies of each space, and of each medical benchmark."""
    with_proxies = filter(has_proxies, tables)
    return _largest_per_group(
        with_proxies, lambda table: table.benchmark if is_medical(table) else space_of(table)
    )


def main_rows(tables: Sequence[RankingData]) -> dict[str, list[Row | None]]:
    """Map each main method to its row in each table, or to None where it was not run.

    The main methods are the MAX_METHODS that appear in the most tables, and the highest training-free and
    learned method of each table. A learned ranker is represented by its row with the fewest labels.
    """
    rows_by_table = []
    highest_methods = []
    for table in tables:
        training_free = [row for row in table.best_first() if row.training_free]
        learned = table.fewest_label_rows()
        rows_by_table.append({row.method: row for row in training_free + learned})
        highest_methods += [row.method for row in table.training_free_rows()[:1] + learned[:1]]
    table_counts = Counter(method for rows in rows_by_table for method in rows)
    common_methods = [method for method, _ in table_counts.most_common(MAX_METHODS)]
    return {
        method: [rows.get(method) for rows in rows_by_table] for method in common_methods + highest_methods
    }


def _largest_per_group(
    tables: Iterable[RankingData], group_of: Callable[[RankingData], str]
) -> list[RankingData]:
    """Return, from each group, the first of the tables that hold the most training-free scores."""

    def score_count(table: RankingData) -> int:
        return table.architectures * len(table.training_free_rows())

    groups = defaultdict(list)
    for table in tables:
        groups[group_of(table)].append(table)
    return [max(group, key=score_count) for group in groups.values()]
