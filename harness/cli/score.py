"""This module defines the `score` subcommand."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import DeviceOption, FormatOption, PluginOption, WorkersOption, check_seed
from harness.cli.printing import Format, print_frame
from harness.core.errors import HarnessError


def score(
    context: typer.Context,
    space_name: Annotated[
        str,
        typer.Argument(
            metavar="SPACE",
            help="Name the search space: nb201, nb101, macro, nds, autoformer, pit, or one from a plug-in.",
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
            help="Read architectures from this file, one per line. You can repeat it.",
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

    The command prints a table with a column `arch`, and one column for each proxy.
    """
    from harness.commands.score import find_proxies, read_architectures, score_architectures
    from harness.core.options import check_arguments
    from harness.data.images.image_sets import load_pool
    from harness.experiments.sample.settings import SampleSettings, Shortcuts
    from harness.experiments.sample.tasks import ScoringConditions
    from harness.plugins.loading import plugged_in
    from harness.proxies import PROXIES
    from harness.spaces import SPACES
    from harness.spaces.base import check_init

    context.with_resource(plugged_in(plugins or ()))  # They stay loaded until the command ends.
    space = SPACES[space_name]
    proxies = find_proxies(" ".join(proxy_lists).replace(",", " ").split())
    architectures = read_architectures(space, arch_texts or [], arch_files or [])
    if not architectures:
        raise HarnessError(
            "there is no architecture to score. Give some as arguments, or list one per line in --from FILE."
        )
    if not proxies:
        raise HarnessError(f"--proxies is empty. Choose from {', '.join(PROXIES)}.")
    settings = check_arguments(SampleSettings, {"precision": precision, "skeleton": skeleton})
    shortcuts = Shortcuts(settings.precision, settings.skeleton)
    pool = load_pool(images)
    conditions = ScoringConditions.draw(
        space, pool, batch_size, seed, batch_seed, check_init(init), shortcuts
    )
    scores = score_architectures(conditions, pool.origin, architectures, proxies, workers, device)
    print_frame(scores, output_format)
