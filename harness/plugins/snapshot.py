"""Pickles a session's function once, as it is when its fingerprint is taken, for all the tasks that call it.

The user's own modules go by value too. A worker that imported them would miss a value that the session has
set, such as `config.SCALE = 2`, and would see an edit that the session has not imported.
"""

import functools
import io
import pickle
import sys
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, Self

import cloudpickle

from harness.plugins.fingerprint import CachedFunction, is_users_module, module_contents
from harness.plugins.module_copy import reduce_module


class Snapshot:
    """A Snapshot holds a plug-in's functions and their pickle. In one pickle, they share their globals."""

    def __init__(self, functions: Sequence[Callable[..., Any]], module_names: Iterable[str]) -> None:
        """Pickle the functions. Those of the named modules that are the user's are pickled by value."""
        self.functions = functions
        names = (set(module_names) & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
        modules = [sys.modules[name] for name in names if is_users_module(sys.modules[name])]
        file = io.BytesIO()
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(file).dump(functions)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
        self._pickled = file.getvalue()

    def __getstate__(self) -> bytes:
        return self._pickled

    def __setstate__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self.functions = pickle.loads(pickled)


class SnapshotFunction:
    """A SnapshotFunction acts as one function of a snapshot, and reaches a worker as part of the snapshot."""

    def __init__(self, snapshot: Snapshot, position: int) -> None:
        self._snapshot = snapshot
        self._position = position
        self.__name__ = type(self.original).__name__  # This stays if the original has no name of its own.
        functools.update_wrapper(self, self.original, updated=())

    @property
    def original(self) -> Callable[..., Any]:
        """Return the user's function or, on a worker, the copy of it."""
        return self._snapshot.functions[self._position]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.original(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return SnapshotFunction, (self._snapshot, self._position)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return the same object, as for a function. Unpickling here would overwrite the user's classes."""
        return self


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """This pickler also takes by value the user's modules and cached functions, which cloudpickle names."""

    def reducer_override(self, value: Any) -> Any:
        """Say how to rebuild a value, in the form that `__reduce__` returns."""
        if isinstance(value, ModuleType) and is_users_module(value):
            return reduce_module(value, module_contents(value))
        if type(value) is CachedFunction:
            cached: Any = value
            module = sys.modules.get(cached.__module__)
            if module is None or is_users_module(module):
                return _with_cache, (cached.__wrapped__, cached.cache_parameters())
        return super().reducer_override(value)


def _with_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)
