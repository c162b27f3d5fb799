"""Keys and seeds that depend on named values alone, never on the order in which work is done."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """128 bits, in hexadecimal, that identify JSON-like values, NumPy arrays and DataFrames."""
    text = json.dumps(parts, sort_keys=True, default=_describe_array)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def derive_seed(*axes: Any) -> int:
    """The seed of the random stream that `axes` name."""
    return int(digest(*axes)[:15], 16)


def _describe_array(array: Any) -> Any:
    if hasattr(array, "columns"):
        return [list(array.index), list(array.columns), array.to_numpy()]
    if isinstance(array, np.generic):
        return array.item()
    return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
