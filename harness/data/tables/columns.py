"""This module decides from their names which columns of a user's table hold accuracies.

The patterns here are matched against `header_words`, which gives lower-case words with spaces between them.
"""

import re
from typing import NamedTuple

from harness.core.errors import HarnessError, unknown_name_error
from harness.data.tables.headers import header_key, header_words, is_setting, matching_headers, unprefixed_key
from harness.data.tables.numbers import has_numbers
from harness.data.tables.sheet import Sheet

SECOND_ACCURACY_KEY = "accuracy2"
"""An optional column with this key holds the accuracies of a second training."""
PARAMS_KEY = "params"
"""An optional column with this key holds parameter counts."""
_ACCURACY = re.compile(
    r"\b(test|val|valid|validation|eval|final|best|mean|avg|b)?(acc(s|uracy|uracies)?|top 1)\b"
)
_COMMON_QUALIFIER = re.compile(
    r"test|val|valid|validation|eval|final|last|best|mean|avg|average|median|balanced|percent|pct|gt|true|"
    r"cifar|c|image|net|imagenet|\d+|epochs"
)
"""These words may stand beside "accuracy" in a header, with no need for a warning."""
_LOWER_IS_BETTER = r"err\w*|loss|perplexity|ppl|mse|rmse|mae|wer|rank\w*|latency|time|seconds|energy|flops"
# `header_words` splits FLOPs and MACs before their last capital.
_COSTS = r"cost|delay|duration|runtime|ms|memory|power|[gm]?(flo ?ps|ma ?cs)|nll|ece|fid|regret"
_OTHER_FIGURE = re.compile(
    rf"\b({_LOWER_IS_BETTER}|tr|train|(?<!after )training|"
    r"std\w*|sd|se|sem|sigma|var|variance|dev|deviation|iqr|ci|"
    r"uncertainty|interval|spread|range|low|lower|high|upper|min|diff\w*|delta|drop|gap|gain|change|ratio|per|"
    r"proxy|pred\w*|estim\w*|count|index|(?<!\d )(epoch|step)$|top (?!1\b)\d+|acc [2-9])\b"
)
"""With one of these words, a header such as `acc_std` or `train_acc` names some other figure."""
_ARITHMETIC = re.compile(r"±|\+/?-|^10* ?[-−]")
"""This matches a header such as `acc±` or `100 - accuracy`."""
_GENERIC_SCORE = re.compile(
    r"((test|val|valid|final|mean) )?(value|score|y|truth|gt|ground truth|label|target|performance|fitness|"
    r"reward|auc|f 1|dice|m ?(iou|io u|ap)|iou|cifar \d+|image ?net[ \d]*)"
)
"""These names are neutral, or are of other measures for which higher is better."""
_VALIDATION = re.compile(r"\b(val|valid|validation)(?=\b|acc|top)")
_SHORT_OR_SECOND_TRAINING = re.compile(r"\b(12|2)\b")


class TruthColumn(NamedTuple):
    """A TruthColumn says which column of a table is the ground truth, and how to read it."""

    header: str
    sign: str = ""
    """The sign is empty for an accuracy. Another figure has "-" if lower is better, and "+" if higher is."""
    note: str = ""
    """The note warns the user if the column was a guess."""


def choose_truth_column(sheet: Sheet, requested: str | None) -> TruthColumn:
    """Find the column that the user requested, or else the one whose name means accuracy.

    A minus before the requested name means that lower is better, and a plus that higher is. A name that
    suggests an error or a cost is refused without a sign, since it would be ranked upside down.
    """
    if requested is None:
        return _guess_accuracy_column(sheet)
    has_sign = requested.startswith(("-", "+")) and requested not in sheet.headers
    sign = requested[0] if has_sign else ""
    name = requested.removeprefix(sign)
    matches = matching_headers(sheet.headers, name)
    if not matches:
        raise HarnessError(f"{sheet.name}: {unknown_name_error('column', name, sheet.headers)}")
    if len(matches) > 1:
        raise HarnessError(f"{sheet.name}: {name} could be {' or '.join(matches)}. Give the name in full.")
    (header,) = matches
    if not sign and _suggests_lower_is_better(header):
        raise HarnessError(
            f"the column {header} of {sheet.name} looks like an error, a cost or a rank. "
            f"Choose -{header} if lower is better, or +{header} if higher is."
        )
    if sign == "+" and is_accuracy(header):
        sign = ""  # An accuracy is still converted to percent.
    return TruthColumn(header, sign)


