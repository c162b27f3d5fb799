"""This module defines the `score` subcommand."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import DeviceOption, FormatOption, PluginOption, WorkersOption, check_seed
from harness.cli.printing import Format, print_frame


def score(
    space_name: Annotated[
        str,
        typer.Argument(
            metavar="SPACE",
            help="Use this search space, such as nb201. `nas-harness list spaces` shows the names.",
        ),
    ],
    arch_texts: Annotated[
        list[str] | None,
        typer.Argument(metavar="ARCH", help="Score these architectures. Put each one in quotes."),
    ] = None,
    *,
    proxy_lists: Annotated[
        list[str],
        typer.Option(
            "--proxies",
            metavar="A,B",
            help="Compute these proxies, separated by commas. `nas-harness list methods` shows the names.",
        ),
    ],
    arch_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Read architectures from this file: one per line, or a table with a column of them. "
            "You can repeat it.",
        ),
    ] = None,
    images: Annotated[
        str,
        typer.Option(metavar="NAME|PATH", help="Draw the batch from this image set, .npz file or folder."),
    ] = "digits",
    batch_size: Annotated[
        int,
        typer.Option(
            min=2, metavar="N", help="Use a batch of this many images. Most scores depend on the batch size."
        ),
    ] = 16,
    seed: Annotated[
        int,
        typer.Option(callback=check_seed, metavar="N", help="Draw the weights and the batch with this seed."),
    ] = 0,
    batch_seed: Annotated[
        int | None,
        typer.Option(
            callback=check_seed, metavar="N", help="Draw the batch with another seed. [default: --seed]"
        ),
    ] = None,
    init: Annotated[
        str,
        typer.Option(metavar="NAME", help="Initialise the weights by this scheme, such as kaiming_normal."),
    ] = "default",
    precision: Annotated[
        str,
        typer.Option(
            metavar="float32|bf16", help="Compute in this precision. bf16 can be faster, but is not exact."
        ),
    ] = "float32",
    skeleton: Annotated[
        str,
        typer.Option(
            metavar="paper|compact",
            help="Score the paper's network, or a compact one whose first layer has a stride of 2. "
            "The compact one is faster, but its scores are not exact.",
        ),
    ] = "paper",
    workers: WorkersOption = None,
    device: DeviceOption = "auto",
    plugins: PluginOption = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Compute zero-cost proxy scores of architectures.

    The command prints a table with a column `arch`, and one column for each proxy. It stores nothing.
    """
    from harness import api

    scores = api.score(
        space_name,
        [*(arch_texts or []), *(arch_files or [])],
        " ".join(proxy_lists).replace(",", " ").split(),
        images=images,
        batch_size=batch_size,
        seed=seed,
        batch_seed=batch_seed,
        init=init,
        precision=precision,
        skeleton=skeleton,
        workers=workers,
        device=device,
        plugins=plugins or (),
    )
    print_frame(scores, output_format)
