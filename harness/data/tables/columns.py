"""Which columns of a user's table hold the truth and the validation accuracy."""

import re
from typing import NamedTuple

from harness.core.errors import HarnessError, unknown
from harness.data.tables.headers import header_key, header_words, is_setting, matching_headers, own_key
from harness.data.tables.numbers import has_numbers
from harness.data.tables.sheet import Sheet

SECOND, PARAMS = "accuracy2", "params"
"""The keys of two optional columns."""
_ACCURACY = re.compile(
    r"\b(test|val|valid|validation|eval|final|best|mean|avg|b)?(acc(s|uracy|uracies)?|top 1)\b"
)
_HARMLESS = re.compile(
    r"test|val|valid|validation|eval|final|last|best|mean|avg|average|median|balanced|percent|pct|gt|true|"
    r"cifar|c|image|net|imagenet|\d+|epochs"
)
"""The words that may stand beside it, with no need for a warning."""
_FALLING = r"err\w*|loss|perplexity|ppl|mse|rmse|mae|wer|rank\w*|latency|time|seconds|energy|flops"
_COSTS = r"cost|delay|duration|runtime|ms|memory|power|[gm]?(flo ?ps|ma ?cs)|nll|ece|fid|regret"
"""`header_words` splits FLOPs and MACs before their last capital."""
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
_VALIDATION = re.compile(r"\b(val|valid|validation)(?=\b|acc|top)")
_SHORT_OR_SECOND = re.compile(r"\b(12|2)\b")


class Choice(NamedTuple):
    header: str
    sign: str = ""
    """Empty for an accuracy. A figure in any other unit has "-" if lower is better, and "+" if higher is."""
    note: str = ""


def choose_column(sheet: Sheet, asked: str | None) -> Choice:
    """Find the truth's column. A minus before `asked` means that lower is better, and a plus higher."""
    if asked is None:
        return _accuracy(sheet)
    sign = asked[:1] if asked.startswith(("-", "+")) and asked not in sheet.cells else ""
    name = asked.removeprefix(sign)
    matches = matching_headers(sheet.cells, name)
    if not matches:
        raise HarnessError(f"{sheet.name}: {unknown('column', name, sheet.cells)}")
    if len(matches) > 1:
        raise HarnessError(f"{sheet.name}: {name} could be {' or '.join(matches)}. Give the name in full.")
    (header,) = matches
    if not sign and _may_fall(header):
        raise HarnessError(
            f"the column {header} of {sheet.name} looks like an error, a cost or a rank. "
            f"Choose -{header} if lower is better, or +{header} if higher is."
        )
    return Choice(header, sign="" if sign == "+" and is_accuracy(header) else sign)


def _may_fall(header: str) -> bool:
    """Tell whether the name suggests that lower is better, as top1_err does and acc_at_best_loss does not."""
    figure = re.split(r" (?:at|under|with|for|after) ", header_words(header))[0]
    if re.search(r"acc(uracy)?$", figure):
        return False
    return bool(re.search(rf"\b({_FALLING}|{_COSTS})\b", figure))


def is_accuracy(header: str) -> bool:
    words = header_words(header)
    is_other = _OTHER_FIGURE.search(words) or _ARITHMETIC.search(header) or is_setting(header)
    return bool(_ACCURACY.search(words)) and not is_other


def validation_columns(sheet: Sheet, truth_column: str) -> list[str]:
    """List the columns that could be the validation accuracy which goes with the truth."""
    bare = [header for header in sheet.cells if header_key(header) in ("val", "valid", "validation")]
    if exact := [header for header in bare if header_key(header) == "validation"]:
        return exact
    candidates = bare + [
        header
        for header in sheet.cells
        if is_accuracy(header)
        and _VALIDATION.search(words := header_words(header))
        and not _SHORT_OR_SECOND.search(words)
        and has_numbers(sheet, header)
    ]
    # cifar100_val_acc goes with cifar100_test_acc, and not with cifar10_test_acc.
    task = _task_words(truth_column)
    candidates = [header for header in candidates if _task_words(header) in (task, []) or not task]
    return [header for header in candidates if task and _task_words(header) == task] or candidates


def _task_words(header: str) -> list[str]:
    return re.findall(r"(?:cifar|image ?net|\bc) \d+|image ?net", header_words(header))


def _accuracy(sheet: Sheet) -> Choice:
    numeric = [
        header
        for header in sheet.cells
        if own_key(header) not in (SECOND, PARAMS) and has_numbers(sheet, header)
    ]
    accuracies = list(filter(is_accuracy, numeric))
    exact = [header for header in accuracies if own_key(header) in ("accuracy", "acc")]
    rising = [header for header in numeric if not re.search("err|loss|rank", header_key(header))]
    neutral = rising if len(rising) == 1 and _NEUTRAL.fullmatch(header_words(rising[0])) else []
    if len(candidates := exact or accuracies or neutral) == 1:
        (header,) = candidates
        others = _ACCURACY.sub("", header_words(header)).split()
        is_rivalled = any(other != header and "test" in other.lower() for other in accuracies)
        is_plain = header in accuracies and all(map(_HARMLESS.fullmatch, others)) and not is_rivalled
        note = f"The column {header} of {sheet.name} is taken as the accuracy. --column chooses another."
        return Choice(header, note="" if is_plain else note)
    raise HarnessError(
        f"{sheet.name} has no one column of accuracies among: {', '.join(sheet.cells):.300}. "
        "Call it accuracy, or choose it with --column (`column` in a suite). "
        "Where lower is better, put a minus before its name."
    )
