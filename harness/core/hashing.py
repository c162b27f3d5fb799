"""Store keys and seeds depend on named values alone, never on the order in which work is done."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """Hash some values, in a way that is the same in every process and on every machine.

    Args:
        *parts: JSON-like values, NumPy arrays and DataFrames. The order of a dictionary's keys is ignored.

    Returns:
        128 bits of their SHA-256, in hexadecimal.

    Example:
        >>> digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})
        True
    """
    text = json.dumps(parts, sort_keys=True, default=_describe_array)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def derive_seed(*axes: Any) -> int:
    """Derive the seed of a named random stream.

    Args:
        *axes: The values that name the stream, such as its purpose, an architecture and the user's seed.

    Returns:
        An integer of 60 bits.

    Example:
        >>> derive_seed("weights", 0) == derive_seed("weights", 0) != derive_seed("batch", 0)
        True
    """
    return int(digest(*axes)[:15], 16)


def _describe_array(array: Any) -> Any:
    """Return a value that `json` can write in place of a DataFrame, a NumPy scalar or a NumPy array.

    The value is only hashed, so an array is reduced to its type, its shape and the hash of its bytes.
    """
    is_data_frame = hasattr(array, "columns")
    if is_data_frame:
        return [list(array.index), list(array.columns), array.to_numpy()]
    if isinstance(array, np.generic):
        return array.item()
    return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
