"""Finds the plug-ins in files, installed packages and the session, and registers them for one command."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from inspect import isfunction
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.files import read_text, user_path
from harness.core.hashing import digest
from harness.core.registry import Registry
from harness.execution.reads import Files, note_file, noting_files
from harness.optimizers import OPTIMIZERS
from harness.plugins.decorators import ATTRIBUTE, apart_from_session
from harness.plugins.function import PluginFunction, blamed
from harness.plugins.import_scan import imported_from_search_path
from harness.plugins.optimizers import as_optimizer
from harness.plugins.proxies import as_proxy
from harness.plugins.rankers import as_ranker
from harness.plugins.rules import as_one_shot_method
from harness.plugins.session import find_decorated, forget, names_in, prepare_for_workers
from harness.plugins.snapshot import SnapshotFunction
from harness.plugins.sources import importing_beside, may_be_stale, source_texts
from harness.plugins.spaces import PluginSpace
from harness.proxies import PROXIES
from harness.rankers import RANKERS
from harness.spaces import SPACES

ENTRY_POINT_GROUP = "nas_harness.plugins"
MAX_MEGABYTES = 10


class PluginKind(NamedTuple):
    """A PluginKind says how the functions under one decorator are registered."""

    adapt: Callable[..., Any]
    """This turns a PluginFunction and the decorator's arguments into an entry of the registry."""
    registry: Registry[Any]
    is_taken: Callable[[str], bool]
    """This tells whether a name already means something where a suite could list this kind of plug-in."""


class InstalledPlugin(NamedTuple):
    """An InstalledPlugin is what an installed package's entry point leads to."""

    target: Any
    """The target is a module, or one of its functions."""
    version: str | None
    """The version is a digest of its code. It is None if its files may differ from what Python imported."""
    files_read: Files


def _is_taken_for_ranking(name: str) -> bool:
    """Return whether a proxy, a ranker or a sequential optimizer has this name already.

    A suite lists all three kinds together, so a new proxy or ranker may take the name of none.
    """
    is_sequential = name in OPTIMIZERS and OPTIMIZERS[name].is_sequential
    return name in PROXIES or name in RANKERS or is_sequential


# Proxies are registered first, because a ranker names the proxies that it reads.
PLUGIN_KINDS = {
    "proxy": PluginKind(as_proxy, PROXIES, _is_taken_for_ranking),
    "ranker": PluginKind(as_ranker, RANKERS, _is_taken_for_ranking),
    "space": PluginKind(PluginSpace, SPACES, SPACES.__contains__),
    "rule": PluginKind(as_one_shot_method, OPTIMIZERS, OPTIMIZERS.__contains__),
    "optimizer": PluginKind(as_optimizer, OPTIMIZERS, lambda name: name in PROXIES | RANKERS | OPTIMIZERS),
}

_loaded_files: set[Path] = set()
_registered: dict[tuple[str, str], PluginFunction] = {}
"""This holds each plug-in that is registered, by its kind and its name."""
_stale_modules: dict[str, ModuleType] = {}
"""These modules were taken out of `sys.modules` so that a plug-in imports them afresh. They go back later."""
_nesting_depth = 0


