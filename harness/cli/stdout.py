"""This module guards standard output, which may be a file on a full disk or a pipe that nothing reads."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from harness.core.errors import HarnessError


class GuardedStream:
    """A GuardedStream keeps a write error for later, so that the command can still save its files."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        """Write the text. An error is kept for the command's end, so that it can still save its files."""
        try:
            self.stream.write(text)
        except OSError as error:
            self.error = error
        return len(text)

    def flush(self) -> None:
        """Flush the stream. An error is kept for the command's end, so that it can still save its files."""
        try:
            self.stream.flush()
        except OSError as error:
            self.error = error

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def checked_stdout() -> Iterator[None]:
    """Guard standard output while a command runs, and raise a `HarnessError` at its end if output was lost.

    A file or a pipe gets UTF-8. A terminal keeps its encoding, and shows other characters as escapes.
    """
    stream = sys.stdout
    if stream is None:
        raise HarnessError("standard output is closed, so no result could be printed. Send it to a file.")
    if isinstance(stream, io.TextIOWrapper):
        encoding = stream.encoding if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="backslashreplace")
    guarded = GuardedStream(stream)
    try:
        with redirect_stdout(guarded):
            yield
    except SystemExit:  # Typer ends every command in this way, even a successful one.
        guarded.flush()
        if guarded.error is None:
            raise
        raise HarnessError(
            f"cannot write to standard output: {guarded.error.strerror}. Send it somewhere else."
        ) from None
    finally:
        if guarded.error is not None:
            with suppress(OSError):  # Python would flush it again as it exits, and print that failure too.
                stream.close()
