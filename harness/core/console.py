"""Progress and warnings. They go to standard error, so that standard output holds results alone."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LOG_LINES = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def readable(name: str) -> str:
    r"""Returns a file's name as valid text, in which a byte that is not UTF-8 is written as in `caf\xe9`."""
    return name.encode(errors=sys.getfilesystemencodeerrors()).decode(errors="backslashreplace")


def warn(message: str) -> None:
    console.print(f"warning: {message}", style="yellow")


Update = Callable[..., None]
"""Takes the steps done, their total and, if there is one, a status."""


@contextmanager
def progress(description: str) -> Iterator[Update]:
    """Yields a function to call after each step. A terminal gets a bar; a log gets a line now and then."""
    title, state = (
        TextColumn(f"{{task.{name}}}", markup=False) for name in ("description", "fields[status]")
    )
    columns = title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True), state
    with Progress(*columns, console=console, speed_estimate_period=300, redirect_stdout=False) as bar:
        bar.add_task(description, total=None, visible=False, status="")
        (task,) = bar.tasks
        logged = time.monotonic()

        def update(done: int, total: int, status: str = "") -> None:
            nonlocal logged
            bar.update(task.id, completed=done, total=total, visible=True, status=status)
            if not console.is_terminal and time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
                logged = time.monotonic()
                left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
                console.print(f"{description}: {done}/{total}{left}  {status}".rstrip())

        yield update
