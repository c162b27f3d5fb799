"""This package defines the `nas-harness` command line.

Each subcommand imports what it needs only when it runs, so that `--help` starts quickly. A subcommand's
docstring is its help text. Its first sentence is kept short, to fit the list of commands.
"""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from harness.cli import compare, data, discover, evaluate, listing, models, score, search, suggest, suites
from harness.cli.options import StrictCommand
from harness.cli.stdout import checked_stdout
from harness.core.errors import HarnessError
from harness.core.version import __version__

SUBCOMMANDS: dict[str, Callable[..., None]] = {
    "run": suites.run,
    "score": score.score,
    "evaluate": evaluate.evaluate,
    "suggest": suggest.suggest,
    "discover": discover.discover,
    "search": search.search,
    "predict": models.predict,
    "export": models.export,
    "compare": compare.compare,
    "report": suites.report,
    "list": listing.list_components,
    "validate": suites.validate,
}

app = typer.Typer(
    help="Benchmark methods of efficient neural architecture search, with error bars.\n\n"
    "To see a first table, run `nas-harness run quickstart`. It needs no download.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, function in SUBCOMMANDS.items():
    app.command(name, cls=StrictCommand)(function)
app.add_typer(data.app, name="data")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"nas-harness {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Declare the options that come before a subcommand. Their callbacks do the work."""


def main() -> None:
    """Run the command in `sys.argv`. A `HarnessError` is printed without a traceback, and exits with 2."""
    try:
        with checked_stdout():
            app(prog_name="nas-harness")
    except HarnessError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
