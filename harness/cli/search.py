"""`search`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli.options import DeviceOption, MaxFlopsOption, MaxParamsOption, PluginOption, check_seed
from harness.core.errors import HarnessError


def search(
    context: typer.Context,
    images: Annotated[
        str, typer.Argument(help="digits, a MedMNIST set such as breastmnist, an .npz file, or a folder.")
    ],
    method: Annotated[str, typer.Option(help="`nas-harness list searches` shows them.")] = "zo-darts+",
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="An option of the method, such as twin=authors."),
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, help="Number of search epochs.")] = 50,
    retrain_epochs: Annotated[
        int | None, typer.Option(min=1, help="[default: 6 × --epochs, and at most 60 under the fast recipe]")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=2, help="Batch size of the search. [default: the set's]")
    ] = None,
    retrain_batch_size: Annotated[int | None, typer.Option(min=2, help="[default: the set's]")] = None,
    train_images: Annotated[
        int | None, typer.Option(min=1, help="Use at most so many. [default: all]")
    ] = None,
    image_size: Annotated[
        int | None,
        typer.Option(help="Resize to this side. [default: 32 for a folder of large or mixed images]"),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="fast, for small budgets, or paper, for 300 epochs. [default: fast]")
    ] = None,
    skeleton: Annotated[
        str | None,
        typer.Option(help="compact, with one cell a stage, or paper, with three. [default: compact]"),
    ] = None,
    max_params: MaxParamsOption = None,
    max_flops: MaxFlopsOption = None,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace another search's model in --out, in place of keeping it."),
    ] = False,
    seed: Annotated[
        int, typer.Option(callback=check_seed, help="The seed of the search and the retraining.")
    ] = 1,
    out: Annotated[Path | None, typer.Option(help="[default: reports/search/IMAGES-METHOD-SEED]")] = None,
    device: DeviceOption = "auto",
    plugin: PluginOption = None,
) -> None:
    """Search for a cell, retrain it, test it once and save its weights. The same command resumes."""
    # On a busy machine, torch's threads would spin for each other and run many times slower than one.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    from harness import api
    from harness.core.console import readable
    from harness.experiments.search.drawing import draw_in_text

    arguments = {name: value for name, value in context.params.items() if name not in ("option", "plugin")}
    if len(options := dict(map(_parse, option or []))) < len(option or []):
        raise HarnessError("--option gives one key two values. Keep one.")
    try:
        result = api.search(**arguments, options=options, plugins=plugin or ())
    except KeyboardInterrupt:
        typer.echo("\nStopped. The same command resumes from the last whole epoch.", err=True)
        raise typer.Exit(130) from None
    if result.cell:
        typer.echo(f"{result.cell}\n\n{draw_in_text(result.cell)}".rstrip() + "\n")
        passes = f", {result.passes:,} passes" if result.passes else ""
        typer.echo(f"Search          {result.search_seconds:.1f} s{passes}")
    if not result.weights:
        typer.echo(f"failed: {result.reason}. Another --seed or --method may do better.", err=True)
        raise typer.Exit(1)
    typer.echo(f"Parameters      {result.parameters:,}")
    typer.echo(f"Validation AUC  {result.val_auc:.3f}, at epoch {result.best_epoch}")
    typer.echo(f"Test accuracy   {result.accuracy:.3f}\nTest AUC        {result.auc:.3f}")
    typer.echo(f"Weights         {readable(str(result.weights))}\n\n{result.summary}")
    typer.echo(f"\nReport: {result.folder / 'report.html'}", err=True)


def _parse(option: str) -> tuple[str, Any]:
    import json

    key, equals, value = option.partition("=")
    if not equals:
        raise HarnessError(f"--option takes KEY=VALUE, such as skip_zeros=true, not {option!r}.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value