def _suggests_lower_is_better(header: str) -> bool:
    """Tell whether the name suggests that lower is better, as top1_err does and acc_at_best_loss does not."""
    subject = re.split(r" (?:at|under|with|for|after) ", header_words(header))[0]
    if re.search(r"acc(uracy)?$", subject):
        return False
    return bool(re.search(rf"\b({_LOWER_IS_BETTER}|{_COSTS})\b", subject))


def is_accuracy(header: str) -> bool:
    """Tell whether the header names a measured accuracy, as test_acc does and acc_std or train_acc do not."""
    words = header_words(header)
    is_other_figure = _OTHER_FIGURE.search(words) or _ARITHMETIC.search(header) or is_setting(header)
    return bool(_ACCURACY.search(words)) and not is_other_figure


def validation_columns(sheet: Sheet, truth_header: str) -> list[str]:
    """List the columns that could be the validation accuracy which goes with the truth's column.

    A column that is called `validation` settles the question.

    `truth_header` names the column that is the ground truth. If it mentions a data set, the candidates must
    mention the same one or, failing that, none.
    """
    if exact := [header for header in sheet.headers if header_key(header) == "validation"]:
        return exact
    candidates = [header for header in sheet.headers if header_key(header) in ("val", "valid")]
    for header in sheet.headers:
        if _names_validation_accuracy(header) and has_numbers(sheet, header):
            candidates.append(header)
    truth_datasets = _dataset_words(truth_header)
    if not truth_datasets:
        return candidates
    # cifar100_val_acc goes with cifar100_test_acc, and not with cifar10_test_acc.
    on_same_dataset = [header for header in candidates if _dataset_words(header) == truth_datasets]
    return on_same_dataset or [header for header in candidates if not _dataset_words(header)]


def _names_validation_accuracy(header: str) -> bool:
    """Tell whether the header names the validation accuracy of the main training, as val_acc_12 does not.

    A 12 in a header marks the short, 12-epoch training, and a 2 marks a second training under another seed.
    """
    words = header_words(header)
    return (
        is_accuracy(header)
        and bool(_VALIDATION.search(words))
        and not _SHORT_OR_SECOND_TRAINING.search(words)
    )


def _dataset_words(header: str) -> list[str]:
    """List the data sets that a header mentions, such as "cifar 100"."""
    return re.findall(r"(?:cifar|image ?net|\bc) \d+|image ?net", header_words(header))


def _guess_accuracy_column(sheet: Sheet) -> TruthColumn:
    """Choose the one numeric column whose name means accuracy, and refuse a table with none or several.

    A column called just `accuracy` wins over others. A generic name such as `score` is the last resort.

    The columns of a second training's accuracy and of parameter counts are never chosen. The result has a
    note for the user if the name has unusual words, or if another column holds a test accuracy.
    """
    numeric = [
        header
        for header in sheet.headers
        if unprefixed_key(header) not in (SECOND_ACCURACY_KEY, PARAMS_KEY) and has_numbers(sheet, header)
    ]
    accuracies = [header for header in numeric if is_accuracy(header)]
    exact = [header for header in accuracies if unprefixed_key(header) in ("accuracy", "acc")]
    candidates = exact or accuracies or _lone_generic_score(numeric)
    if len(candidates) != 1:
        raise HarnessError(
            f"{sheet.name} has no one column of accuracies among: {', '.join(sheet.headers):.300}. "
            "Call it accuracy, or choose it with --column (`column` in a suite). "
            "Where lower is better, put a minus before its name."
        )
    (header,) = candidates
    qualifiers = _ACCURACY.sub("", header_words(header)).split()
    has_plain_name = header in accuracies and all(map(_COMMON_QUALIFIER.fullmatch, qualifiers))
    has_other_test_accuracy = any(other != header and "test" in other.lower() for other in accuracies)
    if has_plain_name and not has_other_test_accuracy:
        return TruthColumn(header)
    note = f"The column {header} of {sheet.name} is taken as the accuracy. --column chooses another."
    return TruthColumn(header, note=note)


def _lone_generic_score(headers: list[str]) -> list[str]:
    """List the header with a name such as `score` or `auc`, if all the others are errors, losses or ranks."""
    remaining = [header for header in headers if not re.search("err|loss|rank", header_key(header))]
    if len(remaining) == 1 and _GENERIC_SCORE.fullmatch(header_words(remaining[0])):
        return remaining
    return []
