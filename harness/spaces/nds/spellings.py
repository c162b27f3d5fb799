"""This module converts the genotypes of DARTS and its ports to one spelling.

Each function passes on values that it does not recognise, and validation then reports them.
"""

from typing import Any

from harness.core.errors import HarnessError
from harness.spaces.printed import read_printed, with_integers

GENOTYPE_FIELDS = ("normal", "normal_concat", "reduce", "reduce_concat")


def is_bare_genotype(values: Any) -> bool:
    """Tell whether parsed values are a genotype alone, with no width or depth."""
    if isinstance(values, dict):
        return "normal" in values
    return _is_four_lists(values)


def standard_genotype(genotype: Any) -> Any:
    """Convert a genotype to a dictionary in which each cell is a flat list of [operation, input] pairs.

    The genotype may be printed text, the four fields of DARTS's named tuple, or a dictionary. Fields that are
    None, which some ports add, are dropped.
    """
    if isinstance(genotype, str):
        genotype = read_printed(genotype) or genotype
    if _is_four_lists(genotype):
        genotype = dict(zip(GENOTYPE_FIELDS, genotype, strict=True))
    if not isinstance(genotype, dict):
        return genotype
    fields = {key: value for key, value in genotype.items() if value is not None}
    for key in fields:
        if key in ("normal", "reduce"):
            fields[key] = _as_pairs(key, _ungrouped(fields[key]))
    return fields


def _is_four_lists(values: Any) -> bool:
    """Tell whether the values look like a DARTS genotype: normal, normal_concat, reduce and reduce_concat."""
    return isinstance(values, list) and len(values) == 4 and all(isinstance(field, list) for field in values)


def _ungrouped(entries: Any) -> Any:
    """Flatten a cell's edges if they come in twos, one group for each state, as some ports write them."""
    match entries:
        case [[list(), list()], *_] if all(isinstance(group, list) and len(group) == 2 for group in entries):
            return [entry for group in entries for entry in group]
    return entries


def _as_pairs(cell_name: str, entries: Any) -> Any:
    """Reduce the entry of each of a cell's edges to its operation and its input.

    xautodl adds the edge's weight as a third value. Other ports put the edge's target state before its input.
    The two cannot be confused, because no state is its own input.
    """
    if not isinstance(entries, list):
        return entries
    pairs = []
    for position, entry in enumerate(entries):
        target_state = 2 + position // 2
        match entry:
            case [str(name), int(state), int(source)] if state == target_state:
                pairs.append([name, source])
            case [str(name), source] | [str(name), source, int() | float()]:
                pairs.append([name, with_integers(source)])
            case _:
                raise HarnessError(
                    f"each entry of {cell_name} must be (operation, input) or (operation, input, weight), "
                    f"such as ('sep_conv_3x3', 0), not {entry!r:.80}."
                )
    return pairs
