"""This module defines the `search` subcommand."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cli.options import (
    EXIT_INTERRUPTED,
    DeviceOption,
    MaxFlopsOption,
    MaxParamsOption,
    PluginOption,
    check_seed,
    parse_assignments,
)

if TYPE_CHECKING:
    from harness.commands.search.running import SearchResult


def search(
    context: typer.Context,
    images: Annotated[
        str,
        typer.Argument(
            metavar="IMAGES",
            help="Search on these images: digits, a MedMNIST set such as breastmnist, an .npz file "
            "or a folder.",
        ),
    ],
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Search with any optimizer (see `nas-harness list searches`), or with a proxy or ranker, "
            "whose highest-ranked cells are then trained.",
        ),
    ] = "zero-cost",
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--option",
            metavar="KEY=VALUE",
            help="Set an option of the method, such as cells=300. You can repeat it.",
        ),
    ] = None,
    epochs: Annotated[
        int,
        typer.Option(
            min=1,
            metavar="N",
            help="Let a one-shot method, such as darts1, search for this many epochs. With any method, it "
            "also sets the default of --retrain-epochs.",
        ),
    ] = 50,
    budget: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Let a sequential method, such as evolution, spend this many trainings. [default: 20]",
        ),
    ] = None,
    retrain_epochs: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Train the network that is found for this many epochs. "
            "[default: 6 × --epochs, but with the fast recipe at most 120, falling to 60 on large sets]",
        ),
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(
            min=2, metavar="N", help="Search with this batch size. [default: depends on the images]"
        ),
    ] = None,
    retrain_batch_size: Annotated[
        int | None,
        typer.Option(
            min=2,
            metavar="N",
            help="Train the network that is found with this batch size. [default: depends on the images]",
        ),
    ] = None,
    train_images: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Use at most this many training images. [default: all]"),
    ] = None,
    image_size: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Resize the images to N × N pixels. [default: 32 for a folder of large or mixed sizes]",
        ),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="fast|paper",
            help="Train with these settings. The fast recipe suits a few epochs, and the paper recipe suits "
            "300. [default: fast]",
        ),
    ] = None,
    skeleton: Annotated[
        str | None,
        typer.Option(
            metavar="compact|paper",
            help="Build the network with one cell in each stage (compact) or with three (paper). "
            "[default: compact]",
        ),
    ] = None,
    max_params: MaxParamsOption = None,
    max_flops: MaxFlopsOption = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            help="Replace an earlier search's model in --out, instead of moving it to a subfolder.",
        ),
    ] = False,
    seed: Annotated[
        int, typer.Option(callback=check_seed, metavar="N", help="Search and train with this seed.")
    ] = 1,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write the model and its report to this folder. "
            "[default: reports/search/IMAGES-METHOD-SEED]",
        ),
    ] = None,
    device: DeviceOption = "auto",
    plugins: PluginOption = None,
) -> None:
    """Find and train a network for a set of images.

    The command searches for a cell, trains its network from scratch, tests it once and saves the weights.
    To resume after a stop, run the same command again.
    """
    # On a busy machine, torch's threads would spin for each other and run many times slower than one.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    from harness import api

    # This function's parameters have the names of `api.search`'s, so Typer's record of them is passed on.
    arguments = {name: value for name, value in context.params.items() if value is not None}
    arguments["options"] = _parse_options(options or [])
    try:
        result = api.search(**arguments)
    except KeyboardInterrupt:
        typer.echo("\nStopped. Running the same command resumes from the last whole epoch.", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    _print_result(result)


def _parse_options(assignments: list[str]) -> dict[str, Any]:
    """Turn texts of the form KEY=VALUE into a dictionary. A value that is not valid JSON stays text."""
    options = {}
    for key, value in parse_assignments("--option", assignments, "KEY=VALUE, such as cells=300").items():
        try:
            options[key] = json.loads(value)
        except ValueError:
            options[key] = value
    return options


def _print_result(result: "SearchResult") -> None:
    """Print the cell that was found and its model's figures. Exit with 1 if no model was trained."""
    from harness.core.console import displayable_path
    from harness.experiments.search.drawing import draw_in_text

    if result.cell:
        typer.echo(f"{result.cell}\n\n{draw_in_text(result.cell)}".rstrip() + "\n")
        costs = [f"{result.search_seconds:.1f} s"]
        if result.passes:
            costs.append(f"{result.passes:,} passes")
        if result.cost_trainings:
            costs.append(f"as much computation as {result.cost_trainings:.3g} full trainings")
        typer.echo(f"Search          {', '.join(costs)}")
    if not result.weights:
        typer.echo(f"failed: {result.reason}. Another --seed or --method may do better.", err=True)
        raise typer.Exit(1)
    typer.echo(f"Parameters      {result.parameters:,}")
    typer.echo(f"Validation AUC  {result.val_auc:.3f}, at epoch {result.best_epoch}")
    typer.echo(f"Test accuracy   {result.accuracy:.3f}")
    typer.echo(f"Test AUC        {result.auc:.3f}")
    typer.echo(f"Weights         {displayable_path(str(result.weights))}\n\n{result.summary}")
    typer.echo(f"\nReport: {result.folder / 'report.html'}", err=True)
