"""The fields of a selection table, which its text, its figures and its CSV files all read."""

import math
from collections import defaultdict

from harness.experiments.sample.table import SampleTable
from harness.experiments.selection.rows import Pick, Trace


class SelectionData(SampleTable):
    """SelectionData holds what each method picked from one benchmark, at each budget of trainings."""

    budgets: list[int]
    query: str = "test"
    """Methods choose by this accuracy, which is "validation" or "test"."""
    limits: dict[str, float] = {}
    """Each limited quantity, such as `params`, maps to the largest value that an architecture may have."""
    drawn: int | None = None
    """The sample had this many architectures before the limits were applied."""
    unmeasured: int = 0
    """This many of the drawn architectures were left out because a limited quantity is unknown for them."""
    fronts: dict[str, list[tuple[float, float]]] = {}
    """Each limited quantity maps to the sample's Pareto front, as (quantity, accuracy) in rising order."""
    best: float
    """No architecture within the limits has a higher test accuracy than this."""
    best_by_query: float | None = None
    """A method that trained every architecture would pick one with this test accuracy."""
    rows: list[Pick]
    traces: list[Trace] = []

    def picks_by_method(self) -> dict[str, dict[int, Pick]]:
        """Return the picks by method and then by budget. The most accurate method comes first.

        A method is placed by its accuracy at the largest budget that it finished.
        """
        picks: dict[str, dict[int, Pick]] = defaultdict(dict)
        final_accuracies = {}
        for pick in self.rows:  # Each method's rows are in rising order of budget.
            picks[pick.method][pick.budget] = pick
            if pick.accuracy:
                final_accuracies[pick.method] = pick.accuracy.value
        best_first = sorted(picks, key=lambda method: -final_accuracies.get(method, -math.inf))
        return {method: picks[method] for method in best_first}

    def picks_at(self, budget: int) -> list[Pick]:
        return [pick for pick in self.rows if pick.budget == budget]

    def describe_limits(self) -> str:
        """Return the limits as text such as "params ≤ 500000", which is empty if there are none."""
        return ", ".join(f"{quantity} ≤ {maximum:g}" for quantity, maximum in self.limits.items())
