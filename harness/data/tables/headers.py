"""Matches column names whatever their case and separators, and recognises a column of architectures."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from harness.data.tables.delimited import NUMBER
from harness.spaces import SPACES, Space
from harness.spaces.nb201.spellings import ORDERS

ARCH_HEADERS = (
    *("arch", "architecture", "archstr", "archstring", "architecturestring", "cell", "genotype"),
    *(f"arch{order}" for order in ORDERS),
)
LESSER_HEADERS = (
    *("net", "network", "archs", "architectures", "model", "spec", "modelspec", "modelname", "name"),
    *("archindex", "archidx", "archid", "architectureindex", "netindex", "index", "idx", "id"),
)
"""These name the architectures only where nothing else does."""
NESTING_HEADERS = ("config", "params", "parameter", "parameters", "summary", "metrics", "value", "userattrs")
"""Under these names, loggers keep a dictionary in each cell."""
# What Optuna, Ray Tune, NNI, Syne Tune, W&B and MLflow put in front of the names that their users chose.
_SETTING_PREFIX = re.compile(r"(config|params|parameters?|train_loop_config)[\W_]+(?=[^\W_])", re.IGNORECASE)
_RESULT_PREFIX = re.compile(
    r"(user[\W_]?attrs|values?|metrics|summary|tags|last_result)[\W_]+(?=[^\W_])", re.IGNORECASE
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
RECOGNISED_CELLS = 5


def header_key(header: str) -> str:
    """Return the name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", header).lower()


def own_name(header: str) -> str:
    """Remove a logger's prefixes, as in `user_attrs_arch`, `config/arch` or `metrics.accuracy`."""
    while prefix := _SETTING_PREFIX.match(header) or _RESULT_PREFIX.match(header):
        header = header[prefix.end() :]
    return header


def own_key(header: str) -> str:
    return header_key(own_name(header))


def is_setting(header: str) -> bool:
    """Tell whether a logger marks the column as a trial's input, so that it is no result."""
    return bool(_SETTING_PREFIX.match(header))


def header_words(header: str) -> str:
    """Return the words of the column's own name, in lower case and with spaces between them."""
    return " ".join(_WORD.findall(own_name(header))).lower()


def matching_headers(headers: Iterable[str], name: str) -> list[str]:
    """List the columns that `name` may mean: those spelt most like it, of the ones that match at all."""
    headers = list(headers)
    return (
        [header for header in headers if header == name]
        or [header for header in headers if header_key(header) == header_key(name)]
        or [header for header in headers if own_key(header) == header_key(name)]
    )


def arch_positions(headers: Iterable[str], names: tuple[str, ...] = ARCH_HEADERS) -> list[int]:
    """List the columns that have one of the names. Those with a logger's prefix come last."""
    headers = list(headers)
    positions = [
        position
        for keys in (list(map(header_key, headers)), list(map(own_key, headers)))
        for name in names
        for position, key in enumerate(keys)
        if key == name
    ]
    return list(dict.fromkeys(positions))


def space_of(texts: Iterable[str]) -> Space | None:
    texts = list(texts)
    return next((space for space in SPACES.values() if space.recognises_table(texts)), None)


def holds_architectures(cells: Iterable[str]) -> bool:
    """Tell whether a space recognises a column's first cells. Mere numbers could be anything."""
    first: Sequence[str] = list(islice(filter(None, cells), RECOGNISED_CELLS))
    return not all(map(NUMBER.fullmatch, first)) and space_of(first) is not None
