"""Keys and seeds that depend on named values alone, never on the order in which work is done."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """128 bits, in hexadecimal, that identify JSON-like values and NumPy arrays."""
    text = json.dumps(parts, sort_keys=True, default=_describe_array)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def derive_seed(*axes: Any) -> int:
    """The seed of the random stream that `axes` name."""
    return int(digest(*axes)[:15], 16)


def _describe_array(array: np.ndarray) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
