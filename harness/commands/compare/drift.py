"""Drift in results. It reads a report's public files: provenance.json and the CSV tables."""

import io
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from harness.commands.compare.findings import Finding, Verdict
from harness.core.errors import HarnessError
from harness.core.files import read_text
from harness.core.transaction import locked
from harness.experiments.registry import table_kinds
from harness.report.table import Record, Table, Watched


@dataclass(frozen=True)
class Side:
    """One table of one report."""

    watched: Watched
    subject: str
    """Its suite and data."""
    protocol: Record
    rows: dict[str, Record]
    platform: Any
    """All that rounding depends on."""


def rule(tolerance: float, strict: bool) -> str:
    interval = "" if strict else " and leaves the base's 95% interval"
    return (
        f"A figure is a regression if it moves, either way, by more than {tolerance:g}{interval}. So are "
        "more failures, and another count of passes. Timings in the tables are too noisy to be compared."
    )


def compare_results(base: Path, new: Path, tolerance: float, strict: bool) -> list[Finding]:
    (before, _), (after, not_run) = _read_report(base), _read_report(new)
    findings: list[Finding] = []
    for name in before | after:
        if name in before and name in after:
            findings += _compare_tables(name, before[name], after[name], tolerance, strict)
        elif name in after:
            findings.append(Finding(name, Verdict.APPEARED))
        elif before[name].subject in not_run:
            findings.append(Finding(name, Verdict.NOT_COMPARABLE, detail="its data was missing"))
        elif before.keys().isdisjoint(after):
            findings.append(Finding(name, Verdict.NOT_COMPARABLE, detail="the runs have no table in common"))
        else:
            findings.append(Finding(name, Verdict.VANISHED))
    return findings


def _compare_tables(name: str, base: Side, new: Side, tolerance: float, strict: bool) -> Iterator[Finding]:
    if changed := _differences(base.protocol, new.protocol, base.watched.protocol):
        yield Finding(name, Verdict.NOT_COMPARABLE, detail=f"the runs differ in {changed}")
        return
    same_rounding = base.platform == new.platform
    for method in base.rows | new.rows:
        subject, old, own = f"{name}: {method}", base.rows.get(method), new.rows.get(method)
        if old is None or own is None:
            yield Finding(subject, Verdict.VANISHED if old else Verdict.APPEARED)
        elif changed := _differences(old, own, base.watched.row_protocol):
            yield Finding(subject, Verdict.NOT_COMPARABLE, detail=f"the rows differ in {changed}")
        else:
            # Other rounding sends a search to another cell, which one seed's interval does not allow for.
            chaotic = base.watched.chaotic and old.get("seeds", 1) == 1 and not same_rounding
            metrics = base.watched.metrics
            found = [_compare_figure(subject, m, metrics[0], old, own, tolerance, strict) for m in metrics]
            found += _compare_failures(subject, old, own, 0 if same_rounding else tolerance * old.get("n", 0))
            for finding in found:
                unclear = chaotic and finding.verdict is not Verdict.SAME
                yield replace(finding, verdict=Verdict.OTHER_HARDWARE) if unclear else finding
            for count in (its for its in base.watched.counts if _differences(old, own, (its,))):
                yield Finding(f"{subject}, {count}", Verdict.REGRESSION, f"{old[count]:g}", f"{own[count]:g}")


def _compare_figure(
    subject: str, metric: str, lender: str, old: Record, own: Record, tolerance: float, strict: bool
) -> Finding:
    before, after = old[metric], own[metric]
    low, high = _interval(old, metric, lender)
    if math.isnan(before):
        verdict = Verdict.SAME if math.isnan(after) else Verdict.APPEARED
    elif abs(after - before) <= tolerance:
        verdict = Verdict.SAME
    else:
        verdict = Verdict.MOVED if low <= after <= high and not strict else Verdict.REGRESSION
    base = _format(before) + f" [{low:.3f}, {high:.3f}]" * (not math.isnan(low))
    return Finding(f"{subject}, {metric}", verdict, base, _format(after), _format(after - before, "+", ""))


def _interval(row: Record, metric: str, lender: str) -> tuple[float, float]:
    lender = metric if f"{metric}_low" in row else lender
    low, high = (row.get(f"{lender}{end}", math.nan) - row.get(lender, math.nan) for end in ("_low", "_high"))
    return row[metric] + low, row[metric] + high


def _compare_failures(subject: str, old: Record, own: Record, allowed: float) -> list[Finding]:
    before, after = old.get("failed", 0), own.get("failed", 0)
    verdict = Verdict.REGRESSION if after - before > allowed else Verdict.MOVED
    return [Finding(f"{subject}, failed", verdict, f"{before:g}", f"{after:g}")] if before != after else []


def _differences(old: Record, own: Record, keys: tuple[str, ...]) -> str:
    """Among the keys for which both have a value. An earlier release may lack one."""

    def has(side: Record, key: str) -> bool:
        return key in side and not (isinstance(side[key], float) and math.isnan(side[key]))

    return ", ".join(key for key in keys if has(old, key) and has(own, key) and old[key] != own[key])


def _format(value: float, sign: str = "", otherwise: str = "undefined") -> str:
    return otherwise if math.isnan(value) else f"{value:{sign}.3f}"


def _read_report(folder: Path) -> tuple[dict[str, Side], set[str]]:
    """Its tables by name, and the names of those that were not run."""
    try:
        with locked(folder):
            provenance = json.loads(read_text(folder / "provenance.json", 100))
            sides = dict(pair for kind in table_kinds() for pair in _read_kind(folder, kind, provenance))
        missing = [f"{entry['suite']}: {entry['benchmark']}" for entry in provenance["not_run"]]
    except HarnessError as error:
        raise HarnessError(f"{error} Give a folder that `nas-harness run` wrote.") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise HarnessError(f"the report in {folder} is damaged ({type(error).__name__}: {error}).") from None
    return sides, set(missing)


def _read_kind(folder: Path, kind: type[Table], provenance: Record) -> Iterator[tuple[str, Side]]:
    if not provenance.get(kind.listed_under):
        return
    watched, (name, columns) = kind.watched, next(iter(kind.columns.items()))
    text = read_text(folder / "tables" / f"{name}.csv", 100)
    names = ("suite", watched.subject, watched.row_names[0])
    frame = pd.read_csv(io.StringIO(text), converters=dict.fromkeys(names, lambda cell: cell.lstrip("'")))
    numbers = [its for its in frame if columns.get(its) is float or its in ("seeds", "failed")]
    frame = frame.astype(dict.fromkeys((*watched.metrics, *numbers), float))
    # What an earlier release did not record had the value that is now its default.
    defaults = {key: kind.model_fields[key].default for key in watched.protocol}
    usual = {key: its for key, its in defaults.items() if isinstance(its, str | list) and its != ""}
    for protocol in (usual | its for its in provenance[kind.listed_under]):
        suite, subject = (protocol[key].lstrip("'") for key in names[:2])
        records = frame[(frame["suite"] == suite) & (frame[watched.subject] == subject)].to_dict("records")
        rows = {_row_name(row, *watched.row_names): row for row in records}
        platform = protocol.get(watched.platform), provenance["versions"].get("numpy")
        title = f"{suite}: {subject}"
        yield title + watched.tag, Side(watched, title, protocol, rows, platform)


def _row_name(row: Record, first: str, *others: str) -> str:
    return row[first] + "".join(f", {key} {row[key]}" for key in others if row.get(key))
