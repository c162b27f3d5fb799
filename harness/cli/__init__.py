"""The `nas-harness` command. Subcommands import what they need when they run, to keep start-up quick."""

import sys
from functools import partial
from typing import Annotated

import typer

from harness.cli import compare, data, discover, evaluate, listing, models, score, search, suggest, suites
from harness.cli.options import Command
from harness.cli.stdout import checked_stdout
from harness.core.errors import HarnessError
from harness.core.version import __version__

app = typer.Typer(
    help="Benchmarks for efficient neural architecture search, with error bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
command = partial(app.command, cls=Command)
command()(suites.run)
command()(score.score)
command()(evaluate.evaluate)
command()(suggest.suggest)
command()(discover.discover)
command()(search.search)
command()(models.predict)
command()(models.export)
command()(compare.compare)
command()(suites.report)
command("list")(listing.list_components)
command()(suites.validate)
app.add_typer(data.app, name="data")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"nas-harness {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release, and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        with checked_stdout():
            app(prog_name="nas-harness")
    except HarnessError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
