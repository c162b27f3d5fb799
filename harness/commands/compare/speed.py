"""Drift in speed and memory. It reads two of asv's result files, and so needs no asv installed."""

import json
import math
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from harness.commands.compare.findings import Finding, Verdict
from harness.core.errors import HarnessError
from harness.core.files import read_text

FACTOR = 1.25
HARDWARE = ("machine", "arch", "cpu", "num_cpu")


class Measure(NamedTuple):
    value: float | None
    """None if the benchmark raised, and NaN if it was skipped."""
    low: float | None
    high: float | None
    """The quartiles of a time."""
    version: str
    """asv's hash of the benchmark's code."""


def rule(tolerance: float) -> str:
    return (
        f"A time or a peak of memory is a regression if it grows by a factor of over {FACTOR:g}, with the "
        f"quartiles of the times apart. A tracked value is one if it moves by more than {tolerance:g}."
    )


def compare_speed(base: Path, new: Path, tolerance: float) -> list[Finding]:
    (old_hardware, before), (hardware, after) = _read(base), _read(new)
    findings = []
    for name in before | after:
        old, own = before.get(name), after.get(name)
        verdict = _judge(name, old, own, tolerance, hardware == old_hardware)
        ratio = f"× {own.value / old.value:.2f}" if old and own and old.value and own.value else ""
        detail = {Verdict.BROKEN: "it raised or timed out", Verdict.NOT_COMPARABLE: "its code changed"}
        findings.append(
            Finding(name, verdict, _format(name, old), _format(name, own), detail.get(verdict, ratio))
        )
    return findings


def _judge(
    name: str, old: Measure | None, own: Measure | None, tolerance: float, same_hardware: bool
) -> Verdict:
    if own is None or own.value is None:
        return Verdict.BROKEN if own else Verdict.VANISHED
    if old is None or old.value is None:
        return Verdict.APPEARED
    if old.version != own.version:
        return Verdict.NOT_COMPARABLE
    if ".track_" in name:
        return Verdict.REGRESSION if abs(own.value - old.value) > tolerance else Verdict.SAME
    if not same_hardware:
        return Verdict.OTHER_HARDWARE
    if _clearly_above(own, old):
        return Verdict.REGRESSION
    return Verdict.IMPROVED if _clearly_above(old, own) else Verdict.SAME


def _clearly_above(a: Measure, b: Measure) -> bool:
    assert a.value is not None and b.value is not None
    return a.value > FACTOR * b.value and (a.low or a.value) > (b.high or b.value)


def _format(name: str, measure: Measure | None) -> str:
    if measure is None or measure.value is None:
        return ""
    if ".peakmem_" in name:
        return f"{measure.value / 2**20:,.0f} MB"
    return f"{measure.value:.3f}" if ".track_" in name else f"{measure.value:.3g} s"


def _read(path: Path) -> tuple[list[Any], dict[str, Measure]]:
    """Its hardware, and a measure for each benchmark and combination of parameters that was not skipped."""
    measures = {}
    try:
        data = json.loads(read_text(path, most_megabytes=100))
        for name, values in data["results"].items():
            record = dict(zip(data["result_columns"], values, strict=False))
            cases = list(product(*record.get("params") or []))
            columns = [
                record.get(key) or [None] * len(cases) for key in ("result", "stats_q_25", "stats_q_75")
            ]
            for case, value, low, high in zip(cases, *columns, strict=True):
                if value is None or not math.isnan(value):
                    label = name + f"({', '.join(case)})" * bool(case)
                    measures[label] = Measure(value, low, high, record.get("version", ""))
        return [data["params"].get(key) for key in HARDWARE], measures
    except HarnessError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise HarnessError(
            f"{path} is not one of asv's result files. They are .asv/results/MACHINE/COMMIT-*.json."
        ) from None
