"""This module finds the results that changed between a base report and a new report."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from harness.commands.compare.findings import Finding, Verdict
from harness.commands.compare.reading import SavedTable, read_report
from harness.report.table import ComparisonSpec, Record


@dataclass(frozen=True)
class Rule:
    """A Rule holds the user's settings for judging a change in a result.

    Attributes:
        tolerance: The largest change in a correlation or an accuracy that counts as no change.
        strict: True if a larger change counts even inside the base's 95% interval.
        either_way: True if a change for the better is a regression too.
    """

    tolerance: float
    strict: bool = False
    either_way: bool = False

    def describe(self) -> str:
        """Return the sentences that tell a reader how a change is judged."""
        threshold = f"by more than {self.tolerance:g}"
        if not self.strict:
            threshold += " and leaves the base's 95% interval"
        if self.either_way:
            sentences = (
                f"A result is a regression if it moves, in either direction, {threshold}. A rise in "
                "failures, or a change in the number of passes, is also a regression."
            )
        else:
            sentences = (
                f"A result has changed if it moves {threshold}. A change for the worse is a regression, as "
                "is a rise in failures or passes, or any change in a truth table. An improvement never "
                "makes up for a regression."
            )
        return f"{sentences} The timings in the tables are too noisy to compare."


@dataclass(frozen=True)
class _Criteria:
    """A _Criteria object holds all that decides the verdict on a change within one table.

    Attributes:
        comparison_spec: The columns to compare in this kind of table.
        rule: The user's settings.
        same_platform: True if both tables were computed with the same rounding.
    """

    comparison_spec: ComparisonSpec
    rule: Rule
    same_platform: bool

    @property
    def can_improve(self) -> bool:
        """Say whether a change in this table may be reported as an improvement."""
        return not self.rule.either_way and self.comparison_spec.better != "neither"

    def gain(self, base_value: float, new_value: float) -> float:
        """Return the change in a metric, with the sign that makes a change for the better positive."""
        return base_value - new_value if self.comparison_spec.better == "lower" else new_value - base_value

    def judge(self, is_better: bool) -> Verdict:
        """Return the verdict on a change that is large enough to count."""
        return Verdict.IMPROVED if is_better and self.can_improve else Verdict.REGRESSION


def compare_results(base: Path, new: Path, rule: Rule) -> list[Finding]:
    """Compare every table of two reports.

    Args:
        base: The folder of the report that serves as the reference.
        new: The folder of the report to check.
        rule: The settings by which a change is judged.

    Returns:
        A finding for each number that was compared, and for each table or row that could not be.
    """
    base_tables, _ = read_report(base)
    new_tables, not_run_in_new = read_report(new)
    findings: list[Finding] = []
    for name in base_tables | new_tables:
        if name in base_tables and name in new_tables:
            findings += _compare_tables(name, base_tables[name], new_tables[name], rule)
        elif name in new_tables:
            findings.append(Finding(name, Verdict.APPEARED))
        elif base_tables[name].title in not_run_in_new:
            findings.append(Finding(name, Verdict.NOT_COMPARABLE, detail="its data was missing"))
        elif base_tables.keys().isdisjoint(new_tables):
            findings.append(Finding(name, Verdict.NOT_COMPARABLE, detail="the runs have no table in common"))
        else:
            findings.append(Finding(name, Verdict.VANISHED))
    return findings


def _compare_tables(table_name: str, base: SavedTable, new: SavedTable, rule: Rule) -> list[Finding]:
    """Compare two versions of a table row by row, unless they were measured under different protocols.

    A protocol is the settings in which two tables must agree to be comparable. A platform is the machines and
    the NumPy version, which decide how numbers are rounded.
    """
    if differing := _differing_keys(base.protocol, new.protocol, base.comparison_spec.protocol):
        detail = f"the runs differ in {', '.join(differing)}"
        return [Finding(table_name, Verdict.NOT_COMPARABLE, detail=detail)]
    criteria = _Criteria(base.comparison_spec, rule, same_platform=base.platform == new.platform)
    findings = []
    for row_name in base.rows | new.rows:
        subject = f"{table_name}: {row_name}"
        if row_name not in new.rows:
            findings.append(Finding(subject, Verdict.VANISHED))
        elif row_name not in base.rows:
            findings.append(Finding(subject, Verdict.APPEARED))
        else:
            findings += _compare_rows(subject, base.rows[row_name], new.rows[row_name], criteria)
    return findings


def _compare_rows(subject: str, base_row: Record, new_row: Record, criteria: _Criteria) -> list[Finding]:
    """Compare the metrics, the number of failures and the exact counts in two versions of a row.

    Rows that differ in a setting of `row_protocol` are not comparable. The `counts`, such as passes, are
    costs that do not depend on the machine, so no tolerance applies to them.
    """
    spec = criteria.comparison_spec
    if differing := _differing_keys(base_row, new_row, spec.row_protocol):
        return [Finding(subject, Verdict.NOT_COMPARABLE, detail=f"the rows differ in {', '.join(differing)}")]
    findings = [_compare_metric(subject, metric, base_row, new_row, criteria) for metric in spec.metrics]
    findings += _compare_failures(subject, base_row, new_row, criteria)

    # Different rounding can send a search to another cell, which one seed's interval does not allow for.
    # It is no excuse for a search that now fails.
    is_chance = spec.sensitive_to_rounding and base_row.get("seeds", 1) == 1 and not criteria.same_platform
    if is_chance and not _has_too_many_failures(base_row, new_row, criteria):
        findings = [
            finding if finding.verdict is Verdict.SAME else replace(finding, verdict=Verdict.OTHER_HARDWARE)
            for finding in findings
        ]
    for column in _differing_keys(base_row, new_row, spec.counts):
        verdict = criteria.judge(is_better=new_row[column] < base_row[column])
        findings.append(
            Finding(f"{subject}, {column}", verdict, f"{base_row[column]:g}", f"{new_row[column]:g}")
        )

    if doubt := _doubt_about_gains(base_row, new_row, findings, criteria):
        findings = [
            replace(finding, verdict=Verdict.NOT_COMPARABLE, detail=f"it is better, but {doubt}")
            if finding.verdict is Verdict.IMPROVED
            else finding
            for finding in findings
        ]
    return findings


def _doubt_about_gains(
    base_row: Record, new_row: Record, findings: list[Finding], criteria: _Criteria
) -> str:
    """Return the reason why a better number in this row is no proof of a better method, or else empty text.

    A mean rises when its worst runs fail or are left out. Fewer passes may have cost accuracy. Neither one
    search on other hardware nor a loss inside a wide interval rules that out.
    """
    if _has_too_many_failures(base_row, new_row, criteria):
        return "more failed"
    if _differing_keys(base_row, new_row, ("seeds",)):
        return "the number of runs differs"
    if any(finding.verdict is Verdict.OTHER_HARDWARE for finding in findings):
        return "the row's results changed on other hardware"
    counts = _differing_keys(base_row, new_row, criteria.comparison_spec.counts)
    if any(new_row[column] < base_row[column] for column in counts):
        for metric in criteria.comparison_spec.metrics:
            if criteria.gain(base_row[metric], new_row[metric]) < -criteria.rule.tolerance:
                return f"{metric} is worse"
    return ""


def _compare_metric(
    subject: str, metric: str, base_row: Record, new_row: Record, criteria: _Criteria
) -> Finding:
    """Judge the change in one metric by the tolerance, and then by the base's 95% interval."""
    base_value = base_row[metric]
    new_value = new_row[metric]
    change = new_value - base_value
    low, high = _interval_ends(base_row, metric, fallback_metric=criteria.comparison_spec.metrics[0])
    if math.isnan(base_value):
        verdict = Verdict.SAME if math.isnan(new_value) else Verdict.APPEARED
    elif abs(change) <= criteria.rule.tolerance:
        verdict = Verdict.SAME
    elif low <= new_value <= high and not criteria.rule.strict:
        verdict = Verdict.MOVED
    else:
        # A correlation keeps its sign. A value that has become NaN is better in neither direction.
        verdict = criteria.judge(is_better=criteria.gain(base_value, new_value) > 0)

    base_text = _format_value(base_value)
    if not math.isnan(low):
        base_text += f" [{low:.3f}, {high:.3f}]"
    change_text = "" if math.isnan(change) else f"{change:+.3f}"
    return Finding(f"{subject}, {metric}", verdict, base_text, _format_value(new_value), change_text)


