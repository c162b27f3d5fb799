"""The ways in which spreadsheets, Python, NumPy and torch write one number, or its absence."""

import re
import unicodedata

FAILURES = {"nan", "-nan", "failed", "error", "crashed", "diverged", "timeout", "oom", "#num!", "#div/0!"}
MISSING = {"", "-", "na", "n/a", "#n/a", "<na>", "none", "null", *FAILURES}
_GROUPED = r"[-+]?(((\d+|[1-9]\d?\d?([{1} '’_]\d\d\d)+)({0}\d*)?|{0}\d+)(e[-+]?\d+)?|inf(inity)?) ?%?"
SPELLINGS = {".": re.compile(_GROUPED.format(r"\.", ",")), ",": re.compile(_GROUPED.format(",", "."))}
"""The patterns by decimal mark. The other mark, a space, ' or _ may part the thousands."""
_DASHES = str.maketrans("−–—", "---")
_FLOAT = r"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)"
PRINTED_SCALAR = re.compile(
    rf"\b(?:\w+\.)?(?:tensor|array|float\d*|u?int\d*|decimal)\([\[' ]*({_FLOAT})[\]' ]*"
    r"(?:,\s*\w+=(?:\(\d?,?\)|[^,()]*))*\)"
)
"""A number in lower case, such as `np.float32(0.9)` or `tensor([0.9], device='cuda:0')`."""
_ONE_ELEMENT = re.compile(rf"\[+ *({_FLOAT}) *\]+|\(({_FLOAT}),\)")
_WITH_SPREAD = re.compile(r"(?P<mean>[-+\d., e]+)%? ?(±|\+/-) ?[-\d.,e]+ ?(?P<percent>%?)")


def plain(cell: str) -> str:
    """Return the cell in lower case, with plain digits and signs, and with a printed number unwrapped."""
    text = cell.lower()
    if not text.isascii():
        # Only these two kinds are normalised, because the full rule would read 10³ as 103.
        text = "".join(_plain_character(character) for character in text.translate(_DASHES))
    if text.endswith((")", "]")):
        text = PRINTED_SCALAR.sub(r"\1", text)
        if wrapped := _ONE_ELEMENT.fullmatch(text):
            return wrapped[1] or wrapped[2]
    if ("±" in text or "+/-" in text) and (spread := _WITH_SPREAD.fullmatch(text)):
        return spread["mean"].strip() + spread["percent"]
    return text


def _plain_character(character: str) -> str:
    is_variant = character.isspace() or unicodedata.east_asian_width(character) == "F"
    return unicodedata.normalize("NFKC", character) if is_variant else character


def is_number(cell: str) -> bool:
    text = plain(cell)
    return any(pattern.fullmatch(text) for pattern in SPELLINGS.values())
