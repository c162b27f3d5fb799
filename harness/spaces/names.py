"""Architectures that are only names. Their learning curves can be ranked, but nothing can be built."""

import math
from collections.abc import Mapping
from typing import NoReturn

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.spaces.base import Sizes, Space

REASON = "the architectures are only names"


class Names(Space):
    name = "a table of names"
    description = REASON
    image_size = 8
    has_networks = False

    def __init__(self, params: Mapping[str, float]) -> None:
        """`params` has the counts that are known."""
        self._params, self.version = params, digest(params)

    def canonical(self, text: str) -> str:
        return text

    def sizes(self, arch: str, classes: int) -> Sizes:
        return Sizes(self._params.get(arch, math.nan), math.nan)

    def megabytes(self, arch: str, batch_size: int) -> int:
        return 0

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise HarnessError(f"{REASON}.")

    layout = network = sample = vary = _refuse
