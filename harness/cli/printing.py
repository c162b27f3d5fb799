"""This module prints a command's result as a text table, as CSV or as JSON."""

from __future__ import annotations

import json
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

    from harness.report.table import Table


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_table(table: Table) -> None:
    """Print one table of a report, followed by an empty line."""
    from harness.report.terminal import render_section

    typer.echo(render_section(table.section()) + "\n")


def print_records(records: list[dict[str, Any]], output_format: Format) -> None:
    """Print one row for each dictionary, with the keys as column headers."""
    import pandas as pd

    print_frame(pd.DataFrame(records), output_format)


def print_frame(frame: pd.DataFrame, output_format: Format, float_format: str = ".7g") -> None:
    """Print a DataFrame to standard output.

    NaN stands for a failed score. It is shown as "failed" in a table, as an empty field in CSV, and as null
    in JSON. `float_format` applies only to a table.
    """
    from harness.core.csv_escaping import to_csv

    if output_format is Format.JSON:
        typer.echo(json.dumps(_nan_to_none(frame).to_dict("records"), indent=1))
    elif output_format is Format.CSV:
        sys.stdout.write(to_csv(frame))  # typer.echo would cut out whatever looks like a colour code.
    else:
        typer.echo(_as_text_table(frame, float_format))


def _as_text_table(frame: pd.DataFrame, float_format: str) -> str:
    """Lay out a DataFrame in aligned columns, without the control characters that its text may hold."""
    from tabulate import tabulate

    from harness.core.csv_escaping import blank_unprintable

    rows = [
        [blank_unprintable(value) if isinstance(value, str) else value for value in row]
        for row in _nan_to_none(frame).to_numpy()
    ]
    headers = [blank_unprintable(header) for header in frame.columns]
    # An architecture such as 02012100 must not be reformatted as a number.
    text_columns = [position for position, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]
    return tabulate(rows, headers, floatfmt=float_format, missingval="failed", disable_numparse=text_columns)


def _nan_to_none(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(object).where(frame.notna(), None)
