"""Controls how a plug-in imports its helper modules, so that the code hashed into keys is the code that runs.

Python caches modules in `sys.modules` and as bytecode. Either cache could serve a helper's old code after the
user has edited its file.
"""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import psutil

from harness.execution.reads import is_user_file
from harness.plugins.import_scan import imported_from_folder, imported_from_search_path, user_search_path
from harness.plugins.module_copy import SelfPicklingModule

CLOCK_SLACK_SECONDS = 2
"""The times of files and of a process's start may disagree by this much."""


def source_texts(modules: Iterable[ModuleType]) -> list[str]:
    """Return the text of each module's file, for hashing. Latin-1 can decode any bytes."""
    return [file.read_text(encoding="latin-1") for file in _source_files(modules)]


def may_be_stale(modules: Iterable[ModuleType]) -> bool:
    """Return whether a module's file was written after this process began, and so perhaps after import."""
    process_start = psutil.Process().create_time() - CLOCK_SLACK_SECONDS
    return any(file.stat().st_mtime > process_start for file in _source_files(modules))


@contextmanager
def importing_beside(
    plugin: ModuleType, source: str, stale_modules: dict[str, ModuleType]
) -> Iterator[list[ModuleType]]:
    """Let a plug-in import the modules in its own folder, while its code runs in the `with` block.

    Those that it imports leave `sys.modules` afterwards. So they are pickled by value for the workers, and
    the next load reads them afresh.

    Args:
        plugin: The plug-in's module, which has its `__file__`.
        source: The plug-in's text.
        stale_modules: Helpers that were imported earlier, from any folder, move here from `sys.modules` if
            their files may have changed since. The caller puts them back.

    Yields:
        A list that, once the block has ended, holds the helper modules in the plug-in's folder.
    """
    plugin_file = Path(str(plugin.__file__))
    folder = plugin_file.parent
    _remove_if_stale(_loaded_modules_in(folder), stale_modules)
    _remove_if_stale(_loaded_modules_imported_by(source), stale_modules)

    modules_before = set(sys.modules)
    path_before = list(sys.path)
    user_folders_before = user_search_path()
    finder = _SourceOnlyFinder()
    sys.modules[plugin.__name__] = plugin
    sys.path.insert(0, str(folder))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    importlib.invalidate_caches()

    helpers: list[ModuleType] = []
    try:
        yield helpers
    finally:
        added_folders = user_search_path() - user_folders_before
        sys.path[:] = path_before
        sys.meta_path.remove(finder)
        del sys.modules[plugin.__name__]
        for name, helper in _loaded_modules_in(folder).items():
            helpers.append(helper)
            if name not in modules_before:
                _detach(name)
        # Workers do not search the folders that the plug-in added, so modules from there must go by value.
        for name in _loaded_modules_found_through(added_folders).keys() - modules_before:
            _detach(name)

    # A helper that is imported inside a function has not been loaded yet, but belongs in the key too.
    unloaded_files = imported_from_folder(source, folder) - {*_source_files(helpers), plugin_file}
    helpers += [_placeholder_module(file) for file in sorted(unloaded_files)]


def _detach(name: str) -> None:
    """Take a helper out of `sys.modules`, so that it goes to workers by value."""
    module = sys.modules.pop(name)
    if type(module) is ModuleType:
        module.__class__ = SelfPicklingModule


def _remove_if_stale(modules: dict[str, ModuleType], removed: dict[str, ModuleType]) -> None:
    """If any of these modules may be stale, move all from `sys.modules` to `removed`: they may be linked."""
    if may_be_stale(modules.values()):
        for name in modules:
            removed.setdefault(name, sys.modules.pop(name))


class _SourceOnlyFinder:
    """This import finder has the user's modules compiled from their source, and leaves others to Python.

    Python trusts cached bytecode if the file's size and second of change match, as after a quick edit.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Have a user's module loaded from its source, never from bytecode, which may predate an edit.

        For any other module, return None, which leaves it to Python's own finders.
        """
        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        if not is_user_file(Path(spec.loader.path)):
            return None
        spec.loader = _SourceOnlyLoader(name, spec.loader.path)
        return spec


class _SourceOnlyLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile the module's source, ignoring any cached bytecode."""
        return self.source_to_code(self.get_data(self.path), self.path)


def _loaded_modules_imported_by(source: str) -> dict[str, ModuleType]:
    """Return, by name, the user's modules in `sys.modules` that `source` imports, directly or not."""
    imported_files = {file.resolve() for file in imported_from_search_path(source)}
    modules = {}
    for name, module in _loaded_modules_found_through(user_search_path()).items():
        if any(file.resolve() in imported_files for file in _source_files([module])):
            modules[name] = module
    return modules


def _loaded_modules_found_through(folders: set[Path]) -> dict[str, ModuleType]:
    """Return, by name, the modules that Python found through these folders, however `sys.path` spelt them."""
    modules = {}
    for name, module in _loaded_modules_named_like_contents(folders):
        spec = getattr(module, "__spec__", None)
        if spec is None:
            continue
        expected_locations = {folder.joinpath(*name.split(".")) for folder in folders}
        # A package lies in its folders, and a plain module at its file's path without the suffix.
        locations = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
        if any(Path(location).resolve() in expected_locations for location in locations):
            modules[name] = module
    return modules


def _loaded_modules_in(folder: Path) -> dict[str, ModuleType]:
    """Return, by name, the modules in `sys.modules` whose dotted name is their path within `folder`.

    A package of a virtual environment inside the folder is thus left out.
    """
    modules = {}
    for name, module in _loaded_modules_named_like_contents({folder}):
        # Reading `__dict__` does not run the `__getattr__` of a lazy module.
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if spec is None:
            continue
        location = folder.joinpath(*name.split("."))
        if spec.origin == f"{location}.py" or str(location) in (spec.submodule_search_locations or ()):
            modules[name] = module
    return modules


def _loaded_modules_named_like_contents(folders: set[Path]) -> list[tuple[str, ModuleType]]:
    """Return the sorted items of `sys.modules` whose top-level package is named like a file in the folders.

    This is a quick first filter, which spares its callers a look at thousands of modules.
    """
    stems = {path.stem for folder in folders for path in folder.glob("*")} - {"harness"}
    loaded = list(sys.modules.items())
    return sorted((name, module) for name, module in loaded if name.partition(".")[0] in stems)


def _placeholder_module(file: Path) -> ModuleType:
    """Return an empty module that only points to its file, which is all that hashing needs."""
    module = ModuleType(file.stem)
    module.__file__ = str(file)
    return module


def _source_files(modules: Iterable[ModuleType]) -> list[Path]:
    """Return the existing .py file of each module that has one."""
    files = [Path(str(module.__file__)) for module in modules if getattr(module, "__file__", None)]
    return [file for file in files if file.suffix == ".py" and file.is_file()]
