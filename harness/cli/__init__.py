"""The `nas-harness` command. Subcommands import what they need when they run, to keep start-up quick."""

import io
import sys
from functools import partial

import typer

from harness.cli import compare, data, discover, evaluate, listing, models, score, search, suggest, suites
from harness.cli.options import Command
from harness.core.errors import HarnessError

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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Tables have Greek letters, and not every console does.
    try:
        app(prog_name="nas-harness")
    except HarnessError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
