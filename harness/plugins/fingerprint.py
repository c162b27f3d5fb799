"""Hashes a function as it is in memory: its code, and every helper and value that it refers to.

A function from a notebook has no file to hash, and its text would not show the global values that it reads.
Its pickle holds them all, but is no use as a key, because it also holds line numbers, memory addresses and
the arbitrary order of sets. So this module follows the same references as cloudpickle, and leaves those out.

Where two values might differ, their fingerprints do. At worst, a result is then computed twice.
"""

import dis
import functools
import hashlib
import pickle
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from harness.execution.reads import is_user_file

CachedFunction: type = type(functools.cache(len))
"""This is the type of a function under `functools.cache` or `functools.lru_cache`."""
PICKLE_PROTOCOL = 4
"""Under this protocol, an array gives its content as plain bytes."""
HEAP_TYPE_FLAG = 1 << 9
"""A class without this flag is compiled into Python or into an extension."""
CODE_FIELDS = (
    "co_argcount",
    "co_cellvars",
    "co_code",
    "co_consts",
    "co_exceptiontable",
    "co_flags",
    "co_freevars",
    "co_kwonlyargcount",
    "co_names",
    "co_posonlyargcount",
    "co_varnames",
)
"""These fields say what compiled code does. The others say where it was written."""
CLASS_BOOKKEEPING = {
    "__annotations__",
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__slotnames__",
    "__weakref__",
    "_abc_impl",
}
"""Python adds these attributes to a class, some of them only once the class has been used."""
MODULE_BOOKKEEPING = {"__builtins__", "__cached__", "__loader__", "__spec__", "__warningregistry__"}


def is_users_module(module: ModuleType) -> bool:
    """Tell whether a module is the session's own or the user's source, and not part of a library."""
    if module.__name__ == "__main__" or module.__name__ not in sys.modules:
        return True
    file = vars(module).get("__file__")
    if file is None:  # It is built in, or is a folder without an __init__.py.
        return any(is_user_file(Path(folder).absolute()) for folder in vars(module).get("__path__", ()))
    path = Path(file).absolute()
    return path.suffix == ".py" and is_user_file(path) and path.is_file()


def module_contents(module: ModuleType) -> dict[str, Any]:
    """Return a module's variables, without those that the import system keeps there."""
    return {name: value for name, value in vars(module).items() if name not in MODULE_BOOKKEEPING}


