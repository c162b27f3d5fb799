"""A formula over stored node values, as a method of a suite."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from harness.proxies import PROXIES, Proxy
from harness.rankers.base import Evidence, TrainingFree
from harness.rankers.expressions import Expression, Layers


def _checked(text: str) -> str:
    Expression.parse(text)
    return text


class Formula(TrainingFree):
    name = "formula"
    description = "A formula over per-layer statistics, as formula:sum(log(snip)). `discover` finds them"
    argument = "text"
    reads_nodes = True

    text: Annotated[str, AfterValidator(_checked)]
    title: str = ""

    @property
    def label(self) -> str:
        return f"{self.name}:{self.title or self.text}"

    @property
    def caveat(self) -> str:  # type: ignore[override]
        return f"{self.label} is {self.text}." * bool(self.title)

    def inputs(self) -> list[Proxy]:
        return [PROXIES[name] for name in Expression.parse(self.text).statistics]

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        nodes = {its.name: [score.nodes for score in evidence.scores[its.name]] for its in self.inputs()}
        failed = [any(values is None for values in its) for its in zip(*nodes.values(), strict=True)]
        return np.where(failed, np.nan, Expression.parse(self.text)(Layers(nodes)))
