"""A user's function, with what is needed to key its results and to report its faults."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.core.errors import HarnessError
from harness.execution.reads import Files, running_plugin


@contextmanager
def blamed(file: str) -> Iterator[None]:
    """Turns an exception into a message with its line in the user's `file`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        # By the module's own name for its file, because code that was sent to a worker may have lost it.
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_globals.get("__file__") == file]
        place = Path(file).name + (f", line {lines[-1]}" if lines else "")
        raise HarnessError(f"{place}: {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class PluginFunction:
    function: Callable[..., Any]
    version: str = ""
    """A digest of its source files."""
    read_on_loading: Files = field(default_factory=dict, compare=False)
    """The files that its plug-in read or imported as it was loaded."""

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def file(self) -> str:
        function = inspect.unwrap(self.function)
        return getattr(function, "__globals__", {}).get("__file__", "your code")

    @property
    def description(self) -> str:
        summary = (inspect.getdoc(self.function) or "").partition("\n")[0].rstrip(".")
        return f"{summary or 'Your own'} ({Path(self.file).name})"

    def takes(self, *arguments: str) -> bool:
        try:
            inspect.signature(self.function).bind(*arguments, **self._accepted(seed=0, rate=0))
        except TypeError:
            return False
        return True

    def require(self, *arguments: str) -> None:
        if not self.takes(*arguments):
            raise self.error(f"must take the arguments ({', '.join(arguments)}).")

    def error(self, cause: str) -> HarnessError:
        return HarnessError(f"{self.name} in {Path(self.file).name} {cause}")

    def __call__(self, *arguments: Any, **optional: Any) -> Any:
        """Of `optional`, it passes those that the function names."""
        with blamed(self.file), running_plugin(self.version, self.read_on_loading):
            return self.function(*arguments, **self._accepted(**optional))

    def names(self, parameter: str) -> bool:
        return parameter in inspect.signature(self.function).parameters

    def _accepted(self, **optional: Any) -> dict[str, Any]:
        return {name: value for name, value in optional.items() if self.names(name)}
