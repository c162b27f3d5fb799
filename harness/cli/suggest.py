"""This module defines the `suggest` subcommand."""

from typing import Annotated

import typer

from harness.cli.options import (
    MAX_COUNT,
    ColumnOption,
    FormatOption,
    MaxFlopsOption,
    MaxParamsOption,
    PluginOption,
    SpaceOption,
)
from harness.cli.printing import Format, print_frame


def suggest(
    truth: Annotated[
        str,
        typer.Argument(
            metavar="TRUTH",
            help="Learn from this table of the architectures you trained and their accuracies.",
        ),
    ],
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Choose with a ranker that learns (gp, parzc, parzc-graph), a sequential optimizer "
            "(bayes-opt, evolution, local-search, random-search), or one from a plug-in.",
        ),
    ] = "gp",
    count: Annotated[
        int, typer.Option(min=1, max=MAX_COUNT, metavar="N", help="Suggest this many architectures.")
    ] = 10,
    max_params: MaxParamsOption = None,
    max_flops: MaxFlopsOption = None,
    space: SpaceOption = None,
    column: ColumnOption = None,
    images: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|PATH",
            help="Score proxies on these images, if the method uses any. [default: digits]",
        ),
    ] = None,
    plugins: PluginOption = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Suggest which architectures to train next.

    The command prints architectures that are not in your table yet, with the most promising first.
    """
    from harness.commands import suggest as suggestions
    from harness.commands.sources import load_truths
    from harness.core.options import check_arguments
    from harness.plugins.loading import plugged_in
    from harness.spaces.sizes import Limits

    limits = check_arguments(Limits, {"max_params": max_params, "max_flops": max_flops})
    with plugged_in(plugins or ()):
        trained = load_truths([truth], space, column)[0]
        table = suggestions.suggest(trained, method, count, limits, images)
    print_frame(table, output_format)
