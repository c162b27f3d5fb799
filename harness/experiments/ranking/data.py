"""This module holds the saved fields of a ranking table, and the comparisons that follow from them."""

from harness.experiments.ranking.rows import Importance, NodeSpread, Pair, Row, RowKey
from harness.experiments.sample.methods import PAPERS_SPLIT_TAG
from harness.experiments.sample.table import SampleTable
from harness.stats.interval import Interval, significant_direction
from harness.stats.ties import SIGNIFICANCE_LEVEL, Leaders, find_leaders


class RankingData(SampleTable):
    """A RankingData holds the numbers of a ranking table. Its subclass RankingTable adds text and figures."""

    timed_on: str = ""
    timed_architectures: int = 0
    rows: list[Row]
    pairs: list[Pair] = []
    ceiling: Interval | None = None
    """The noise ceiling is Kendall's τ between the ground truth and `second_training`, on this sample."""
    second_training: str = ""
    epochs: int = 0
    """A whole learning curve has this many epochs. It is 0 if no method reads curves."""
    importances: list[Importance] = []
    node_spreads: list[NodeSpread] = []
    accuracies: dict[str, float] = {}
    """This maps each architecture of the sample to its trained accuracy."""

    def best_first(self) -> list[Row]:
        """Return the rows by falling τ, with undefined ones last. Rows that do not compete follow them.

        A row does not compete if it was scored as in the papers, on equivalents of its labels too.
        """

        def sort_key(row: Row) -> tuple[bool, float]:
            return not row.competes, -row.kendall.value if row.kendall else float("inf")

        return sorted(self.rows, key=sort_key)

    def training_free_rows(self) -> list[Row]:
        """Return the rows that have a τ and saw no training, best first."""
        return [row for row in self.best_first() if row.kendall and row.training_free]

    def fewest_label_rows(self) -> list[Row]:
        """Return the competing learned rows with the fewest labels, best first, without curve readers.

        A curve reader sees the first `epochs` of each architecture's training. A row competes unless it was
        scored on equivalents of its labels, which inflates τ.
        """
        learned = [
            row for row in self.best_first() if row.kendall and row.competes and row.labels and not row.epochs
        ]
        fewest = min((row.labels for row in learned), default=0)
        return [row for row in learned if row.labels == fewest]

    def published_name(self, row: Row) -> str | None:
        """Return the row's name among published figures, or None if its protocol is not the papers'.

        Papers score a learned ranker on every unlabelled architecture. Our default does so too wherever no
        two architectures of the sample are equivalent. The name is the display name without
        "[split=architecture]", the tag that asks for the papers' protocol.
        """
        if row.labels and row.n + row.labels < self.architectures:
            return None
        return row.method.replace(PAPERS_SPLIT_TAG, "")

    def beats(self, row: Row, other: Row) -> bool:
        """Say whether the corrected paired test shows that `row` has a higher τ than `other`."""
        p_value = self._p_values_below(row).get(other.key)
        return p_value is not None and p_value <= SIGNIFICANCE_LEVEL

    def leaders(self) -> Leaders[RowKey]:
        """Return the keys of the best competing rows, and of the rows that are tied with them.

        A row competes unless it was scored on equivalents of its labels, which inflates τ.
        """
        competing = [row for row in self.best_first() if row.kendall and row.competes]
        return _leaders_above_zero(competing, {row.key: row.p_against_best for row in competing})

    def training_free_leaders(self) -> Leaders[RowKey]:
        """Return the leaders as `leaders` does, but among the training-free rows alone."""
        rows = self.training_free_rows()
        return _leaders_above_zero(rows, self._p_values_below(rows[0]) if rows else {})

    def _p_values_below(self, row: Row) -> dict[RowKey, float | None]:
        """Return the corrected p-value of `row` against each row that it leads in their paired test.

        A pair holds the positions of its two rows, with that of the higher τ first.
        """
        position = self.rows.index(row)
        return {self.rows[pair.rows[1]].key: pair.p_holm for pair in self.pairs if pair.rows[0] == position}


def _leaders_above_zero(best_first: list[Row], p_values: dict[RowKey, float | None]) -> Leaders[RowKey]:
    """Return the best rows, and the rows tied with them, given each row's p-value against the best.

    No row leads unless the highest τ is shown to be above zero.
    """
    if not best_first or significant_direction(best_first[0].kendall) != "better":
        return Leaders(best=[], tied=[])
    return find_leaders({row.key: row.kendall.value for row in best_first if row.kendall}, p_values)
