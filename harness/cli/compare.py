"""This module defines the `compare` subcommand."""

from pathlib import Path
from typing import Annotated

import typer

from harness.core import defaults


def compare(
    base: Annotated[
        Path, typer.Argument(metavar="BASE", help="Use the report in this folder as the reference.")
    ],
    new: Annotated[
        Path, typer.Argument(metavar="NEW", help="Check the report in this folder against the reference.")
    ],
    asv: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="BASE NEW",
            help="Also compare speed and memory, from two result files of the benchmarking tool asv.",
        ),
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(
            min=0, max=1, metavar="X", help="Ignore changes up to this size in a correlation or accuracy."
        ),
    ] = defaults.TOLERANCE,
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Count a change even if it stays inside the base's 95% interval."),
    ] = False,
    either_way: Annotated[
        bool, typer.Option("--either-way", help="Count a result that improves as a regression too.")
    ] = False,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Write the comparison to this folder.")
    ] = defaults.COMPARISON,
) -> None:
    """Show what changed between two reports.

    The exit code is 0 if there is no regression, 1 if there is one, and 2 if the reports cannot be compared.
    A better result is reported as improved, and is no regression.
    """
    from harness.commands.compare import drift, speed
    from harness.commands.compare.findings import write_comparison

    rule = drift.Rule(tolerance, strict, either_way)
    parts = {"Results": (drift.compare_results(base, new, rule), rule.describe())}
    if asv:
        speed_findings = speed.compare_speed(*asv, tolerance)
        parts["Speed"] = (speed_findings, speed.rule(tolerance))
    exit_code, markdown = write_comparison(parts, out)
    typer.echo(markdown, nl=False)
    typer.echo(f"\nComparison: {out / 'comparison.html'}", err=True)
    raise typer.Exit(exit_code)