def _interval_ends(row: Record, metric: str, fallback_metric: str) -> tuple[float, float]:
    """Return the ends of a metric's 95% interval, which are NaN if they are unknown.

    A metric that has no interval in the row, such as AUC, borrows the margins of `fallback_metric`.
    """
    source = metric if f"{metric}_low" in row else fallback_metric
    source_value = row.get(source, math.nan)
    low_offset = row.get(f"{source}_low", math.nan) - source_value
    high_offset = row.get(f"{source}_high", math.nan) - source_value
    return row[metric] + low_offset, row[metric] + high_offset


def _compare_failures(subject: str, base_row: Record, new_row: Record, criteria: _Criteria) -> list[Finding]:
    """Return a finding if the number of failed scores or runs changed, and otherwise an empty list."""
    base_failures = base_row.get("failed", 0)
    new_failures = new_row.get("failed", 0)
    if base_failures == new_failures:
        return []
    if _has_too_many_failures(base_row, new_row, criteria):
        verdict = Verdict.REGRESSION
    elif base_failures - new_failures > _failure_margin(base_row, criteria) and criteria.can_improve:
        verdict = Verdict.IMPROVED
    else:
        verdict = Verdict.MOVED
    return [Finding(f"{subject}, failed", verdict, f"{base_failures:g}", f"{new_failures:g}")]


def _has_too_many_failures(base_row: Record, new_row: Record, criteria: _Criteria) -> bool:
    return new_row.get("failed", 0) - base_row.get("failed", 0) > _failure_margin(base_row, criteria)


def _failure_margin(base_row: Record, criteria: _Criteria) -> float:
    """Return the change in the number of failures that rounding may explain.

    That is the tolerance's share of the scored architectures on another platform, and 0 on the same one.
    """
    if criteria.same_platform:
        return 0
    return criteria.rule.tolerance * base_row.get(criteria.comparison_spec.failures_out_of, 0)


def _differing_keys(base: Record, new: Record, keys: tuple[str, ...]) -> list[str]:
    """Return those `keys` whose values differ. A key that either side lacks is skipped."""
    return [key for key in keys if _has_value(base, key) and _has_value(new, key) and base[key] != new[key]]


def _has_value(record: Record, key: str) -> bool:
    """Return False for a key that an older report lacks, and for NaN, which is an empty CSV field."""
    if key not in record:
        return False
    return not (isinstance(record[key], float) and math.isnan(record[key]))


def _format_value(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.3f}"
