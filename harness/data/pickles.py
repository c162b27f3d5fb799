"""Reading other people's pickles without running their code."""

import pickle
from collections.abc import Collection
from typing import IO, Any


class Inert:
    """Takes the place of a pickled object's class, and only holds its attributes."""


class _Unpickler(pickle.Unpickler):
    inert: Collection[str]

    def find_class(self, module: str, name: str) -> type:
        if f"{module}.{name}" in self.inert:
            return Inert
        raise pickle.UnpicklingError(f"the pickle asks for {module}.{name}, which is not allowed")


def load_restricted(file: IO[bytes], inert: Collection[str]) -> Any:
    """Plain values load as they are, the classes named in `inert` as `Inert`, and nothing else at all."""
    unpickler = _Unpickler(file)
    unpickler.inert = inert
    return unpickler.load()
