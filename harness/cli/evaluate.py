"""`evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import ColumnOption, Format, FormatOption, PluginOption, SpaceOption, print_frame


def evaluate(
    scores: Annotated[Path, typer.Argument(help="A table with a column `arch`, and one for each method.")],
    truth: Annotated[
        list[str],
        typer.Option(
            metavar="BENCHMARK|FILE",
            help="Such as nb201/cifar10, a table, or NATS-Bench's folder. May be repeated.",
        ),
    ],
    space: SpaceOption = None,
    column: ColumnOption = None,
    pairs: Annotated[bool, typer.Option("--pairs", help="Print the test of every pair of methods.")] = False,
    out: Annotated[Path | None, typer.Option(help="Also write a report to this folder.")] = None,
    plugin: PluginOption = None,
    style: FormatOption = Format.TABLE,
) -> None:
    """Rank correlations of your own scores with trained accuracy, with intervals and paired tests."""
    from harness.commands.evaluate import evaluate_scores, render_pairs
    from harness.commands.report import frames, render
    from harness.plugins.loading import plugged_in

    with plugged_in(plugin or ()):
        results = evaluate_scores(scores, truth, space, column, out)
    frame = frames(results)["pairs" if pairs else "ranking"]
    if style is Format.TABLE:
        typer.echo(render_pairs(results) if pairs else render(results))
    else:
        print_frame(frame, style)
