"""This module defines the `evaluate` subcommand."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import ColumnOption, FormatOption, PluginOption, SpaceOption
from harness.cli.printing import Format, print_frame


def evaluate(
    scores: Annotated[
        Path,
        typer.Argument(
            metavar="SCORES",
            help="Read your scores from this table. It needs a column `arch`, and one for each method.",
        ),
    ],
    truth: Annotated[
        list[str],
        typer.Option(
            metavar="BENCHMARK|FILE",
            help="Take the trained accuracies from a benchmark such as nb201/cifar10, from your own table, "
            "or from NATS-Bench's folder. You can repeat it.",
        ),
    ],
    space: SpaceOption = None,
    column: ColumnOption = None,
    pairs: Annotated[
        bool, typer.Option("--pairs", help="Print the significance test of every pair of methods instead.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a report to this folder.")
    ] = None,
    plugins: PluginOption = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Measure how well your own scores rank architectures.

    The command prints the rank correlation of each method's scores with trained accuracy, with 95% intervals
    and paired tests.
    """
    from harness.commands.evaluate import evaluate_scores, render_pairs
    from harness.commands.report import frames, render
    from harness.plugins.loading import plugged_in

    with plugged_in(plugins or ()):
        results = evaluate_scores(scores, truth, space, column, out)
    if output_format is not Format.TABLE:
        print_frame(frames(results)["pairs" if pairs else "ranking"], output_format)
    elif pairs:
        typer.echo(render_pairs(results))
    else:
        typer.echo(render(results))
