"""Finds a suite, checks every tier of it, and returns the one asked for."""

from pathlib import Path
from typing import Any

from harness.core.console import readable
from harness.core.errors import HarnessError, unknown
from harness.experiments.registry import KINDS
from harness.experiments.suite.document import Place
from harness.experiments.suite.includes import Header, Layer, locate, read_parts, with_included
from harness.experiments.suite.kind import Suite
from harness.plugins.loading import load_file

AS_WRITTEN = "full"
DEFAULT_TIER = "quick"


def load_suite(suite: str | Path, tier: str | None = None) -> list[Suite[Any]]:
    """Its parts. `suite` is a shipped name or a path. The default tier is quick, if there is one."""
    tiers = load_tiers(suite)
    tier = tier or (DEFAULT_TIER if DEFAULT_TIER in tiers else AS_WRITTEN)
    if tier not in tiers:
        raise HarnessError(f"{suite}: {unknown('tier', tier, tiers)}")
    return tiers[tier]


def load_tiers(suite: str | Path) -> dict[str, list[Suite[Any]]]:
    path = locate(suite)
    name, parts = readable(path.stem), list[dict[str, Suite[Any]]]()
    for part in read_parts(path):
        parts.append(_load_part(with_included(part), part.header.name or name))
        name = parts[0][AS_WRITTEN].name
        if parts[-1].keys() != parts[0].keys():
            raise part.root.at("tiers").error(
                f"every part needs the first part's tiers: {', '.join(parts[0])}."
            )
    return {tier: [part[tier] for part in parts] for tier in parts[0]}


def _load_part(layers: list[Layer], name: str) -> dict[str, Suite[Any]]:
    """A file's keys stand over all that it includes, in every tier."""
    kind = _kind(layers)
    for header, _, root in layers:
        for position, file in enumerate(header.plugins):
            with root.at("plugins", position).blamed():
                load_file(root.path_of(file))
        if AS_WRITTEN in header.tiers:
            raise root.at("tiers", AS_WRITTEN).error(
                f"the top level is the {AS_WRITTEN} tier. Put these keys there."
            )
    suites: dict[str, Suite[Any]] = {}
    for tier in dict.fromkeys([AS_WRITTEN, *(tier for layer in layers for tier in layer.header.tiers)]):
        values, places = dict[str, Any](), dict[str, Place]()
        for header, keys, root in layers:
            for data, place in ((keys, root), (header.tiers.get(tier, {}), root.at("tiers", tier))):
                checked = place.validate(
                    kind.settings_model, data, tuple(Header.model_fields) * (place is root)
                )
                values |= {key: getattr(checked, key) for key in checked.model_fields_set}
                places |= dict.fromkeys(checked.model_fields_set, place)
        settings = kind.settings_model.model_construct(**values)
        suites[tier] = kind(name, layers[-1].header.description, tier, settings)
        whole = suites[AS_WRITTEN].settings
        suites[tier].resolve(lambda key: places.get(key, layers[-1].root).at(key), whole)  # noqa: B023
    return suites


def _kind(layers: list[Layer]) -> type[Suite[Any]]:
    for header, _, root in reversed(layers):
        if header.kind is not None:
            if header.kind not in KINDS:
                raise root.at("kind").error(unknown("kind", header.kind, KINDS))
            return KINDS[header.kind]
    usual = next(iter(KINDS.values()))
    for key in layers[0].keys:
        takers = [name for name, kind in KINDS.items() if key in kind.settings_model.model_fields]
        if takers and usual.kind not in takers:
            cause = f"only a {' or '.join(takers)} suite has this key. Add `kind: {takers[0]}`."
            raise layers[0].root.at(key).error(cause)
    return usual
