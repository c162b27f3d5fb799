"""The code behind a plug-in. What is hashed into its results' keys must be what runs."""

import ast
import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import psutil

from harness.execution.reads import is_users_own

CLOCK_SLACK_SECONDS = 2


def sources(modules: Iterable[ModuleType]) -> list[str]:
    return [file.read_text(encoding="latin-1") for file in _files(modules)]


def may_be_stale(modules: Iterable[ModuleType]) -> bool:
    """Whether a file of theirs was written since this process began, and so perhaps since its import."""
    began = psutil.Process().create_time() - CLOCK_SLACK_SECONDS
    return any(file.stat().st_mtime > began for file in _files(modules))


@contextmanager
def importing_beside(
    module: ModuleType, source: str, set_aside: dict[str, ModuleType]
) -> Iterator[list[ModuleType]]:
    """Lets it import the files in its folder, and lists them. They are read afresh by the next load.

    Earlier imports of its helpers, in its folder or elsewhere, move to `set_aside` if they may be stale.
    """
    folder, helpers = Path(str(module.__file__)).parent, list[ModuleType]()
    _set_aside_if_stale(_modules_in(folder), set_aside)
    _set_aside_if_stale(_modules_named_in(source), set_aside)
    known, path, usual_folders, finder = set(sys.modules), list(sys.path), _own_search_path(), _FromSource()
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(folder))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    importlib.invalidate_caches()
    try:
        yield helpers
    finally:
        added_folders = _own_search_path() - usual_folders
        sys.path[:] = path
        sys.meta_path.remove(finder)
        del sys.modules[module.__name__]
        beside = _modules_in(folder)
        helpers += [its if name in known else sys.modules.pop(name) for name, its in beside.items()]
        # Workers do not search the folders that it added, so what came from there must travel by value.
        for name in _modules_found_in(added_folders).keys() - known:
            del sys.modules[name]
    helpers += map(
        _unread, sorted(_named_in(source, folder) - {*_files(helpers), Path(str(module.__file__))})
    )


def _set_aside_if_stale(modules: dict[str, ModuleType], set_aside: dict[str, ModuleType]) -> None:
    if may_be_stale(modules.values()):
        for name in modules:
            set_aside.setdefault(name, sys.modules.pop(name))


class _FromSource:
    """Python trusts its bytecode if the file has the same size and second, as after a quick edit."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not (spec and isinstance(spec.loader, SourceFileLoader) and is_users_own(Path(spec.loader.path))):
            return None
        spec.loader = _Compiling(name, spec.loader.path)
        return spec


class _Compiling(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def imported_from_search_path(source: str) -> set[Path]:
    """The user's own modules that `source` imports, directly or not, from any folder in `sys.path`."""
    return {file for folder in _own_search_path() for file in _named_in(source, folder)}


def _own_search_path() -> set[Path]:
    return {folder for entry in sys.path if is_users_own(folder := Path(entry).resolve())}


def _modules_named_in(source: str) -> dict[str, ModuleType]:
    """The modules in `sys.modules` that come from `imported_from_search_path`."""
    named = {file.resolve() for file in imported_from_search_path(source)}
    return {
        name: module
        for name, module in _modules_found_in(_own_search_path()).items()
        if any(file.resolve() in named for file in _files([module]))
    }


def _modules_found_in(folders: set[Path]) -> dict[str, ModuleType]:
    """The modules that Python found through these folders, however `sys.path` spelt them."""
    found = {}
    for name, module in _candidates_in(folders):
        if spec := getattr(module, "__spec__", None):
            places = {folder.joinpath(*name.split(".")) for folder in folders}
            homes = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
            if any(Path(home).resolve() in places for home in homes):
                found[name] = module
    return found


def _candidates_in(folders: set[Path]) -> list[tuple[str, ModuleType]]:
    """The imported modules, in order, whose package has the name of something in one of `folders`."""
    names = {path.stem for folder in folders for path in folder.glob("*")} - {"harness"}
    return sorted(item for item in list(sys.modules.items()) if item[0].partition(".")[0] in names)


def _named_in(source: str, folder: Path) -> set[Path]:
    """The files of the folder that it or they import anywhere, within a function too."""
    found, waiting = set[Path](), [(source.encode(), folder)]
    while waiting:
        code, home = waiting.pop()
        for place in _imported(code, home, folder):
            for file in {place.with_suffix(".py"), place / "__init__.py"} - found:
                if file.is_file():
                    found.add(file)
                    waiting.append((file.read_bytes(), file.parent))
    return found


def _imported(code: bytes, home: Path, folder: Path) -> Iterator[Path]:
    """Where each module and package that it imports would lie. The code itself lies in `home`."""
    with suppress(SyntaxError):  # Its import will say so.
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, stem = getattr(node, "level", 0), getattr(node, "module", None) or ""
                root = [folder, home, *home.parents][min(level, len(home.parts))]
                for alias in node.names:
                    parts = [part for part in f"{stem}.{alias.name}".split(".") if part]
                    if parts[0] != "harness":
                        yield from (root.joinpath(*parts[: n + 1]) for n in range(len(parts)))


def _unread(file: Path) -> ModuleType:
    module = ModuleType(file.stem)
    module.__file__ = str(file)
    return module


def _modules_in(folder: Path) -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in _candidates_in({folder})
        if _lies_in(folder, name, getattr(module, "__dict__", {}).get("__spec__"))
    }


def _lies_in(folder: Path, name: str, spec: ModuleSpec | None) -> bool:
    """Whether its name leads to it from `folder`, as that of a package in a virtual environment does not."""
    if spec is None:
        return False
    place = folder.joinpath(*name.split("."))
    return spec.origin == f"{place}.py" or str(place) in (spec.submodule_search_locations or ())


def _files(modules: Iterable[ModuleType]) -> list[Path]:
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    return [file for file in files if file.suffix == ".py" and file.is_file()]
