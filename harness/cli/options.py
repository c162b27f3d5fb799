"""This module defines the options that several subcommands share, and checks their values."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from harness.cli.printing import Format
from harness.core.errors import HarnessError

MAX_COUNT = 100_000
"""No option accepts more workers, proposals or suggestions than this."""
EXIT_INTERRUPTED = 130
"""A command exits with this code after Ctrl-C, as shells expect."""

FormatOption = Annotated[
    Format, typer.Option("--format", metavar="table|csv|json", help="Print the result in this format.")
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MAX_COUNT,
        metavar="N",
        help="Use this many worker processes. [default: as many as the cores and memory allow]",
    ),
]
PluginOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="FILE", help="Load methods or spaces from this Python file. You can repeat it."
    ),
]
OverwriteOption = Annotated[
    bool,
    typer.Option(
        "--overwrite", help="Also replace files that you edited, or that this command did not write."
    ),
]
DeviceOption = Annotated[
    str,
    typer.Option(
        metavar="auto|cpu|cuda", help="Compute on this device. With auto, a GPU is used if there is one."
    ),
]
SpaceOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Read your table's architectures as members of this search space. [default: detected]",
    ),
]
ColumnOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Read the accuracies from this column of your table. Write -NAME if lower values are better. "
        "[default: detected]",
    ),
]
MaxParamsOption = Annotated[
    float | None, typer.Option(metavar="N", help="Limit the network to this many parameters, such as 1.2e5.")
]
MaxFlopsOption = Annotated[
    float | None, typer.Option(metavar="N", help="Limit the network to this many multiply-adds per image.")
]


def check_seed(option: typer.CallbackParam, seed: int | None) -> int | None:
    """Return an option's seed if it is in the valid range, and raise a `HarnessError` otherwise."""
    # Typer's `max=` would need this import at start-up, where it is too slow.
    from harness.core.options import MAX_SEED

    if seed is not None and not 0 <= seed <= MAX_SEED:
        raise HarnessError(f"{option.opts[0]} must be from 0 to {MAX_SEED}, not {seed}.")
    return seed


def parse_assignments(flag: str, assignments: list[str], form: str) -> dict[str, str]:
    """Turn a repeated option's texts KEY=VALUE into a dictionary. An error message shows `form`."""
    values = {}
    for assignment in assignments:
        key, equals_sign, value = assignment.partition("=")
        if not equals_sign:
            raise HarnessError(f"{flag} takes {form}, not {assignment!r}.")
        if key in values:
            raise HarnessError(f"{flag} gives two values for the key {key!r}. Keep one.")
        values[key] = value
    return values


class StrictCommand(TyperCommand):
    """A StrictCommand refuses a repeated single-valued option. Typer would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Check that no single-valued option is repeated, and then parse the arguments as usual."""
        _, _, given_options = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given_options).items():
            may_repeat = option.multiple or getattr(option, "is_flag", False)
            if times > 1 and not may_repeat:
                raise HarnessError(
                    f"{option.opts[0]} is given {times} times, but it takes only one value. Keep one."
                )
        return super().parse_args(ctx, args)
