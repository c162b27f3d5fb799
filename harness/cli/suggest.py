"""`suggest`."""

from typing import Annotated

import typer

from harness.cli.options import (
    MAX_COUNT,
    ColumnOption,
    Format,
    FormatOption,
    MaxFlopsOption,
    MaxParamsOption,
    PluginOption,
    SpaceOption,
    print_frame,
)


def suggest(
    truth: Annotated[
        str, typer.Argument(help="A table of the architectures that you trained, with accuracies.")
    ],
    method: Annotated[
        str, typer.Option(help="A ranker that learns: gp, parzc, parzc-graph or your own.")
    ] = "gp",
    count: Annotated[int, typer.Option(min=1, max=MAX_COUNT, help="How many to suggest.")] = 10,
    max_params: MaxParamsOption = None,
    max_flops: MaxFlopsOption = None,
    space: SpaceOption = None,
    column: ColumnOption = None,
    images: Annotated[
        str | None, typer.Option(help="For a method that reads proxies. [default: digits]")
    ] = None,
    plugin: PluginOption = None,
    style: FormatOption = Format.TABLE,
) -> None:
    """Print the untrained architectures to train next, best first."""
    from harness import api
    from harness.core.options import check_arguments
    from harness.spaces.base import Limits

    limits = check_arguments(Limits, {"max_params": max_params, "max_flops": max_flops})
    ranker = api.fit(truth, method, space=space, column=column, images=images, plugins=plugin or ())
    print_frame(ranker.suggest(count, limits), style)
