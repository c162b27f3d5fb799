"""Progress and warnings go to standard error, so that standard output holds results alone."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LOG_LINES = 30
SECONDS_BETWEEN_NOTEBOOK_UPDATES = 0.25

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
if console.is_jupyter:
    # pooch imports tqdm, which would ask for ipywidgets. None of our bars needs either.
    warnings.filterwarnings("ignore", message="IProgress not found")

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

    A terminal or a notebook gets a bar. A log file gets a line every `SECONDS_BETWEEN_LOG_LINES`.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[status]}", markup=False),
    )
    # In a notebook, rich would need ipywidgets to redraw the bar.
    bar = Progress(
        *columns,
        console=console,
        speed_estimate_period=300,
        redirect_stdout=False,
        disable=console.is_jupyter,
    )
    with bar, closing(_NotebookOutput(bar)) as notebook_output:
        bar.add_task(description, total=None, visible=False, status="")
        (task,) = bar.tasks
        last_log_time = time.monotonic()

        def update(done: int, total: int, status: str = "") -> None:
            """Move the bar or, if standard error is no terminal, print a line when one is due.

            The arguments are the steps done, the steps in all, and a text to show beside them.
            """
            nonlocal last_log_time
            bar.update(task.id, completed=done, total=total, visible=True, status=status)
            if console.is_jupyter:
                notebook_output.refresh()
            elif not console.is_terminal and time.monotonic() - last_log_time > SECONDS_BETWEEN_LOG_LINES:
                last_log_time = time.monotonic()
                time_left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
                console.print(f"{description}: {done}/{total}{time_left}  {status}".rstrip())

        yield update


class _NotebookOutput:
    """A _NotebookOutput shows a progress bar as one output of a notebook's cell, and redraws it in place."""

    def __init__(self, bar: Progress) -> None:
        self._bar = bar
        self._display_handle: Any = None
        self._drawn_at = 0.0

    def refresh(self) -> None:
        """Draw the bar, unless it was drawn a moment ago: Jupyter drops messages that come too fast."""
        from IPython.display import display

        if self._display_handle is None:
            self._display_handle = display(self._bar, display_id=True)
        elif time.monotonic() - self._drawn_at > SECONDS_BETWEEN_NOTEBOOK_UPDATES:
            self._display_handle.update(self._bar)
        else:
            return
        self._drawn_at = time.monotonic()

    def close(self) -> None:
        """Draw the bar's last state, if it was ever shown."""
        if self._display_handle is not None:
            self._display_handle.update(self._bar)
