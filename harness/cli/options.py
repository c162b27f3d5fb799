"""Options that several subcommands take, and the output formats."""

import csv
import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="Worker processes. [default: as many as cores and memory allow]")
]
PluginOption = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE", help="A Python file with your own functions.")
]
DeviceOption = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda", help="auto takes a GPU if torch finds one.")
]


def print_records(records: list[dict[str, Any]], style: Format) -> None:
    """NaN, a failed score, is "failed" in a table, empty in CSV and null in JSON."""
    records = [{name: None if cell != cell else cell for name, cell in its.items()} for its in records]
    if style is Format.JSON:
        typer.echo(json.dumps(records, indent=1))
    elif style is Format.CSV:
        writer = csv.DictWriter(sys.stdout, list(records[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
    else:
        from tabulate import tabulate

        typer.echo(tabulate(records, headers="keys", missingval="failed", floatfmt=".7g"))
