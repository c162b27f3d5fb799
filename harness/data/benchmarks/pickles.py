"""Reading other people's pickles without running their code."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import IO, Any

import numpy as np


class Inert:
    """Takes the place of a pickled object's class, and only holds its attributes."""


class _Absorbing:
    """Takes the place of any class or function, and keeps nothing."""

    def __init__(self, *_: object) -> None:
        pass

    def __call__(self, *_: object) -> "_Absorbing":
        return self

    def __setstate__(self, _: object) -> None:
        pass


def load_restricted(file: IO[bytes], inert: Collection[str]) -> Any:
    """Plain values load as they are, the classes named in `inert` as `Inert`, and nothing else at all."""
    return _load(file, dict.fromkeys(inert, Inert).get)


def load_numbers(data: bytes) -> Any:
    """Plain values, ordered dictionaries, and NumPy's numbers and arrays."""
    allowed = {
        "collections.OrderedDict": OrderedDict,
        "numpy.dtype": np.dtype,
        "numpy.ndarray": Inert,
        "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, dtype).item(),
        "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),  # The pickle then fills it in.
    }
    return _load(io.BytesIO(data), lambda name: allowed.get(name.replace("numpy._core.", "numpy.core.")))


def load_arrays(data: bytes) -> list[np.ndarray]:
    """The NumPy arrays in a pickle, without whatever holds them, such as a frame from an old pandas."""
    arrays: list[np.ndarray] = []

    def new_array(*_: object) -> np.ndarray:
        arrays.append(np.empty(0))  # The pickle then fills it in.
        return arrays[-1]

    def array_from_buffer(buffer: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
        arrays.append(np.frombuffer(buffer, dtype).reshape(shape, order=order))
        return arrays[-1]

    allowed = {
        "numpy.core.multiarray._reconstruct": new_array,
        "numpy.core.numeric._frombuffer": array_from_buffer,
        "numpy.dtype": np.dtype,
    }
    _load(io.BytesIO(data), lambda name: allowed.get(name, _Absorbing))
    return arrays


def _load(file: IO[bytes], stand_in: Callable[[str], Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if found := stand_in(f"{module}.{name}"):
                return found
            raise pickle.UnpicklingError(f"the pickle asks for {module}.{name}, which is not allowed")

    return Unpickler(file).load()
