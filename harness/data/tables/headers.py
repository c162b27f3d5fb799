"""This module matches column names whatever their case and separators, and recognises architectures.

A header's *key* is its text in lower case without spaces or punctuation. The lists of names here are keys.
"""

import re
from collections.abc import Iterable
from itertools import islice

from harness.data.tables.number_text import looks_numeric
from harness.spaces import SPACES, Space
from harness.spaces.nb201.spellings import ORDERS

ARCH_HEADERS = (
    *("arch", "architecture", "archstr", "archstring", "architecturestring", "cell", "genotype"),
    *(f"arch{order}" for order in ORDERS),
)
"""A column with one of these names holds the architectures."""
FALLBACK_ARCH_HEADERS = (
    *("net", "network", "archs", "architectures", "model", "spec", "modelspec", "modelname", "name"),
    *("archindex", "archidx", "archid", "architectureindex", "netindex", "index", "idx", "id"),
)
"""A column with one of these names holds the architectures only if no other column does."""
DICTIONARY_HEADERS = (
    "config",
    "params",
    "parameter",
    "parameters",
    "summary",
    "metrics",
    "value",
    "userattrs",
)
"""Under these names, loggers keep a dictionary in each field."""
# Optuna, Ray Tune, NNI, Syne Tune, W&B and MLflow put these prefixes before the names that their users chose.
_SETTING_PREFIX = re.compile(r"(config|params|parameters?|train_loop_config)[\W_]+(?=[^\W_])", re.IGNORECASE)
_RESULT_PREFIX = re.compile(
    r"(user[\W_]?attrs|values?|metrics|summary|tags|last_result)[\W_]+(?=[^\W_])", re.IGNORECASE
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
FIELDS_TO_RECOGNISE = 5
"""This many of a column's first fields are shown to the spaces."""


def header_key(header: str) -> str:
    """Return the header in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", header).lower()


def _remove_logger_prefixes(header: str) -> str:
    """Remove what a logger puts before a name, as in `user_attrs_arch`, `config/arch` or `metrics.acc`."""
    while prefix := _SETTING_PREFIX.match(header) or _RESULT_PREFIX.match(header):
        header = header[prefix.end() :]
    return header


def unprefixed_key(header: str) -> str:
    """Return the header in lower case, without a logger's prefix, spaces or punctuation."""
    return header_key(_remove_logger_prefixes(header))


def is_setting(header: str) -> bool:
    """Tell whether a logger marks the column as a trial's input, as in `config/lr`, and not as a result."""
    return bool(_SETTING_PREFIX.match(header))


def header_words(header: str) -> str:
    """Return the header as lower-case words with spaces between them, without a logger's prefix.

    Example:
        >>> header_words("metrics.CIFAR10TestAcc")
        'cifar 10 test acc'
    """
    return " ".join(_WORD.findall(_remove_logger_prefixes(header))).lower()


def matching_headers(headers: Iterable[str], name: str) -> list[str]:
    """List the headers that `name` may mean.

    Exact matches are preferred. Failing those, case and punctuation are ignored, and then a logger's prefix.
    """
    headers = list(headers)
    return (
        [header for header in headers if header == name]
        or [header for header in headers if header_key(header) == header_key(name)]
        or [header for header in headers if unprefixed_key(header) == header_key(name)]
    )


def arch_positions(headers: Iterable[str], names: tuple[str, ...] = ARCH_HEADERS) -> list[int]:
    """List the positions of the headers that have one of the `names` for a column of architectures.

    They come in the order of `names`, but headers that match only without a logger's prefix come last.
    """
    headers = list(headers)
    positions = []
    for make_key in (header_key, unprefixed_key):
        keys = [make_key(header) for header in headers]
        for name in names:
            positions += [position for position, key in enumerate(keys) if key == name]
    return list(dict.fromkeys(positions))


def recognise_space(texts: Iterable[str]) -> Space | None:
    """Return the first space that recognises the texts as its architectures, or None."""
    texts = list(texts)
    return next((space for space in SPACES.values() if space.recognises_table(texts)), None)


def holds_architectures(fields: Iterable[str]) -> bool:
    """Tell whether a space recognises a column's first fields. Mere numbers never count as recognised.

    A space recognises text that is written as its architectures are. Numbers could be a benchmark's indices,
    but could as well be any other figure.
    """
    first_fields = list(islice(filter(None, fields), FIELDS_TO_RECOGNISE))
    return not all(map(looks_numeric, first_fields)) and recognise_space(first_fields) is not None
