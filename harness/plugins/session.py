"""Finds the functions that were decorated in this Python session, as in a notebook, a script or the REPL.

Only those that a call mentions are prepared, so that a half-written function gets in no other call's way.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from harness.core.errors import HarnessError
from harness.execution.reads import Files, note_file
from harness.plugins.decorators import ATTRIBUTE, DECORATED
from harness.plugins.fingerprint import Fingerprint
from harness.plugins.function import PluginFunction
from harness.plugins.import_scan import imported_from_search_path
from harness.plugins.snapshot import Snapshot, SnapshotFunction


class SessionPlugin(NamedTuple):
    """A SessionPlugin is a session's function that is ready for workers, with its decorator's arguments."""

    function: PluginFunction
    arguments: dict[str, Any]


def names_in(value: Any) -> Iterator[str]:
    """Yield each text in nested lists and dictionaries' values that may name a method or a space.

    Example:
        >>> list(names_in({"methods": ["parzc-dagger:mine", {"name": "gp", "members": 2}]}))
        ['parzc-dagger', 'mine', 'gp']
    """
    if isinstance(value, str):
        yield from value.split(":")
    elif isinstance(value, Mapping):
        yield from names_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from names_in(item)


def find_decorated(name: str) -> Callable[..., Any] | None:
    """Return the decorated function that a name stands for in this session, or None if there is none.

    That is the last one to be decorated, unless its variable has been deleted or given another function.
    """
    function = next((function for function in reversed(DECORATED) if function.__name__ == name), None)
    if function is None:
        in_main = vars(sys.modules["__main__"]).get(name)
        return in_main if _is_decorated_as(in_main, name) else None

    definition = inspect.unwrap(function)
    if getattr(definition, "__qualname__", None) != name:
        return function  # It was made inside another function or was renamed, so it has no global variable.
    namespace = getattr(definition, "__globals__", {name: function})
    if name not in namespace:
        return None
    current = namespace[name]
    if not callable(current) or inspect.unwrap(function, stop=lambda f: f is current) is current:
        return function
    if _is_decorated_as(current, name):
        return current  # Another decorator wraps it, or an earlier definition was put back.
    kind = getattr(function, ATTRIBUTE).kind
    raise HarnessError(
        f"{name} was defined again without @harness.{kind}. Put that above it, and above any other decorator."
    )


def forget(name: str) -> None:
    """Stop finding the functions of this name, unless the session's own variable still holds one."""
    DECORATED[:] = [function for function in DECORATED if function.__name__ != name]


def prepare_for_workers(function: Callable[..., Any]) -> SessionPlugin:
    """Take a function's fingerprint, which becomes its version, and a snapshot of it for the workers.

    Raises:
        HarnessError: If the function refers to something that cannot be pickled.
    """
    arguments = dict(getattr(function, ATTRIBUTE).arguments) if hasattr(function, ATTRIBUTE) else {}
    part_names = [name for name, argument in arguments.items() if callable(argument)]
    functions = [function, *(arguments[name] for name in part_names)]
    fingerprint = Fingerprint()
    try:
        fingerprint.add(functions)
        snapshot = Snapshot(functions, fingerprint.user_modules)
    except Exception as error:
        variables = " → ".join(fingerprint.variables[:5])
        cause = f"it reads {variables}: {error}" if variables else error
        raise PluginFunction(function).error(
            f"cannot be sent to a worker ({cause}). Make or import that object inside the function."
        ) from None
    for position, name in enumerate(part_names, start=1):
        arguments[name] = SnapshotFunction(snapshot, position)
    files_read = _files_of_modules(fingerprint.inner_imports)
    return SessionPlugin(
        PluginFunction(SnapshotFunction(snapshot, 0), fingerprint.hexdigest(), files_read), arguments
    )


def _is_decorated_as(value: Any, name: str) -> bool:
    return inspect.isfunction(value) and hasattr(value, ATTRIBUTE) and value.__name__ == name


def _files_of_modules(names: set[str]) -> Files:
    """Return the digests of the user's files that a worker reads when it imports these modules."""
    files: Files = {}
    # A relative import gives a name without its package. Its file is noted when a worker opens it.
    source = "\n".join(f"import {name}" for name in names if name and not name.startswith("."))
    for path in imported_from_search_path(source):
        note_file(files, path)
    return files
