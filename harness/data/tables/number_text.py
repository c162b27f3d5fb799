"""This module recognises how spreadsheets, Python, NumPy and torch write one number, or a missing one."""

import re
import unicodedata

FAILURE_WORDS = {
    "nan",
    "-nan",
    "failed",
    "error",
    "crashed",
    "diverged",
    "timeout",
    "oom",
    "#num!",
    "#div/0!",
}
MISSING_WORDS = {"", "-", "na", "n/a", "#n/a", "<na>", "none", "null", *FAILURE_WORDS}


def _number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    """Build the pattern of a lower-case number or percentage. A space, ' or _ may also separate thousands."""
    whole_part = rf"(\d+|[1-9]\d?\d?([{thousands_mark} '’_]\d\d\d)+)"
    point = re.escape(decimal_mark)
    finite = rf"({whole_part}({point}\d*)?|{point}\d+)(e[-+]?\d+)?"
    return re.compile(rf"[-+]?({finite}|inf(inity)?) ?%?")


NUMBER_BY_DECIMAL_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_DIGITS_AND_MARKS = re.compile(r"[-+\d., %]*\d[ %]*")
_DASHES_TO_MINUS = str.maketrans("−–—", "---")
_FLOAT = r"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)"
PRINTED_SCALAR = re.compile(
    rf"\b(?:\w+\.)?(?:tensor|array|float\d*|u?int\d*|decimal)\([\[' ]*({_FLOAT})[\]' ]*"
    r"(?:,\s*\w+=(?:\(\d?,?\)|[^,()]*))*\)"
)
"""This matches lower-case text such as `np.float32(0.9)` or `tensor([0.9], device='cuda:0')`.

Its first group is the number.
"""
_ONE_ELEMENT_SEQUENCE = re.compile(rf"\[+ *(?P<in_list>{_FLOAT}) *\]+|\((?P<in_tuple>{_FLOAT}),\)")
_MEAN_WITH_SPREAD = re.compile(r"(?P<mean>[-+\d., e]+)%? ?(±|\+/-) ?[-\d.,e]+ ?(?P<percent>%?)")


def simplify_number(field: str) -> str:
    """Reduce a field to the bare number in it, in lower case with ASCII digits and signs.

    Example:
        >>> [simplify_number(field) for field in ("tensor([0.9])", "91.2 ± 0.3%", "−1E3", "N/A")]
        ['0.9', '91.2%', '-1e3', 'n/a']
    """
    text = field.lower()
    if not text.isascii():
        text = "".join(map(_simplify_character, text.translate(_DASHES_TO_MINUS)))
    if text.endswith((")", "]")):
        text = PRINTED_SCALAR.sub(r"\1", text)
        if sequence := _ONE_ELEMENT_SEQUENCE.fullmatch(text):
            return sequence["in_list"] or sequence["in_tuple"]
    if "±" in text or "+/-" in text:
        with_spread = _MEAN_WITH_SPREAD.fullmatch(text)
        if with_spread:
            return with_spread["mean"].strip() + with_spread["percent"]
    return text


def _simplify_character(character: str) -> str:
    """Replace an unusual space or a full-width character by its ASCII form.

    Other characters are kept, because Unicode's full rule would read 10³ as 103.
    """
    is_variant = character.isspace() or unicodedata.east_asian_width(character) == "F"
    return unicodedata.normalize("NFKC", character) if is_variant else character


def is_number(field: str) -> bool:
    """Tell whether the field can be read as a number, with either decimal mark."""
    text = simplify_number(field)
    return any(pattern.fullmatch(text) for pattern in NUMBER_BY_DECIMAL_MARK.values())


def looks_numeric(field: str) -> bool:
    """Tell whether the field has only digits, signs and marks. This quick test tells data from headers."""
    return _DIGITS_AND_MARKS.fullmatch(field) is not None
