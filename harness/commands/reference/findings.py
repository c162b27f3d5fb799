"""This module holds the outcome of a spot check, and compares a record with what was computed again."""

import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from harness.report.table import Table

EXACT = 1e-9
"""This tolerance allows only for the order in which float64 numbers are summed."""
MAX_DIFFERENCES_LISTED = 4


class Outcome(StrEnum):
    AGREES = "agrees"
    DISAGREES = "DISAGREES"
    BROKEN = "BROKE DOWN"
    NO_DATA = "not checked, for lack of data"
    NOT_CHECKED = "not checked"


class Finding(NamedTuple):
    """A Finding says what was checked, or what was not. Its detail is a difference or a reason."""

    outcome: Outcome
    subject: str
    detail: str = ""


def compare(subject: str, recorded: Any, computed: Any, tolerance: float = EXACT) -> Finding:
    """Compare two values, which may be dictionaries or lists. Numbers may differ by `tolerance`.

    Example:
        >>> compare("snip", {"kendall": 0.5, "n": 9}, {"kendall": 0.6, "n": 9}, tolerance=0.01).detail
        'kendall is recorded as 0.5, but is 0.6 here'
    """
    differences = list(_differences(recorded, computed, tolerance, path=()))
    if not differences:
        return Finding(Outcome.AGREES, subject)
    listed = differences[:MAX_DIFFERENCES_LISTED]
    if len(differences) > len(listed):
        listed.append(f"{len(differences) - len(listed)} more values differ")
    return Finding(Outcome.DISAGREES, subject, "; ".join(listed))


def compare_protocol(record: Table, current: Mapping[str, Any]) -> Finding:
    """Compare a record with a suite's present settings, in the fields that `nas-harness compare` reads.

    `current` holds fields of the record's kind of table. Those that it lacks are not compared.
    """
    names = [name for name in record.comparison_spec.protocol if name in current]
    return compare(
        "the protocol", record.model_dump(include=set(names)), {name: current[name] for name in names}
    )


def missing_row(method: str) -> Finding:
    return Finding(Outcome.DISAGREES, method, "the suite no longer gives this row")


def _differences(recorded: Any, computed: Any, tolerance: float, path: tuple[str, ...]) -> Iterator[str]:
    """Describe each value that differs. `path` holds the keys and positions that lead to these two."""
    name = " ".join(path) or "it"
    if isinstance(recorded, Mapping) and isinstance(computed, Mapping):
        for key in dict.fromkeys([*recorded, *computed]):
            yield from _differences(recorded.get(key), computed.get(key), tolerance, (*path, str(key)))
    elif isinstance(recorded, list | tuple) and isinstance(computed, list | tuple):
        if len(recorded) != len(computed):
            yield f"{name} is recorded with {len(recorded)} entries, but has {len(computed)} here"
            return
        for position, (recorded_item, computed_item) in enumerate(zip(recorded, computed, strict=True), 1):
            yield from _differences(recorded_item, computed_item, tolerance, (*path, f"#{position}"))
    elif isinstance(recorded, int | float) and isinstance(computed, int | float):
        if not math.isclose(recorded, computed, rel_tol=EXACT, abs_tol=tolerance):
            yield f"{name} is recorded as {recorded:.10g}, but is {computed:.10g} here"
    elif recorded != computed:
        yield f"{name} is recorded as {recorded}, but is {computed} here"
