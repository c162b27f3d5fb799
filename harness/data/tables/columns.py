"""Which column of a user's table is the truth."""

import re
from typing import NamedTuple

from harness.core.errors import HarnessError, unknown
from harness.data.tables.numbers import has_numbers
from harness.data.tables.sheet import Sheet, header_key

SECOND, PARAMS = "accuracy2", "params"
"""The keys of two optional columns."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ACCURACY = re.compile(
    r"\b(test|val|valid|validation|eval|final|best|mean|avg|b)?(acc(s|uracy|uracies)?|top 1)\b"
)
_HARMLESS = re.compile(
    r"test|val|valid|validation|eval|final|last|best|mean|avg|average|median|balanced|percent|pct|gt|true|"
    r"cifar|c|image|net|imagenet|\d+|epochs"
)
"""The words that may stand beside it, with no need for a warning."""
_FALLING = r"err\w*|loss|rank\w*|latency|time|seconds|energy|flops|perplexity|ppl|mse|rmse|mae|wer"
_OTHER_FIGURE = re.compile(
    rf"\b({_FALLING}|tr|train|(?<!after )training|std\w*|sd|se|sem|sigma|var|variance|dev|deviation|iqr|ci|"
    r"uncertainty|interval|spread|range|low|lower|high|upper|min|diff\w*|delta|drop|gap|gain|change|ratio|per|"
    r"proxy|pred\w*|estim\w*|count|index|(?<!\d )(epoch|step)$|top (?!1\b)\d+|acc [2-9])\b"
)
_ARITHMETIC = re.compile(r"±|\+/?-|^10* ?[-−]")
_NEUTRAL = re.compile(
    r"((test|val|valid|final|mean) )?(value|score|y|truth|gt|ground truth|label|target|performance|fitness|"
    r"reward|auc|f 1|dice|m ?(iou|io u|ap)|iou|cifar \d+|image ?net[ \d]*)"
)
"""A name that is neutral, or that of another measure that rises, will do for a table's only column."""


class Choice(NamedTuple):
    header: str
    lower_is_better: bool = False
    note: str = ""


def choose_column(sheet: Sheet, asked: str | None) -> Choice:
    """A minus in front of `asked` means that lower is better."""
    if asked is None:
        return _accuracy(sheet)
    name = asked if asked in sheet.cells else asked.removeprefix("-")
    by_key = {header_key(header): header for header in sheet.cells}
    if (header := name if name in sheet.cells else by_key.get(header_key(name))) is None:
        raise HarnessError(f"{sheet.name}: {unknown('column', name, sheet.cells)}")
    if name == asked and re.search(rf"\b({_FALLING})\b", _words(header)):
        return Choice(
            header, note=f"A higher {header} counts as better. The column -{header} turns that round."
        )
    return Choice(header, name != asked)


def is_accuracy(header: str) -> bool:
    words = _words(header)
    return bool(_ACCURACY.search(words)) and not (_OTHER_FIGURE.search(words) or _ARITHMETIC.search(header))


def _accuracy(sheet: Sheet) -> Choice:
    numeric = [h for h in sheet.cells if header_key(h) not in (SECOND, PARAMS) and has_numbers(sheet, h)]
    exact = [
        header for header in numeric if header_key(header) in ("accuracy", "acc") and is_accuracy(header)
    ]
    rising = [header for header in numeric if not re.search("err|loss|rank", header_key(header))]
    neutral = rising if len(rising) == 1 and _NEUTRAL.fullmatch(_words(rising[0])) else []
    if len(candidates := exact or list(filter(is_accuracy, numeric)) or neutral) == 1:
        (header,) = candidates
        others = _ACCURACY.sub("", _words(header)).split()
        rivalled = any(its != header and is_accuracy(its) and "test" in its.lower() for its in numeric)
        is_plain = is_accuracy(header) and all(map(_HARMLESS.fullmatch, others)) and not rivalled
        note = f"The column {header} of {sheet.name} is taken as the accuracy. --column chooses another."
        return Choice(header, note="" if is_plain else note)
    raise HarnessError(
        f"{sheet.name} has no one column of accuracies among: {', '.join(sheet.cells):.300}. "
        "Call it accuracy, or choose it with --column (`column` in a suite). "
        "Where lower is better, put a minus before its name."
    )


def _words(header: str) -> str:
    return " ".join(_WORD.findall(header)).lower()
