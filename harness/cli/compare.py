"""`compare`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.core import defaults


def compare(
    base: Annotated[Path, typer.Argument(help="The report folder to compare against.")],
    new: Annotated[Path, typer.Argument(help="The report folder to judge.")],
    asv: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="BASE NEW", help="Two of asv's result files.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, max=1, help="A smaller change is none.")
    ] = defaults.TOLERANCE,
    strict: Annotated[
        bool, typer.Option("--strict", help="A change counts even within the base's interval.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The folder for the comparison.")] = defaults.COMPARISON,
) -> None:
    """Report drift between two runs. Exits 0 for no regression, 1 for one, and 2 if it cannot compare."""
    from harness.commands.compare import drift, speed
    from harness.commands.compare.findings import write_comparison

    parts = {"Results": (drift.compare_results(base, new, tolerance, strict), drift.rule(tolerance, strict))}
    if asv:
        parts["Speed"] = speed.compare_speed(*asv, tolerance), speed.rule(tolerance)
    code, markdown = write_comparison(parts, out)
    typer.echo(markdown, nl=False)
    typer.echo(f"\nComparison: {out / 'comparison.html'}", err=True)
    raise typer.Exit(code)
