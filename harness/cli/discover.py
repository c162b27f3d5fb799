"""This module defines the `discover` subcommand."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import (
    EXIT_INTERRUPTED,
    MAX_COUNT,
    ColumnOption,
    DeviceOption,
    OverwriteOption,
    PluginOption,
    SpaceOption,
    WorkersOption,
    check_seed,
)
from harness.cli.printing import print_table
from harness.core import defaults


def discover(
    benchmark: Annotated[
        str,
        typer.Argument(
            metavar="BENCHMARK", help="Fit the formula on this benchmark, or on your own table of accuracies."
        ),
    ] = "nb201/cifar10-analog",
    also: Annotated[
        list[str] | None,
        typer.Option(metavar="BENCHMARK", help="Also test the formula on this benchmark. You can repeat it."),
    ] = None,
    proposals: Annotated[
        int, typer.Option(min=1, max=MAX_COUNT, metavar="N", help="Try this many formulas.")
    ] = 400,
    architectures: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Fit on this many architectures, and test on as many others. "
            "[default: 300, or half of a smaller table]",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIR",
            help="Let this language model propose the formulas. Without it, they come from random mutation.",
        ),
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Reach --model through this OpenAI-compatible server. Put its key in NAS_HARNESS_API_KEY.",
        ),
    ] = None,
    images: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|PATH", help="Score the networks on these images. [default: the benchmark's images]"
        ),
    ] = None,
    space: SpaceOption = None,
    column: ColumnOption = None,
    plugins: PluginOption = None,
    seed: Annotated[
        int, typer.Option(callback=check_seed, metavar="N", help="Draw the proposals with this seed.")
    ] = 0,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Write the plug-in and the report to this folder.")
    ] = defaults.DISCOVERY,
    store: Annotated[
        Path, typer.Option(metavar="DIR", help="Keep scores in this folder, so that later runs reuse them.")
    ] = defaults.STORE,
    workers: WorkersOption = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Evolve a formula for a new zero-cost proxy.

    The best formula is tested on architectures that it was not fitted on, and is saved as a plug-in file.
    To resume after a stop, run the same command again.
    """
    from harness.commands.discover.command import Discovery, choose_proposers
    from harness.commands.run import run_suites

    try:
        proposers = choose_proposers(model, endpoint, device)
        discovery = Discovery([benchmark, *(also or ())], space, column, images, plugins or [], architectures)
        suite_file = discovery.run(proposers, proposals, seed, out, store, workers, device, overwrite)
        run_suites([suite_file], None, out, store, workers, device, show=print_table, overwrite=overwrite)
    except KeyboardInterrupt:
        typer.echo("\nStopped. Run the same command again to resume.", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    typer.echo(f"Plug-in: {out / 'discovered.py'}\nReport: {out / 'report.html'}", err=True)
