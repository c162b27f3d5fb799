"""This module defines the subcommands that work with suites: `run`, `report` and `validate`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import EXIT_INTERRUPTED, DeviceOption, WorkersOption
from harness.cli.printing import print_table
from harness.core import defaults
from harness.core.errors import HarnessError


def run(
    suites: Annotated[
        list[str],
        typer.Argument(
            metavar="SUITE",
            help="Run these suites. Give YAML files, or names from `nas-harness list suites`.",
        ),
    ],
    tier: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Run this size of each suite, such as quick, cpu or full. "
            "[default: quick if the suite has it, otherwise full]",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the report to this folder.")] = defaults.OUT,
    store: Annotated[
        Path, typer.Option(metavar="DIR", help="Keep results in this folder, so that later runs reuse them.")
    ] = defaults.STORE,
    workers: WorkersOption = None,
    device: DeviceOption = "auto",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is here.")
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Add to the report in --out, and keep its tables of other suites.")
    ] = False,
    reuse: Annotated[
        bool,
        typer.Option(
            "--reuse", help="Use the results that come with the package, and recompute 1% of them as a check."
        ),
    ] = False,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict",
            help="Exit with code 1 if a benchmark could not be run, or a score or a run ended in an error.",
        ),
    ] = False,
) -> None:
    """Run suites, print their tables and write a report.

    A suite is a YAML file that names the methods to compare and the data to compare them on.
    To resume after a stop, run the same command again.
    """
    from harness.commands.report import render_rest
    from harness.commands.run import run_suites

    try:
        results = run_suites(suites, tier, out, store, workers, device, scheduler, keep, reuse, print_table)
    except KeyboardInterrupt:
        typer.echo(
            f"\nStopped. The finished results are in {store}, and the same command resumes the run.", err=True
        )
        raise typer.Exit(EXIT_INTERRUPTED) from None
    typer.echo(render_rest(results))
    if not results.tables:
        missing = ", ".join(dict.fromkeys(entry.benchmark for entry in results.not_run))
        raise HarnessError(f"the data of {missing} is missing. `nas-harness data fetch NAME` downloads it.")
    typer.echo(f"\nReport: {out / 'report.html'}", err=True)
    breakdowns = sum(table.breakdowns for table in results.tables)
    if strict and (results.not_run or breakdowns):
        typer.echo(
            f"--strict: {len(results.not_run)} benchmarks were not run, "
            f"and {breakdowns} scores or runs ended in an error.",
            err=True,
        )
        raise typer.Exit(1)


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Read the report that `run` wrote to this folder.")
    ] = defaults.OUT,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the report to this folder. [default: the same folder]"),
    ] = None,
) -> None:
    """Print a finished run's tables and rewrite its report.

    The command reads the saved results, and does not score or train anything.
    """
    from harness.commands.report import render, rewrite_report

    typer.echo(render(rewrite_report(folder, out)))


def validate(
    suites: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SUITE",
            help="Check these YAML files or shipped suites. [default: all shipped suites]",
        ),
    ] = None,
) -> None:
    """Check every tier of a suite for mistakes, without running it."""
    from harness.commands.loading import load_tiers
    from harness.experiments.suite.includes import shipped_suites
    from harness.plugins.loading import plugged_in

    for name in suites or shipped_suites():
        with plugged_in():  # One suite's plug-ins are unloaded before the next suite is checked.
            tiers = load_tiers(name)
        typer.echo(f"{name}: valid, with tiers {', '.join(tiers)}")
