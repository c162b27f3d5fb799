"""`data status` and `data fetch`."""

from typing import Annotated

import typer

from harness.cli.options import Command, Format, FormatOption, print_records
from harness.core.errors import HarnessError, unknown

app = typer.Typer(help="Check and download data.", no_args_is_help=True, rich_markup_mode=None)


@app.command(cls=Command)
def status(style: FormatOption = Format.TABLE) -> None:
    """Show which data is on this machine, and check it. Exits 2 if a file is damaged."""
    from harness.data.benchmarks.registry import BENCHMARKS
    from harness.data.images.image_sets import IMAGE_SETS

    finders = {name: benchmark.find for name, benchmark in BENCHMARKS.items()}
    records, damage = [], {}
    for name, find in (finders | {name: images.find for name, images in IMAGE_SETS.items()}).items():
        try:
            found = find()
            state, detail = ("ready", str(found)) if found else ("missing", f"nas-harness data fetch {name}")
        except HarnessError as error:
            state, detail = "damaged", "see below"
            damage[str(error)] = name
        records.append({"name": name, "status": state, "detail": detail})
    print_records(records, style)
    if damage:
        raise HarnessError("\n".join(damage))


@app.command(cls=Command)
def fetch(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME...]", help="Benchmarks or image sets. [default: all but NDS, MedMNIST and curves]"
        ),
    ] = None,
) -> None:
    """Download, check and convert data. A benchmark brings its proxy images with it."""
    from harness.data.benchmarks.registry import BENCHMARKS
    from harness.data.images.image_sets import IMAGE_SETS
    from harness.data.images.medmnist import MEDMNIST

    valid = [*BENCHMARKS, *IMAGE_SETS]
    for name in names or []:
        if name not in valid:
            raise unknown("benchmark or image set", name, valid)
    usual = [
        name
        for name, benchmark in BENCHMARKS.items()
        if not (any(its.on_request for its in benchmark.sources) or IMAGE_SETS[benchmark.images] in MEDMNIST)
    ]
    for name in names or [*usual, *(name for name, images in IMAGE_SETS.items() if images not in MEDMNIST)]:
        if name in BENCHMARKS:
            BENCHMARKS[name].fetch()
        IMAGE_SETS[BENCHMARKS[name].images if name in BENCHMARKS else name].pool()
        typer.echo(f"{name}: ready")