@contextmanager
def plugged_in(files: Iterable[str | Path] = (), mentioned: Any = ()) -> Iterator[None]:
    """Register the installed plug-ins and those in `files`, for the length of a `with` block.

    At the end, every registry is as it was before, so plug-ins that `load_file` added meanwhile go too.
    The blocks may nest, as when a plug-in calls `harness.build`.

    Args:
        files: The paths of Python files that hold decorated functions.
        mentioned: The caller's arguments that may name this session's functions, which are registered too.

    Example:
        >>> _ = Path("mine.py").write_text("import harness\\n@harness.proxy\\ndef one(model, x, y): return 1")
        >>> with plugged_in(["mine.py"]):
        ...     "one" in PROXIES
        True
        >>> "one" in PROXIES
        False
    """
    global _nesting_depth
    is_outermost = _nesting_depth == 0
    loaded_before = set() if is_outermost else set(_loaded_files)
    registered_before = {} if is_outermost else dict(_registered)
    entries_before = [(kind.registry, dict(kind.registry)) for kind in PLUGIN_KINDS.values()]
    if isinstance(files, str | Path):
        files = [files]
    _nesting_depth += 1
    try:
        if is_outermost:
            _register_installed_plugins()
        for file in files:
            load_file(user_path(file))
        load_session_functions(mentioned)
        yield
    finally:
        _nesting_depth -= 1
        _loaded_files.intersection_update(loaded_before)
        _registered.clear()
        _registered.update(registered_before)
        if is_outermost:
            sys.modules.update(_stale_modules)
            _stale_modules.clear()
        for registry, entries in entries_before:
            registry.clear()
            registry.update(entries)


def load_file(path: Path) -> None:
    """Run a user's file and register its decorated functions, unless the file is loaded already.

    The functions are pickled by value, so a worker needs no copy of the file.
    """
    path = path.resolve()
    if path in _loaded_files:
        return
    source = read_text(path, MAX_MEGABYTES)
    module = ModuleType(f"nas_harness_plugin_{path.stem}")
    module.__file__ = str(path)
    files_read: Files = {}
    with importing_beside(module, source, _stale_modules) as helper_modules:
        with blamed(str(path)), noting_files(files_read), apart_from_session():
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        # A module that was imported before, or that a function imports later, was not opened just now.
        for file in imported_from_search_path(source):
            note_file(files_read, file)

    functions = _decorated_functions(module)
    if not functions:
        raise HarnessError(
            f"{path} has no function under @harness.proxy, .ranker(), .space(), .rule or .optimizer."
        )
    try:
        cloudpickle.dumps(functions)
    except Exception as error:
        raise HarnessError(
            f"{path} cannot be sent to a worker ({error}). Make that object inside the function."
        ) from None
    _register(functions, digest(source, source_texts(helper_modules)), files_read)
    _loaded_files.add(path)


def load_session_functions(mentioned: Any, given: Iterable[Callable[..., Any]] = ()) -> None:
    """Register those functions of this Python session that a suite or a call asks for.

    Args:
        mentioned: Texts, in lists and dictionaries of any depth. Each that names a decorated function brings
            it in, unless a file or a package has a plug-in of that name.
        given: Decorated functions that were passed as objects. Their names stand for exactly these.
    """
    given = list(given)
    functions = list(given)
    names = list(names_in([mentioned, [_mark_arguments(function) for function in given]]))
    known_names = {function.__name__ for function in given}
    for name in names:  # The loop reaches the added names too, which are the proxies that a ranker reads.
        if name not in known_names and (function := find_decorated(name)):
            functions.append(function)
            names += names_in(_mark_arguments(function))
        known_names.add(name)
    for kind_name in PLUGIN_KINDS:
        for function in functions:
            if getattr(function, ATTRIBUTE).kind == kind_name:
                _register_from_session(function, kind_name, is_given=function in given)


def _mark_arguments(function: Callable[..., Any]) -> dict[str, Any]:
    return getattr(function, ATTRIBUTE).arguments


def _register_from_session(function: Callable[..., Any], kind_name: str, is_given: bool) -> None:
    """Register a session's function, unless it is registered already, or a file's plug-in has its name.

    `is_given` says that the user passed the function itself, so that no other may stand in for it.
    """
    name = function.__name__
    namesake = _registered.get((kind_name, name))
    if namesake is None:
        if PLUGIN_KINDS[kind_name].is_taken(name):
            forget(name)  # Otherwise it would block the method that owns the name until Python ends.
            raise PluginFunction(function).error(
                f"has a name that is taken. Rename the function, and run `del {name}`."
            )
        _add_to_registry(kind_name, *prepare_for_workers(function))
    elif isinstance(namesake.function, SnapshotFunction):
        if namesake.function.original is not function:
            raise HarnessError(f"two different functions are called {name}. Rename one.")
    elif is_given:
        raise namesake.error("has the name of a function that you passed. Rename one, or drop the file.")
    elif Path(namesake.file).resolve() != Path(PluginFunction(function).file).resolve():
        warn(str(namesake.error("is used, and not the function of that name in this Python session.")))


