"""This module defines the keys of a ranking suite, and resolves the methods that it lists."""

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


class RankingSettings(SampleSettings):
    """RankingSettings holds the keys that only a ranking suite has. docs/suites.md describes each."""

    labels: Labels = [78]
    split: Split = "function"
    importance: bool = False
    node_spread: bool = False
    timed_architectures: int = Field(default=5, ge=1, le=1000)


class RankingSuite(SampleSuite[RankingSettings]):
    """A RankingSuite measures how well each of its methods ranks a sample of each of its benchmarks."""

    kind = "ranking"
    settings_model = RankingSettings
    table_model = RankingTable
    tabulate = tabulate_ranking

    def resolve_methods(self, place: Callable[[str], Place]) -> list[Method]:
        """Return the listed methods, followed by any of their controls and the baselines that are missing.

        `place` maps a key to where the suite file sets it, so that an error can point there.
        """
        settings = self.settings
        if settings.node_spread and len(settings.draws) < 2:
            raise place("node_spread").error(f"it needs two or more `proxy_seeds` in tier {self.tier}.")
        methods = list_methods(settings, place("methods"), settings.labels, settings.split)
        return complete_methods(with_controls(methods), BASELINES, settings.batch_size)
