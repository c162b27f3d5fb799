"""Progress and warnings go to standard error, so that standard output holds results alone."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LOG_LINES = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

ProgressCallback = Callable[..., None]
"""A progress callback takes the number of steps done, the total number, and an optional status text."""


def displayable_path(name: str) -> str:
    r"""Return a file's name as valid text, in which a byte that is not UTF-8 is written as in `caf\xe9`."""
    raw_bytes = name.encode(errors=sys.getfilesystemencodeerrors())
    return raw_bytes.decode(errors="backslashreplace")


def warn(message: str) -> None:
    console.print(f"warning: {message}", style="yellow")


@contextmanager
def progress(description: str) -> Iterator[ProgressCallback]:
    """Show the progress of some work, and yield the function to call after each of its steps.

    A terminal gets a bar. A log file gets a line every `SECONDS_BETWEEN_LOG_LINES`.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(*columns, console=console, speed_estimate_period=300, redirect_stdout=False) as bar:
        bar.add_task(description, total=None, visible=False, status="")
        (task,) = bar.tasks
        last_log_time = time.monotonic()

        def update(done: int, total: int, status: str = "") -> None:
            """Move the bar or, if standard error is no terminal, print a line when one is due.

            The arguments are the steps done, the steps in all, and a text to show beside them.
            """
            nonlocal last_log_time
            bar.update(task.id, completed=done, total=total, visible=True, status=status)
            if not console.is_terminal and time.monotonic() - last_log_time > SECONDS_BETWEEN_LOG_LINES:
                last_log_time = time.monotonic()
                time_left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
                console.print(f"{description}: {done}/{total}{time_left}  {status}".rstrip())

        yield update
