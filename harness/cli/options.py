"""Options that several subcommands take, and the output formats."""

from __future__ import annotations

import json
import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from harness.core.errors import HarnessError

if TYPE_CHECKING:
    import pandas as pd

MAX_COUNT = 100_000
"""The most workers, proposals or suggestions that an option takes."""


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
WorkersOption = Annotated[
    int | None,
    typer.Option(min=1, max=MAX_COUNT, help="Worker processes. [default: as many as cores and memory allow]"),
]
PluginOption = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE", help="A Python file with your own functions.")
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Also replace files that you edited, or that it did not write.")
]
DeviceOption = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda", help="auto takes a GPU if torch finds one.")
]
SpaceOption = Annotated[
    str | None, typer.Option(help="The search space of your table. [default: the one that fits]")
]
ColumnOption = Annotated[
    str | None,
    typer.Option(help="Your table's column of accuracies. With a minus in front, lower is better."),
]
MaxParamsOption = Annotated[
    float | None, typer.Option(metavar="N", help="The most parameters, such as 1.2e5.")
]
MaxFlopsOption = Annotated[
    float | None, typer.Option(metavar="N", help="The most multiply-adds for one image.")
]


def check_seed(option: typer.CallbackParam, seed: int | None) -> int | None:
    """Holds an option to the limit on seeds, whose module is too slow to import at start-up."""
    from harness.core.options import MAX_SEED

    if seed is not None and not 0 <= seed <= MAX_SEED:
        raise HarnessError(f"{option.opts[0]} must be from 0 to {MAX_SEED}, not {seed}.")
    return seed


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, where the last would win without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise HarnessError(f"{option.opts[0]} is given {times} times, and takes one value. Keep one.")
        return super().parse_args(ctx, args)


def print_records(records: list[dict[str, Any]], style: Format) -> None:
    import pandas as pd

    print_frame(pd.DataFrame(records), style)


def print_frame(frame: pd.DataFrame, style: Format, digits: str = ".7g") -> None:
    """NaN, a failed score, is "failed" in a table, empty in CSV and null in JSON."""
    from tabulate import tabulate

    from harness.core.csv_escaping import printable, to_csv

    cells = frame.astype(object).where(frame.notna(), None)
    if style is Format.JSON:
        typer.echo(json.dumps(cells.to_dict("records"), indent=1))
    elif style is Format.CSV:
        sys.stdout.write(to_csv(frame))  # typer.echo would cut out whatever looks like a colour code.
    else:
        texts = [position for position, its in enumerate(frame.dtypes) if its.kind == "O"]
        rows = [
            [printable(cell) if isinstance(cell, str) else cell for cell in row] for row in cells.to_numpy()
        ]
        typer.echo(
            tabulate(
                rows,
                list(map(printable, frame)),
                floatfmt=digits,
                missingval="failed",
                disable_numparse=texts,
            )
        )
