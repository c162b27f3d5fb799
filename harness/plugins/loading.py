"""Finds marked functions in users' files and installed packages, and registers them for one command."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from inspect import isfunction
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.files import read_text, user_path
from harness.core.hashing import digest
from harness.core.registry import Registry
from harness.execution.reads import Files, note_file, noting_files
from harness.optimizers import OPTIMIZERS
from harness.optimizers.sequential import SEQUENTIAL
from harness.plugins.decorators import ATTRIBUTE
from harness.plugins.function import PluginFunction, blamed
from harness.plugins.proxies import as_proxy
from harness.plugins.rankers import as_ranker
from harness.plugins.rules import as_searcher
from harness.plugins.sources import imported_from_search_path, importing_beside, may_be_stale, sources
from harness.plugins.spaces import PluginSpace
from harness.proxies import PROXIES
from harness.rankers import RANKERS
from harness.spaces import SPACES

ENTRY_POINT_GROUP = "nas_harness.plugins"
MAX_MEGABYTES = 10
# Proxies come first, as rankers read them. The last entry is the registries that share its names.
ADAPTERS: dict[str, tuple[Callable[..., Any], list[Registry[Any]]]] = {
    "proxy": (as_proxy, [PROXIES, RANKERS, SEQUENTIAL]),
    "ranker": (as_ranker, [RANKERS, PROXIES, SEQUENTIAL]),
    "space": (PluginSpace, [SPACES]),
    "rule": (as_searcher, [OPTIMIZERS]),
}
_loaded: set[Path] = set()
_set_aside: dict[str, ModuleType] = {}
_depth = 0


@contextmanager
def plugged_in(files: Iterable[str | Path] = ()) -> Iterator[None]:
    """With the installed plug-ins and `files` registered. They go at the end, with any loaded meanwhile.

    It nests, as when a plug-in calls `harness.build`.
    """
    global _depth
    _depth, loaded_outside = _depth + 1, set(_loaded) if _depth else set()
    before = [(registry, dict(registry)) for _, (registry, *_) in ADAPTERS.values()]
    try:
        for name, (plugin, version, reads) in _installed().items() if _depth == 1 else ():
            try:
                _register_installed(plugin, version, reads)
            except HarnessError as error:
                warn(f"the plug-in {name} is left out: {error}")
        for file in [files] if isinstance(files, str | Path) else files:
            load_file(user_path(file))
        yield
    finally:
        _depth -= 1
        _loaded.intersection_update(loaded_outside)
        if not _depth:
            sys.modules.update(_set_aside)
            _set_aside.clear()
        for registry, entries in before:
            registry.clear()
            registry.update(entries)


def load_file(path: Path) -> None:
    """Its functions travel to the workers by value, so these need no copy of the file."""
    if (path := path.resolve()) in _loaded:
        return
    source, module = read_text(path, MAX_MEGABYTES), ModuleType(f"nas_harness_plugin_{path.stem}")
    module.__file__ = str(path)
    reads: Files = {}
    with importing_beside(module, source, _set_aside) as helpers:
        with blamed(str(path)), noting_files(reads):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        # A module that was imported before, or that a function imports later, was not opened just now.
        for file in imported_from_search_path(source):
            note_file(reads, file)
    if not (functions := _marked(module)):
        raise HarnessError(f"{path} has no function under @harness.proxy, .ranker(), .space() or .rule.")
    try:
        cloudpickle.dumps(functions)
    except Exception as error:
        raise HarnessError(
            f"{path} cannot be sent to a worker ({error}). Make that object inside the function."
        ) from None
    _register(functions, digest(source, sources(helpers)), reads)
    _loaded.add(path)


@cache
def _installed() -> dict[str, tuple[Any, str | None, Files]]:
    """Import the installed plug-ins.

    Each comes with a digest of its code, or None if that cannot be known, and with the files that it read.
    """
    plugins, imported = {}, list(sys.modules.values())
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        reads: Files = {}
        try:
            with noting_files(reads):
                plugin = entry.load()
            modules = _packages_of(plugin)
        except Exception as error:
            warn(f"the plug-in {entry.name} cannot be imported: {type(error).__name__}: {error}")
            continue
        stale = may_be_stale(module for module in modules if module in imported)
        plugins[entry.name] = plugin, None if stale else digest(sources(modules)), reads
    return plugins


def _register_installed(plugin: Any, version: str | None, reads: Files) -> None:
    """`plugin` is a module, or one of its functions."""
    if not (functions := _marked(plugin)):
        raise HarnessError("it has no function under one of harness's decorators.")
    if version is None or (
        may_be_stale(modules := _packages_of(plugin)) and digest(sources(modules)) != version
    ):
        raise HarnessError("its files have changed since Python began. Restart Python.")
    _register(functions, version, reads)


def _packages_of(plugin: Any) -> list[ModuleType]:
    packages = {function.__module__.partition(".")[0] for function in _marked(plugin)}
    return [module for name, module in sorted(sys.modules.items()) if name.partition(".")[0] in packages]


def _marked(plugin: Any) -> list[Callable[..., Any]]:
    values = vars(plugin).values() if isinstance(plugin, ModuleType) else [plugin]
    return list(dict.fromkeys(value for value in values if isfunction(value) and hasattr(value, ATTRIBUTE)))


def _register(functions: list[Callable[..., Any]], version: str, reads: Files) -> None:
    for kind, (adapt, registries) in ADAPTERS.items():
        for function in functions:
            own, mark = PluginFunction(function, version, reads), getattr(function, ATTRIBUTE)
            if mark.kind == kind:
                if any(own.name in registry for registry in registries):
                    raise own.error("has a name that is taken. Rename the function.")
                registries[0][own.name] = adapt(own, **mark.options)
