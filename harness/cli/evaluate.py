"""This module defines the `evaluate` subcommand."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import ColumnOption, FormatOption, PluginOption, SpaceOption, parse_assignments
from harness.cli.printing import Format, print_frame


def evaluate(
    scores: Annotated[
        Path,
        typer.Argument(
            metavar="SCORES|MODEL",
            help="Read your scores from this table. It needs a column `arch`, and one for each method. "
            "Or test this model that `search` saved: give its file or its folder.",
        ),
    ],
    truth: Annotated[
        list[str],
        typer.Option(
            metavar="BENCHMARK|FILE|IMAGES",
            help="Take the trained accuracies from a benchmark such as nb201/cifar10, from your own table, "
            "or from NATS-Bench's folder. For a model, give labelled images: a folder, an .npz file or a "
            "set's name. You can repeat it.",
        ),
    ],
    space: SpaceOption = None,
    column: ColumnOption = None,
    pairs: Annotated[
        bool, typer.Option("--pairs", help="Print the significance test of every pair of methods instead.")
    ] = False,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class",
            metavar="THEIRS=MODEL_CLASS",
            help="Count a class of the images as this class of the model. With nothing after the = sign, "
            "leave it out. You can repeat it. [default: classes are matched by name]",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a report to this folder.")
    ] = None,
    plugins: PluginOption = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Judge your own scores of architectures, or a saved model.

    For scores, the command prints each method's rank correlation with trained accuracy, with 95% intervals
    and paired tests. For a model, it prints the verdict of `search` on other labelled images.
    """
    from harness.commands.sources import evaluates_model

    if evaluates_model(scores, any([space, column, pairs, plugins]), bool(classes)):
        _evaluate_model(scores, truth, classes or [], out, output_format)
    else:
        _evaluate_scores(scores, truth, space, column, pairs, out, plugins or [], output_format)


def _evaluate_model(
    model: Path, truths: list[str], classes: list[str], out: Path | None, output_format: Format
) -> None:
    renamed = parse_assignments("--class", classes, "THEIRS=MODEL_CLASS, such as healthy=normal")

    from harness.commands.verdict.command import as_frame, as_text, evaluate_model
    from harness.core.files import user_path

    evaluations = evaluate_model(user_path(model), truths, renamed, out)
    if output_format is Format.TABLE:
        typer.echo(as_text(evaluations))
    else:
        print_frame(as_frame(evaluations), output_format)


def _evaluate_scores(
    scores: Path,
    truths: list[str],
    space: str | None,
    column: str | None,
    pairs: bool,
    out: Path | None,
    plugins: list[Path],
    output_format: Format,
) -> None:
    from harness.commands.evaluate import evaluate_scores, render_pairs
    from harness.commands.report import frames, render
    from harness.plugins.loading import plugged_in

    with plugged_in(plugins):
        results = evaluate_scores(scores, truths, space, column, out)
    if output_format is not Format.TABLE:
        print_frame(frames(results)["pairs" if pairs else "ranking"], output_format)
    elif pairs:
        typer.echo(render_pairs(results))
    else:
        typer.echo(render(results))
