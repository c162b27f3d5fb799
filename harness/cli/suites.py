"""`run`, `report` and `validate`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import DeviceOption, WorkersOption
from harness.core import defaults
from harness.core.errors import HarnessError


def run(
    suites: Annotated[list[str], typer.Argument(metavar="SUITE...", help="Shipped names, or YAML files.")],
    tier: Annotated[str | None, typer.Option(help="[default: quick if the suite has it, else full]")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the report.")] = defaults.OUT,
    store: Annotated[Path, typer.Option(help="The folder that keeps results between runs.")] = defaults.STORE,
    workers: WorkersOption = None,
    device: DeviceOption = "auto",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the other suites of the report in --out.")
    ] = False,
    reuse: Annotated[
        bool,
        typer.Option("--reuse", help="Read the results that come with the package, and check 1% of them."),
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if a benchmark was not run or a score or run broke down.")
    ] = False,
) -> None:
    """Run suites, print their tables and write a report. The same command resumes a stopped run."""
    from harness.commands.report import render_rest, render_table
    from harness.commands.run import run_suites

    try:
        results = run_suites(
            suites,
            tier,
            out,
            store,
            workers,
            device,
            scheduler,
            keep,
            reuse,
            lambda its: typer.echo(render_table(its) + "\n"),
        )
    except KeyboardInterrupt:
        typer.echo(f"\nStopped. Finished results are in {store}; the same command resumes.", err=True)
        raise typer.Exit(130) from None
    typer.echo(render_rest(results))
    if not results.tables:
        missing = ", ".join(dict.fromkeys(entry.benchmark for entry in results.not_run))
        raise HarnessError(f"the data of {missing} is missing. `nas-harness data fetch NAME` downloads it.")
    typer.echo(f"\nReport: {out / 'report.html'}", err=True)
    broke = sum(table.breakdowns for table in results.tables)
    if strict and (results.not_run or broke):
        typer.echo(
            f"--strict: {len(results.not_run)} benchmarks not run, {broke} scores or runs broke down.",
            err=True,
        )
        raise typer.Exit(1)


def report(
    folder: Annotated[Path, typer.Argument(help="A report folder that `run` wrote.")] = defaults.OUT,
    out: Annotated[Path | None, typer.Option(help="Write to this folder instead.")] = None,
) -> None:
    """Print a finished run's tables and write its report again, without computing anything."""
    from harness.commands.report import render, rewrite_report

    typer.echo(render(rewrite_report(folder, out)))


def validate(
    suites: Annotated[
        list[str] | None, typer.Argument(metavar="[SUITE...]", help="[default: the shipped suites]")
    ] = None,
) -> None:
    """Check every tier of each suite, without running it."""
    from harness.commands.loading import load_tiers
    from harness.experiments.suite.includes import shipped_suites
    from harness.plugins.loading import plugged_in

    for name in suites or shipped_suites():
        with plugged_in():
            typer.echo(f"{name}: valid, with tiers {', '.join(load_tiers(name))}")