class Fingerprint:
    """A Fingerprint is a hash of values, which is the same in every process of one version of Python.

    The user's functions, classes and modules count by their content, and a library's by their names.

    Attributes:
        user_modules: The names of the user's modules that define the functions and classes that were met.
        inner_imports: The names that import statements inside those functions refer to.
        variables: The names of the variables that lead to the value being read. If `add` raises, they show
            where the fault is.

    Example:
        >>> def fingerprint(source):
        ...     namespace = {}
        ...     exec(source, namespace)
        ...     return Fingerprint().add(namespace["f"]).hexdigest()
        >>> first = fingerprint("SCALE = 2\\ndef f(x): return SCALE * x")
        >>> first == fingerprint("OTHER = 5\\nSCALE = 2\\ndef f(x): return SCALE * x  # Doubled.")
        True
        >>> first == fingerprint("SCALE = 3\\ndef f(x): return SCALE * x")
        False
    """

    def __init__(self) -> None:
        self.user_modules: set[str] = set()
        self.inner_imports: set[str] = set()
        self.variables: list[str] = []
        self._hash = hashlib.sha256(sys.implementation.cache_tag.encode())  # Bytecode differs by version.
        self._visited: dict[int, tuple[int, Any]] = {}
        """By its id, each object has its number, and is kept alive so that no other object gets that id."""

    def hexdigest(self) -> str:
        """Return 128 bits of the hash, in hexadecimal."""
        return self._hash.hexdigest()[:32]

    def add(self, value: Any) -> "Fingerprint":
        """Add a value and all that it refers to. One that cannot be pickled raises what pickle would."""
        kind = type(value)
        if value is None or kind in (bool, int, float, complex, str):
            self._write(kind.__name__, repr(value).encode())
        elif kind is bytes:
            self._write("bytes", value)
        elif kind is tuple:
            self._add_all("tuple", value)
        elif kind is frozenset:
            self._add_all("frozenset", sorted(value, key=repr))
        elif kind is CodeType:
            self._add_all("code", [getattr(value, field) for field in CODE_FIELDS])
        elif name := _name_in_library(value):
            self._write("library", name.encode())
        elif id(value) in self._visited:
            # This ends cycles, and tells one shared object from two equal ones.
            self._add_all("visited", [self._visited[id(value)][0]])
        else:
            self._visited[id(value)] = len(self._visited), value
            self._add_object(value)
        return self

    def _add_object(self, value: Any) -> None:
        """Add the content of an object that has not been met before."""
        kind = type(value)
        torch = sys.modules.get("torch")  # There are no tensors unless it has been imported.
        if kind is list:
            self._add_all("list", value)
        elif kind is dict:
            self._add_all("dict", value.items())
        elif kind is set:
            self._add_all("set", sorted(value, key=repr))
        elif kind is bytearray:
            self._write("bytearray", bytes(value))
        elif kind is FunctionType:
            self._add_function(value)
        elif kind is CachedFunction:
            self._add_all("cached", [value.__wrapped__, value.cache_parameters()])
        elif kind is TypeVar:
            self._add_all("type variable", [value.__name__])
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, Enum):
            self._add_all("member", [kind, value.name, value.value])
        elif isinstance(value, ModuleType):
            self._add_variables("module", module_contents(value))
        elif torch and torch.is_storage(value):  # Its pickle holds its address.
            with warnings.catch_warnings(action="ignore"):  # Typed storages are deprecated, but still used.
                content = torch.empty(0, dtype=torch.uint8).set_(value.untyped().cpu())
                self._add_all("storage", [getattr(value, "dtype", None), content.numpy().tobytes()])
        else:
            self._add_as_pickled(value)

    def _add_function(self, function: FunctionType) -> None:
        """Add a function's code, its defaults and attributes, and the outer variables that it reads."""
        self.user_modules.add(function.__module__)
        self._add_all(
            "function",
            [
                function.__name__,
                function.__code__,
                function.__defaults__,
                function.__kwdefaults__,
                function.__annotations__,
                vars(function),
            ],
        )
        global_names = set()
        imported = ""
        for instruction in _instructions(function.__code__):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                global_names.add(instruction.argval)
            elif instruction.opname == "IMPORT_NAME":
                imported = instruction.argval
                self.inner_imports.add(imported)
            elif instruction.opname == "IMPORT_FROM":
                self.inner_imports.add(f"{imported}.{instruction.argval}")
        namespace = function.__globals__
        self._add_variables("globals", {name: namespace[name] for name in global_names & namespace.keys()})
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._add_variables("closure", dict(cells))

    def _add_class(self, cls: type) -> None:
        self.user_modules.add(cls.__module__)
        self._add_all("class", [cls.__name__, type(cls), cls.__bases__])
        attributes = {name: value for name, value in vars(cls).items() if name not in CLASS_BOOKKEEPING}
        self._add_variables("attributes", attributes)

    def _add_as_pickled(self, value: Any) -> None:
        """Add the parts from which pickle would rebuild an object, such as its class and its attributes."""
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        parts = reducer(value) if reducer else value.__reduce_ex__(PICKLE_PROTOCOL)
        if not isinstance(parts, str):
            self._add_all("object", [list(part) if isinstance(part, Iterator) else part for part in parts])
        elif getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError(f"a {type(value).__name__} can be pickled only by its name")
        else:
            self._write("named", pickle.dumps(value, PICKLE_PROTOCOL))

    def _add_variables(self, tag: str, variables: Mapping[str, Any]) -> None:
        """Add names and their values, in an order that does not depend on which was defined first."""
        self._add_all(tag, sorted(variables))
        for name in sorted(variables):
            self.variables.append(name)
            self.add(variables[name])
            self.variables.pop()

    def _add_all(self, tag: str, values: Iterable[Any]) -> None:
        self._write(tag)
        for value in values:
            self.add(value)
        self._write("end")

    def _write(self, tag: str, content: bytes = b"") -> None:
        """Hash some bytes with their length, so that they cannot run into those that follow."""
        self._hash.update(f"{tag} {len(content)}:".encode())
        self._hash.update(content)


def _name_in_library(value: Any) -> str | None:
    """Return the name by which a worker imports a library's module, class or function, or else None."""
    if isinstance(value, ModuleType):
        return None if is_users_module(value) else value.__name__
    if not (isinstance(value, type) or type(value) in (FunctionType, CachedFunction)):
        return None
    name = f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, type) and not value.__flags__ & HEAP_TYPE_FLAG:
        return name
    module = sys.modules.get(value.__module__)
    if module is None or is_users_module(module):
        return None
    # What a library makes on request, such as a closure, cannot be imported and may hold the user's values.
    found: Any = module
    for attribute in value.__qualname__.split("."):
        found = getattr(found, attribute, None)
    return name if found is value else None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of some code, and of the functions, classes and comprehensions within it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
