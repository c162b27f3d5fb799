"""This module lets a suite rank by a formula over the proxies' node values."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from harness.proxies import PROXIES, Proxy
from harness.rankers.base import Evidence, TrainingFree
from harness.rankers.expressions import Expression, Layers


def _check_formula(text: str) -> str:
    """Return the text unchanged, or raise a HarnessError if it is no valid formula."""
    Expression.parse(text)
    return text


class Formula(TrainingFree):
    """A Formula ranks by an expression over per-layer statistics, such as sum(log(snip))."""

    name = "formula"
    description = "A formula over per-layer statistics, as formula:sum(log(snip)). `discover` finds them"
    argument = "text"
    reads_nodes = True

    text: Annotated[str, AfterValidator(_check_formula)]
    title: str = ""
    """Tables show this short name in place of the text."""

    @property
    def label(self) -> str:
        """Return the display name: "formula:" and then the short title, or else the formula itself."""
        return f"{self.name}:{self.title or self.text}"

    @property
    def caveat(self) -> str:  # type: ignore[override]
        """Spell out the formula if the display name hides it."""
        return f"{self.label} is {self.text}." if self.title else ""

    def inputs(self) -> list[Proxy]:
        """Return the proxies whose node values the formula reads."""
        return [PROXIES[name] for name in Expression.parse(self.text).statistics]

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Evaluate the formula on every architecture. One that lacks some statistic gets NaN."""
        expression = Expression.parse(self.text)
        node_values = {}
        failed = np.zeros(len(evidence.architectures), bool)
        for name in expression.statistics:
            node_values[name] = [score.nodes for score in evidence.scores[name]]
            failed |= [values is None for values in node_values[name]]
        return np.where(failed, np.nan, expression(Layers(node_values)))
