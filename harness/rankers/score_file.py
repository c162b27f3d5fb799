"""This module lets a suite rank by scores that were computed elsewhere and saved in a file."""

from pathlib import Path

import numpy as np
import pandas as pd

from harness.core.console import displayable_path
from harness.core.errors import HarnessError
from harness.data.tables.formats import read_sheet
from harness.data.tables.scores import read_scores
from harness.proxies import Proxy
from harness.rankers.base import Evidence, TrainingFree
from harness.spaces.printed import AmbiguousSpelling


class ScoreColumn(TrainingFree):
    """A ScoreColumn ranks by one column of a user's table of scores."""

    made_elsewhere = True

    file: str
    column: str
    title: str
    """Tables show the method under this name."""

    @property
    def label(self) -> str:
        return self.title

    @property
    def caveat(self) -> str:  # type: ignore[override]
        """Return the report's note that these scores come from a user's file."""
        name = displayable_path(Path(self.file).name)
        return f"The scores of {self.title} were made elsewhere, and read from {name}."

    def inputs(self) -> list[Proxy]:
        """Ask for no proxy, since the scores are read from a file."""
        return []

    def check(self, evidence: Evidence) -> None:
        """Refuse a sample that has an architecture which the file lacks."""
        in_file = self._read_column(evidence).index
        missing = [arch for arch in evidence.architectures if arch not in in_file]
        if missing:
            count = len(evidence.architectures)
            raise HarnessError(
                f"{Path(self.file).name} lacks {len(missing):,} of the {count:,} architectures drawn from "
                f"{evidence.benchmark}, such as {missing[0]:.200}. "
                f"harness.sample({evidence.benchmark!r}, {count}) lists them, given the suite's sample_seed. "
                "If a score failed, keep its row and leave the field empty."
            )

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Return the scores that the user's file gives the architectures, in the sample's order."""
        return self._read_column(evidence)[list(evidence.architectures)].to_numpy()

    def _read_column(self, evidence: Evidence) -> pd.Series:
        """Read the scores, indexed by each architecture's canonical text, however the file spells it."""
        find_in_sample = evidence.space.make_resolver(evidence.architectures)

        def canonical(text: str) -> str:
            """Return a row's canonical text, or its own text if the space cannot read it."""
            try:
                return find_in_sample(text)
            except AmbiguousSpelling:
                raise
            except HarnessError:  # The row may belong to the space of another benchmark.
                return text

        scores, _notes = read_scores(
            read_sheet(Path(self.file)), canonical, evidence.benchmark, [self.column]
        )
        return scores[self.column]
