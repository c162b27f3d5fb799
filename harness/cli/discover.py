"""`discover`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import (
    MAX_COUNT,
    ColumnOption,
    DeviceOption,
    OverwriteOption,
    PluginOption,
    SpaceOption,
    WorkersOption,
    check_seed,
)
from harness.core import defaults


def discover(
    benchmark: Annotated[
        str, typer.Argument(help="A benchmark or your own table, to fit on.")
    ] = "nb201/cifar10-analog",
    also: Annotated[
        list[str] | None, typer.Option(metavar="BENCHMARK", help="Judge the formula on this too.")
    ] = None,
    proposals: Annotated[int, typer.Option(min=1, max=MAX_COUNT, help="Formulas to try.")] = 400,
    architectures: Annotated[
        int | None, typer.Option(min=1, help="To fit on, and as many to judge on. [default: 300, or half]")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="A language model's name or folder. [default: random mutation]")
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="An OpenAI-compatible server for --model. NAS_HARNESS_API_KEY holds its key."
        ),
    ] = None,
    images: Annotated[
        str | None, typer.Option(help="For the proxy batch. [default: the benchmark's]")
    ] = None,
    space: SpaceOption = None,
    column: ColumnOption = None,
    plugin: PluginOption = None,
    seed: Annotated[int, typer.Option(callback=check_seed, help="The seed of the proposals.")] = 0,
    out: Annotated[
        Path, typer.Option(help="The folder for the plug-in and the report.")
    ] = defaults.DISCOVERY,
    store: Annotated[Path, typer.Option(help="The folder that keeps scores between runs.")] = defaults.STORE,
    workers: WorkersOption = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Find a zero-cost proxy, judge it on other architectures, and write it as a plug-in file."""
    from harness.commands.discover import command
    from harness.commands.report import render_table
    from harness.commands.run import run_suites

    try:
        proposers = command.choose_proposers(model, endpoint, device)
        task = command.Discovery(
            [benchmark, *(also or ())], space, column, images, plugin or [], architectures
        )
        suite = task.run(proposers, proposals, seed, out, store, workers, device, overwrite)
        run_suites(
            [suite],
            None,
            out,
            store,
            workers,
            device,
            show=lambda table: typer.echo(render_table(table) + "\n"),
            overwrite=overwrite,
        )
    except KeyboardInterrupt:
        typer.echo("\nStopped. The same command resumes.", err=True)
        raise typer.Exit(130) from None
    typer.echo(f"Plug-in: {out / 'discovered.py'}\nReport: {out / 'report.html'}", err=True)
