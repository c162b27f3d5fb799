"""`score`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import (
    DeviceOption,
    Format,
    FormatOption,
    PluginOption,
    WorkersOption,
    check_seed,
    print_frame,
)
from harness.core.errors import HarnessError


def score(
    context: typer.Context,
    space: Annotated[str, typer.Argument(help="nb201, nb101, macro, nds, autoformer or pit.")],
    architectures: Annotated[list[str] | None, typer.Argument(metavar="[ARCH...]")] = None,
    *,
    proxies: Annotated[list[str], typer.Option(metavar="A,B", help="Proxy names, separated by commas.")],
    files: Annotated[
        list[Path] | None, typer.Option("--from", help="A file with one architecture a line.")
    ] = None,
    images: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="An image set, an .npz file or a folder.")
    ] = "digits",
    batch_size: Annotated[int, typer.Option(min=2, help="Part of a proxy's definition.")] = 16,
    seed: Annotated[int, typer.Option(callback=check_seed, help="Fixes the weights and the batch.")] = 0,
    batch_seed: Annotated[
        int | None, typer.Option(callback=check_seed, help="Fixes the batch alone. [default: --seed]")
    ] = None,
    init: Annotated[str, typer.Option(help="How the weights are drawn, such as kaiming_normal.")] = "default",
    precision: Annotated[str, typer.Option(help="float32, or bf16: cheaper, and not exact.")] = "float32",
    skeleton: Annotated[str, typer.Option(help="paper, or compact: cheaper, and not exact.")] = "paper",
    workers: WorkersOption = None,
    device: DeviceOption = "auto",
    plugin: PluginOption = None,
    style: FormatOption = Format.TABLE,
) -> None:
    """Print zero-cost scores of architectures: a column `arch`, then one column a proxy."""
    from harness.commands.score import read_architectures, score_architectures
    from harness.core.options import check_arguments
    from harness.data.images.image_sets import load_pool
    from harness.experiments.sample.settings import SampleSettings, Shortcuts
    from harness.experiments.sample.tasks import Conditions
    from harness.plugins.loading import plugged_in
    from harness.proxies import PROXIES
    from harness.rankers import RANKERS
    from harness.spaces import SPACES
    from harness.spaces.base import check_init

    context.with_resource(plugged_in(plugin or ()))
    chosen_space = SPACES[space]
    names = dict.fromkeys(" ".join(proxies).replace(",", " ").split())
    if rankers := [name for name in names if name.partition(":")[0] in RANKERS]:
        raise HarnessError(
            f"{rankers[0]} is a ranker, not a proxy. List it in a suite, for `run`, "
            "or score the proxies that it reads (`nas-harness list methods`)."
        )
    chosen = [PROXIES[name] for name in names]
    texts = read_architectures(chosen_space, architectures or [], files or [])
    if not texts:
        raise HarnessError("no architecture to score. Give some as arguments, or one a line in --from FILE.")
    if not chosen:
        raise HarnessError(f"--proxies is empty. Valid: {', '.join(PROXIES)}.")
    keys = check_arguments(SampleSettings, {"precision": precision, "skeleton": skeleton})
    conditions = Conditions.draw(
        chosen_space,
        pool := load_pool(images),
        batch_size,
        seed,
        batch_seed,
        check_init(init),
        Shortcuts(keys.precision, keys.skeleton),
    )
    print_frame(score_architectures(conditions, pool.origin, texts, chosen, workers, device), style)
