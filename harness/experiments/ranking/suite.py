"""A ranking suite's keys, checked as a whole."""

from collections.abc import Callable

from pydantic import Field

from harness.experiments.ranking.summary import tabulate_ranking
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.methods import (
    BASELINES,
    Method,
    complete_methods,
    list_methods,
    with_controls,
)
from harness.experiments.sample.settings import Labels, SampleSettings, Split
from harness.experiments.sample.suite import SampleSuite
from harness.experiments.suite.document import Place
from harness.rankers import RANKERS


class RankingSettings(SampleSettings):
    labels: Labels = [78]
    split: Split = "function"
    importance: bool = False
    node_spread: bool = False
    timed_architectures: int = Field(default=5, ge=1, le=1000)


class RankingSuite(SampleSuite[RankingSettings]):
    kind, settings_model, table_model = "ranking", RankingSettings, RankingTable
    tabulate = tabulate_ranking

    def resolve_methods(self, place: Callable[[str], Place]) -> list[Method]:
        settings = self.settings
        if settings.node_spread and len(settings.draws) < 2:
            raise place("node_spread").error(f"it needs two or more `proxy_seeds` in tier {self.tier}.")
        listed = list_methods(settings, place("methods"), RANKERS, settings.labels, settings.split)
        return complete_methods(with_controls(listed), BASELINES, settings.batch_size)
