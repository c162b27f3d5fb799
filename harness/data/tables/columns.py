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
    r"\b(test|val|valid|validation|eval|final|best|mean|avg)?(acc(s|uracy|uracies)?|top 1)\b"
)
_FALLING = r"err\w*|loss|rank\w*|latency|time|seconds|energy|flops|perplexity|ppl|mse|rmse|mae|wer"
_OTHER_FIGURE = re.compile(
    rf"\b({_FALLING}|train\w*|std\w*|sd|se|sem|sigma|var|variance|dev|deviation|ci|interval|spread|range|low|lower|"
    r"high|upper|min|diff\w*|delta|drop|gap|gain|change|ratio|per|pred\w*|estim\w*|count|index|(top|acc) 5)\b"
)
_NEUTRAL = re.compile(
    r"((test|val|valid|final|mean) )?(value|score|y|truth|gt|ground truth|label|target|auc|f 1|dice|m?iou)"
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


def _accuracy(sheet: Sheet) -> Choice:
    numeric = [h for h in sheet.cells if header_key(h) not in (SECOND, PARAMS) and has_numbers(sheet, h)]
    exact = [header for header in numeric if header_key(header) in ("accuracy", "acc")]
    plain = [h for h in numeric if _ACCURACY.search(_words(h)) and not _OTHER_FIGURE.search(_words(h))]
    if len(candidates := exact or plain) == 1:
        return Choice(candidates[0])
    rising = [header for header in numeric if not re.search("err|loss|rank", header_key(header))]
    if len(rising) == 1 and _NEUTRAL.fullmatch(_words(rising[0])):
        return Choice(rising[0], note=f"The column {rising[0]} of {sheet.name} is taken as the accuracy.")
    raise HarnessError(
        f"{sheet.name} has no one column of accuracies among: {', '.join(sheet.cells):.300}. "
        "Call it accuracy, or choose it with --column (`column` in a suite). "
        "Where lower is better, put a minus before its name."
    )


def _words(header: str) -> str:
    return " ".join(_WORD.findall(header)).lower()
