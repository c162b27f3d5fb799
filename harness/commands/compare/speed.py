"""This module finds changes in speed and memory between two result files of the benchmarking tool asv.

It reads the files itself, so asv need not be installed. By asv's convention, a benchmark's name says what it
measures: `time_` seconds, `peakmem_` bytes, and `track_` any other number, such as a correlation.
"""

import json
import math
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from harness.commands.compare.findings import Finding, Verdict
from harness.core.errors import HarnessError
from harness.core.files import read_text

FACTOR = 1.25
"""A time or a peak of memory must change by more than this factor to count as a change."""
HARDWARE_KEYS = ("machine", "arch", "cpu", "num_cpu")
MAX_FILE_MEGABYTES = 100


class Measurement(NamedTuple):
    """A Measurement is the result of one asv benchmark, for one combination of its parameters.

    Attributes:
        value: The measured number, or None if the benchmark raised an error or timed out.
        lower_quartile: The lower quartile of the samples. Only a time has one.
        upper_quartile: The upper quartile of the samples. Only a time has one.
        code_hash: asv's hash of the benchmark's source code.
    """

    value: float | None
    lower_quartile: float | None
    upper_quartile: float | None
    code_hash: str


def rule(tolerance: float) -> str:
    """Return the sentences that tell a reader how `compare_speed` judges a change."""
    return (
        f"A time or a peak of memory is a regression if it grows by a factor of more than {FACTOR:g}. For a "
        "time, the two interquartile ranges must also not overlap. Any other tracked value is a regression "
        f"if it moves, in either direction, by more than {tolerance:g}."
    )


def compare_speed(base: Path, new: Path, tolerance: float) -> list[Finding]:
    """Compare two of asv's result files.

    Args:
        base: The file that serves as the reference.
        new: The file to check.
        tolerance: The largest change in a `track_` benchmark that counts as no change.

    Returns:
        A finding for each benchmark and combination of parameters in either file.
    """
    base_hardware, base_measurements = _read_asv_file(base)
    new_hardware, new_measurements = _read_asv_file(new)
    findings = []
    for name in base_measurements | new_measurements:
        before = base_measurements.get(name)
        after = new_measurements.get(name)
        verdict = _judge_change(name, before, after, tolerance, same_hardware=new_hardware == base_hardware)
        if verdict is Verdict.BROKEN:
            detail = "it raised an error or timed out"
        elif verdict is Verdict.NOT_COMPARABLE:
            detail = "its code changed"
        elif before and after and before.value and after.value:
            detail = f"× {after.value / before.value:.2f}"
        else:
            detail = ""
        findings.append(
            Finding(name, verdict, _format_value(name, before), _format_value(name, after), detail)
        )
    return findings


def _judge_change(
    name: str, before: Measurement | None, after: Measurement | None, tolerance: float, same_hardware: bool
) -> Verdict:
    """Return the verdict on one benchmark. A measurement is None if its file does not have the benchmark.

    The benchmark is one of the timing tool asv's. Its value is None if it failed, and `code_hash` is that of
    its source. By asv's convention, `track_` names a result, and any other a time or a peak of memory.
    """
    if after is None:
        return Verdict.VANISHED
    if after.value is None:
        return Verdict.BROKEN
    if before is None or before.value is None:
        return Verdict.APPEARED
    if before.code_hash != after.code_hash:
        return Verdict.NOT_COMPARABLE
    if ".track_" in name:
        # Such a value does not depend on the hardware, and the file does not say which direction is better.
        return Verdict.REGRESSION if abs(after.value - before.value) > tolerance else Verdict.SAME
    if not same_hardware:
        return Verdict.OTHER_HARDWARE
    if _is_clearly_larger(after, before):
        return Verdict.REGRESSION
    if _is_clearly_larger(before, after):
        return Verdict.IMPROVED
    return Verdict.SAME


def _is_clearly_larger(first: Measurement, second: Measurement) -> bool:
    """Return True if `first` is over `FACTOR` times `second`, and their interquartile ranges are apart."""
    assert first.value is not None and second.value is not None
    first_low = first.lower_quartile or first.value
    second_high = second.upper_quartile or second.value
    return first.value > FACTOR * second.value and first_low > second_high


def _format_value(name: str, measurement: Measurement | None) -> str:
    """Format a measurement in the unit that its benchmark's name implies. A missing one gives empty text."""
    if measurement is None or measurement.value is None:
        return ""
    if ".peakmem_" in name:
        return f"{measurement.value / 2**20:,.0f} MB"
    if ".track_" in name:
        return f"{measurement.value:.3f}"
    return f"{measurement.value:.3g} s"


def _read_asv_file(path: Path) -> tuple[list[Any], dict[str, Measurement]]:
    """Return the description of the hardware in an asv result file, and its measurements by name."""
    text = read_text(path, MAX_FILE_MEGABYTES)
    measurements: dict[str, Measurement] = {}
    try:
        document = json.loads(text)
        for benchmark, values in document["results"].items():
            # asv leaves out the last columns if they are empty.
            record = dict(zip(document["result_columns"], values, strict=False))
            measurements |= _measurements_of(benchmark, record)
        hardware = [document["params"].get(key) for key in HARDWARE_KEYS]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise HarnessError(
            f"{path} is not one of asv's result files. They are .asv/results/MACHINE/COMMIT-*.json."
        ) from None
    return hardware, measurements


def _measurements_of(benchmark: str, record: dict[str, Any]) -> dict[str, Measurement]:
    """Return a benchmark's measurement for each combination of its parameters, by "BENCHMARK(PARAMETERS)".

    `record` is its entry in a result file of the timing tool asv, which writes NaN for a combination that was
    skipped, and None for one that failed.
    """
    combinations = list(product(*record.get("params") or []))
    absent = [None] * len(combinations)
    values = record.get("result") or absent
    lower_quartiles = record.get("stats_q_25") or absent
    upper_quartiles = record.get("stats_q_75") or absent
    measurements = {}
    for parameters, value, low, high in zip(
        combinations, values, lower_quartiles, upper_quartiles, strict=True
    ):
        was_skipped = value is not None and math.isnan(value)
        if not was_skipped:
            name = f"{benchmark}({', '.join(parameters)})" if parameters else benchmark
            measurements[name] = Measurement(value, low, high, record.get("version", ""))
    return measurements
