"""The `nas-harness` command. Subcommands import what they need when they run, to keep start-up quick."""

import io
import sys

import typer

from harness.cli import compare, data, evaluate, listing, score, search, suites
from harness.core.errors import HarnessError

app = typer.Typer(
    help="Benchmarks for efficient neural architecture search, with error bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(suites.run)
app.command()(score.score)
app.command()(evaluate.evaluate)
app.command()(search.search)
app.command()(compare.compare)
app.command()(suites.report)
app.command("list")(listing.list_components)
app.command()(suites.validate)
app.add_typer(data.app, name="data")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Tables have Greek letters, and not every console does.
    try:
        app(prog_name="nas-harness")
    except HarnessError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