def _register_installed_plugins() -> None:
    """Register each installed plug-in. A faulty one gives only a warning, so that it blocks no command."""
    for name, plugin in _installed_plugins().items():
        try:
            _register_installed(plugin)
        except HarnessError as error:
            warn(f"the plug-in {name} is left out: {error}")


@cache
def _installed_plugins() -> dict[str, InstalledPlugin]:
    """Import the installed plug-ins, once in each process, and return them by their entry points' names."""
    plugins = {}
    imported_before = list(sys.modules.values())
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        files_read: Files = {}
        try:
            with noting_files(files_read), apart_from_session():
                target = entry_point.load()
            modules = _package_modules(target)
        except Exception as error:
            warn(f"the plug-in {entry_point.name} cannot be imported: {type(error).__name__}: {error}")
            continue
        is_stale = may_be_stale(module for module in modules if module in imported_before)
        version = None if is_stale else digest(source_texts(modules))
        plugins[entry_point.name] = InstalledPlugin(target, version, files_read)
    return plugins


def _register_installed(plugin: InstalledPlugin) -> None:
    """Register the decorated functions of an installed package, unless its files have changed.

    Results are keyed by a hash of those files, so they must still hold the code that Python imported. A
    `version` of None means that this was in doubt from the start.
    """
    functions = _decorated_functions(plugin.target)
    if not functions:
        raise HarnessError("it has no function under one of harness's decorators.")
    modules = _package_modules(plugin.target)
    if plugin.version is None or (may_be_stale(modules) and digest(source_texts(modules)) != plugin.version):
        raise HarnessError("its files have changed since Python began. Restart Python.")
    _register(functions, plugin.version, plugin.files_read)


def _package_modules(target: Any) -> list[ModuleType]:
    """Return all imported modules of the top-level packages that define the target's decorated functions."""
    packages = {function.__module__.partition(".")[0] for function in _decorated_functions(target)}
    return [module for name, module in sorted(sys.modules.items()) if name.partition(".")[0] in packages]


def _decorated_functions(target: Any) -> list[Callable[..., Any]]:
    """Return the decorated functions of a module, each once. The target may also be a single function."""
    values = vars(target).values() if isinstance(target, ModuleType) else [target]
    return list(dict.fromkeys(value for value in values if isfunction(value) and hasattr(value, ATTRIBUTE)))


def _register(functions: list[Callable[..., Any]], version: str, files_read: Files) -> None:
    """Add each decorated function to the registry of its kind, or raise if its name is taken.

    `version` is the hash of the plug-in's source, and `files_read` are the files that it read while loading.
    The kinds go in order, so that a proxy is registered before a ranker that names it.
    """
    for kind_name, kind in PLUGIN_KINDS.items():
        for function in functions:
            mark = getattr(function, ATTRIBUTE)
            if mark.kind != kind_name:
                continue
            plugin = PluginFunction(function, version, files_read)
            if kind.is_taken(plugin.name):
                raise plugin.error("has a name that is taken. Rename the function.")
            _add_to_registry(kind_name, plugin, mark.arguments)


def _add_to_registry(kind_name: str, plugin: PluginFunction, arguments: dict[str, Any]) -> None:
    """Adapt a function to its kind's contract under its decorator's `arguments`, and register it."""
    kind = PLUGIN_KINDS[kind_name]
    kind.registry[plugin.name] = kind.adapt(plugin, **arguments)
    _registered[kind_name, plugin.name] = plugin
