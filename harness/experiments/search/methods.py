"""This module turns a search suite's `methods` into optimizers."""

from functools import partial
from typing import Any

from harness.experiments.suite.document import Place
from harness.optimizers import Optimizer, RandomCell, ZeroCost
from harness.optimizers.by_name import make_optimizer


def resolve_methods(entries: list[Any], place: Place, add_controls: bool = True) -> list[Optimizer]:
    """Return the listed optimizers, and then their controls and the random cell, unless those are listed."""
    if not entries:
        raise place.error("list at least one; `nas-harness list searches` shows them.")
    listed = place.resolve_each(entries, _optimizer)
    controls = [control for optimizer in listed if add_controls and (control := optimizer.control())]
    return list(dict.fromkeys([*listed, *controls, RandomCell()]))


def picks_by_shipped_scores(optimizer: Optimizer) -> bool:
    """Say whether a method reads scores that came with the package, and so finds one cell under any seed."""
    return isinstance(optimizer, ZeroCost) and optimizer.cells == "all"


def _optimizer(entry: Any, place: Place) -> Optimizer:
    """Return the optimizer that one entry of `methods` names."""
    options = dict(entry) if isinstance(entry, dict) else {"name": entry}
    name = options.pop("name", None)
    if not isinstance(name, str):
        forms = "such as darts2, or {name: zo-darts+, twin: authors}"
        raise place.error(f"a method is a name, {forms}; not {entry!r:.80}.")
    return make_optimizer(name, options, partial(place.validate, other_keys=("name",)), place.file.parent)
