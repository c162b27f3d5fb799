"""This module decides which methods of a selection table pick best, and which are tied with them."""

import math

from harness.experiments.selection.data import SelectionData
from harness.experiments.selection.rows import Pick
from harness.stats.interval import interval_ends
from harness.stats.ties import Leaders, leaders_by_pairs, student_p_value


def leaders(table: SelectionData, budget: int) -> Leaders[str]:
    """Return the methods that pick best at one budget, and the methods that they are not shown to beat.

    A method with failed runs does not compete, because its mean covers only the runs that survived.
    """
    competing = {pick.method: pick for pick in table.picks_at(budget) if pick.accuracy and not pick.failed}
    accuracies = {method: pick.accuracy.value for method, pick in competing.items() if pick.accuracy}

    def p_value(first: str, second: str) -> float:
        return _p_value(competing[first], competing[second], len(table.seeds))

    return leaders_by_pairs(accuracies, p_value)


def _p_value(first: Pick, second: Pick, table_seeds: int) -> float:
    """Return the p-value of the difference between two picks' accuracies, or NaN if there is no test.

    The two Student margins add in quadrature, and the smaller number of runs sets the degrees of freedom.
    A method with one run in a table of several seeds ignores the seed, so its accuracy is a constant.
    In a table of one seed, a single run may be that of a random method, whose variance is unknown.
    The same holds for a single architecture that was found elsewhere.
    """
    assert first.accuracy and second.accuracy
    run_counts = [
        pick.seeds for pick in (first, second) if pick.seeds > 1 or table_seeds == 1 or pick.found_elsewhere
    ]
    difference = first.accuracy.value - second.accuracy.value
    if math.isclose(first.accuracy.value, second.accuracy.value):
        difference = 0  # Beside margins of zero, a rounding error would count as a certain difference.
    if not run_counts:  # Both accuracies are constants.
        return 1.0 if difference == 0 else 0.0
    # The margins are read from the lower ends, because an upper end stops at the table's best accuracy.
    margins = [accuracy.value - interval_ends(accuracy)[0] for accuracy in (first.accuracy, second.accuracy)]
    return student_p_value(difference, math.hypot(*margins), min(run_counts))
