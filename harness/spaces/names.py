"""A table may list architectures by name alone. Their learning curves can be ranked, but nothing is built."""

import math
from collections.abc import Mapping
from typing import NoReturn

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.spaces.base import Space
from harness.spaces.sizes import Sizes

NAMES_ONLY_REASON = "the architectures are only names"


class NamesOnlySpace(Space):
    """In this space, any text is an architecture, and every method that needs a network raises an error."""

    name = "a table of names"
    description = NAMES_ONLY_REASON
    image_size = 8
    has_networks = False

    def __init__(self, params: Mapping[str, float]) -> None:
        """Take the parameter counts that the table gives, by architecture.

        In this space an architecture is only a name in a user's table. The version, which is part of stored
        results' keys, is a hash of the counts, so other counts do not reuse those results.
        """
        self._params = params
        self.version = digest(params)

    def canonical(self, text: str) -> str:
        """Return the text as it is, since an architecture here is only a name and has no other spelling."""
        return text

    def sizes(self, arch: str, classes: int) -> Sizes:
        """Return the parameter count that the table gives. Whatever is not known is NaN."""
        return Sizes(self._params.get(arch, math.nan), math.nan)

    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Return 0, since an architecture that is only a name has no network to score."""
        return 0

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        """Stand in for each method of a space that needs more than an architecture's name."""
        raise HarnessError(f"{NAMES_ONLY_REASON}.")

    layout = network = sample = perturb = _refuse
