"""Makes the ranker or the optimizer that a method's name and options stand for."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.core.errors import HarnessError, unknown_name_error
from harness.core.options import StrictModel
from harness.optimizers import OPTIMIZERS, Given, Optimizer
from harness.optimizers.sequential.favourites import Favourites
from harness.proxies import PROXIES
from harness.rankers import RANKERS, Learned, Ranker, Raw

Validate = Callable[[Any, dict[str, Any]], Any]
"""This function makes a model from its class and options, or raises an error that places the fault."""


def names_a_ranker(name: str) -> bool:
    """Say whether a method's name is that of a proxy or a ranker, with or without an argument."""
    return name in PROXIES or name.partition(":")[0] in RANKERS


def make_ranker(name: str, options: dict[str, Any], validate: Validate) -> Ranker:
    """Return the ranker called `name`. A proxy's name stands for the ranking by its score.

    `validate` makes an instance of a class from options, or raises an error that places the fault.
    """
    if name in PROXIES:
        # This model has no fields, so any option is refused.
        validate(StrictModel, options)
        return Raw(proxy=name)
    return _configure(RANKERS, name, options, validate)


def make_optimizer(name: str, options: dict[str, Any], validate: Validate, folder: Path) -> Optimizer:
    """Return the optimizer called `name`. The name of a proxy or a ranker stands for its favourites.

    Args:
        name: The method's name, which may have an argument after a colon.
        options: The method's options, as the user gave them.
        validate: Checks options against a class, and reports a fault with its place.
        folder: A file that the options name is looked for from this folder.

    Example:
        >>> from harness.core.options import check_arguments
        >>> make_optimizer("gp", {"refit_every": 5}, check_arguments, Path()).label
        'gp[refit_every=5]'
    """
    if name.partition(":")[0] in OPTIMIZERS:
        optimizer = _configure(OPTIMIZERS, name, options, validate)
        return optimizer.beside(folder) if isinstance(optimizer, Given) else optimizer
    if not names_a_ranker(name):
        raise unknown_name_error("search method", name, [*OPTIMIZERS, *RANKERS, *PROXIES])
    return make_favourites(name, options, validate)


def make_favourites(name: str, options: dict[str, Any], validate: Validate) -> Favourites:
    """Return the optimizer that trains a ranker's favourites. The ranker gets all but `refit_every`.

    A ranker's favourites are the architectures that it scores highest. A learned ranker is fitted again after
    every `refit_every` trainings. `validate` makes an instance of a class from options.
    """
    ranker_options = dict(options)
    refit_every = ranker_options.pop("refit_every", None)
    ranker = make_ranker(name, ranker_options, validate)
    if refit_every is not None and not isinstance(ranker, Learned):
        raise HarnessError(f"{ranker.label} does not learn, so it takes no `refit_every`.")
    return validate(Favourites, {"ranker": ranker, "refit_every": refit_every})


def _configure(classes: Any, full_name: str, options: dict[str, Any], validate: Validate) -> Any:
    """Make one of `classes`. An argument after a colon, as in parzc-dagger:snip, becomes an option.

    `classes` is a registry of methods by name, and each class's `argument` says which option that is.
    `validate` makes the instance from the class and its options.
    """
    name, colon, argument = full_name.partition(":")
    method_class = classes[name]
    if colon:
        key = method_class.argument
        if options.get(key, argument) != argument:
            raise HarnessError(f"`{key}` is given twice, as {argument} and {options[key]}. Keep one.")
        options = options | {key: argument}
    return validate(method_class, options)
