"""Finds marked functions in users' files and installed packages, and registers them for one command."""

import importlib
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
from harness.plugins.marks import ATTRIBUTE
from harness.plugins.own import Own, blamed
from harness.plugins.proxies import as_proxy
from harness.plugins.rankers import as_ranker
from harness.plugins.rules import as_searcher
from harness.plugins.spaces import OwnSpace
from harness.proxies import PROXIES
from harness.rankers import RANKERS, SEQUENTIAL
from harness.searchers import SEARCHERS
from harness.spaces import SPACES

ENTRY_POINT_GROUP = "nas_harness.plugins"
MOST_MEGABYTES = 10
# Proxies come first, as rankers read them. The last entry is the registries that share its names.
ADAPTERS: dict[str, tuple[Callable[..., Any], list[Registry[Any]]]] = {
    "proxy": (as_proxy, [PROXIES, RANKERS, SEQUENTIAL]),
    "ranker": (as_ranker, [RANKERS, PROXIES, SEQUENTIAL]),
    "space": (OwnSpace, [SPACES]),
    "rule": (as_searcher, [SEARCHERS]),
}
_loaded: set[Path] = set()


@contextmanager
def plugged_in(files: Iterable[str | Path] = ()) -> Iterator[None]:
    """With the installed plug-ins and `files` registered. They go at the end, with any loaded meanwhile."""
    before = [(registry, dict(registry)) for _, (registry, *_) in ADAPTERS.values()]
    try:
        for name, plugin in _installed().items():
            try:
                _register_installed(plugin)
            except HarnessError as error:
                warn(f"the plug-in {name} is left out: {error}")
        for file in [files] if isinstance(files, str | Path) else files:
            load_file(user_path(file))
        yield
    finally:
        _loaded.clear()
        for registry, entries in before:
            registry.clear()
            registry.update(entries)


def load_file(path: Path) -> None:
    """Its functions travel to the workers by value, so these need no copy of the file."""
    if (path := path.resolve()) in _loaded:
        return
    source, module = read_text(path, MOST_MEGABYTES), ModuleType(f"nas_harness_plugin_{path.stem}")
    module.__file__ = str(path)
    with _importing_beside(module) as helpers, blamed(str(path)):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    if not (functions := _marked(module)):
        raise HarnessError(f"{path} has no function under @harness.proxy, .ranker(), .space() or .rule.")
    try:
        cloudpickle.dumps(functions)
    except Exception as error:
        raise HarnessError(
            f"{path} cannot be sent to a worker ({error}). Make that object inside the function."
        ) from None
    _register(functions, digest(source, _sources(helpers)))
    _loaded.add(path)


@contextmanager
def _importing_beside(module: ModuleType) -> Iterator[list[ModuleType]]:
    """Lets it import the files in its folder, and lists them. They are read afresh by the next load."""
    folder, helpers = Path(str(module.__file__)).parent, list[ModuleType]()
    known, path, cached = set(sys.modules), list(sys.path), sys.dont_write_bytecode
    sys.modules[module.__name__], sys.dont_write_bytecode = module, True
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield helpers
    finally:
        sys.path[:], sys.dont_write_bytecode = path, cached
        del sys.modules[module.__name__]
        for name, imported in sorted(sys.modules.items()):
            if _lies_in(folder, name, imported):
                helpers.append(imported if name in known else sys.modules.pop(name))


def _lies_in(folder: Path, name: str, module: Any) -> bool:
    """Whether its name leads to it from `folder`, as that of a package in a virtual environment does not."""
    spec, place = getattr(module, "__dict__", {}).get("__spec__"), folder.joinpath(*name.split("."))
    if spec is None or name.partition(".")[0] == "harness":
        return False
    return spec.origin == f"{place}.py" or str(place) in (spec.submodule_search_locations or ())


@cache
def _installed() -> dict[str, Any]:
    plugins = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            plugins[entry.name] = entry.load()
        except Exception as error:
            warn(f"the plug-in {entry.name} cannot be imported: {type(error).__name__}: {error}")
    return plugins


def _register_installed(plugin: Any) -> None:
    """`plugin` is a module, or one of its functions."""
    if not (functions := _marked(plugin)):
        raise HarnessError("it has no function under one of harness's decorators.")
    packages = {function.__module__.partition(".")[0] for function in functions}
    modules = [module for name, module in sorted(sys.modules.items()) if name.partition(".")[0] in packages]
    _register(functions, digest(_sources(modules)))


def _marked(plugin: Any) -> list[Callable[..., Any]]:
    values = vars(plugin).values() if isinstance(plugin, ModuleType) else [plugin]
    return list(dict.fromkeys(value for value in values if isfunction(value) and hasattr(value, ATTRIBUTE)))


def _sources(modules: list[ModuleType]) -> list[str]:
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    return [file.read_text(encoding="latin-1") for file in files if file.suffix == ".py" and file.is_file()]


def _register(functions: list[Callable[..., Any]], version: str) -> None:
    for kind, (adapt, registries) in ADAPTERS.items():
        for function in functions:
            own, mark = Own(function, version), getattr(function, ATTRIBUTE)
            if mark.kind == kind:
                if any(own.name in registry for registry in registries):
                    raise own.error("has a name that is taken. Rename the function.")
                registries[0][own.name] = adapt(own, **mark.options)
