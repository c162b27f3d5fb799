"""Scores that were made elsewhere, as a method of a suite."""

from pathlib import Path

import numpy as np
import pandas as pd

from harness.core.console import readable
from harness.core.errors import HarnessError
from harness.data.tables.formats import read_sheet
from harness.data.tables.scores import read_scores
from harness.proxies import Proxy
from harness.rankers.base import Evidence, TrainingFree
from harness.spaces.printed import AmbiguousSpelling


class ScoreColumn(TrainingFree):
    made_elsewhere = True

    file: str
    column: str
    title: str

    @property
    def label(self) -> str:
        return self.title

    @property
    def caveat(self) -> str:  # type: ignore[override]
        name = readable(Path(self.file).name)
        return f"The scores of {self.title} were made elsewhere, and read from {name}."

    def inputs(self) -> list[Proxy]:
        return []

    def check(self, evidence: Evidence) -> None:
        known = self._scores(evidence).index
        count, benchmark = len(evidence.architectures), evidence.benchmark
        if absent := [arch for arch in evidence.architectures if arch not in known]:
            raise HarnessError(
                f"{Path(self.file).name} lacks {len(absent):,} of the {count:,} architectures drawn from "
                f"{benchmark}, such as {absent[0]:.200}. harness.sample({benchmark!r}, {count}) lists them, "
                "given the suite's sample_seed. For a score that failed, leave its cell empty."
            )

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return self._scores(evidence)[list(evidence.architectures)].to_numpy()

    def _scores(self, evidence: Evidence) -> pd.Series:
        find = evidence.space.finder(evidence.architectures)

        def canonical(text: str) -> str:
            try:
                return find(text)
            except AmbiguousSpelling:
                raise
            except HarnessError:  # It may belong to the space of another benchmark.
                return text

        sheet = read_sheet(Path(self.file))
        return read_scores(sheet, canonical, evidence.benchmark, [self.column])[0][self.column]
