"""Progress and warnings. They go to standard error, so that standard output holds results alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LOG_LINES = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def warn(message: str) -> None:
    console.print(f"warning: {message}", style="yellow")


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step. A terminal gets a bar; a log gets a line now and then."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console, speed_estimate_period=300, redirect_stdout=False) as bar:
        bar.add_task(description, total=total)
        (task,) = bar.tasks
        logged = time.monotonic()

        def advance() -> None:
            nonlocal logged
            bar.advance(task.id)
            if not console.is_terminal and time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
                logged = time.monotonic()
                left = timedelta(seconds=task.time_remaining or 0)
                console.print(f"{description}: {task.completed:.0f}/{total}, {left} left")

        yield advance
