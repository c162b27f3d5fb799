"""This module loads a suite: it applies includes and tiers, and checks every tier."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.core.console import displayable_path
from harness.core.errors import HarnessError, unknown_name_error
from harness.core.options import StrictModel
from harness.experiments.registry import DEFAULT_KIND, KINDS
from harness.experiments.suite.dictionary import read_dictionary
from harness.experiments.suite.document import Place
from harness.experiments.suite.includes import Header, SuitePart, find_suite_file, include_chain, read_parts
from harness.experiments.suite.kind import Suite
from harness.plugins.loading import load_file, load_session_functions

FULL_TIER = "full"
"""The keys at the top level of a suite file make up this tier."""
DEFAULT_TIER = "quick"
DICTIONARY_NAME = "suite"
"""A suite that is a dictionary has this name, unless it sets one."""
SuiteSource = str | Path | Mapping[str, Any]
"""A suite is given by a shipped name, by the path of a YAML file, or as a dictionary of the same keys."""


def load_suite(suite: SuiteSource, tier: str | None = None) -> list[Suite[Any]]:
    """Load one tier of a suite, after checking all of its tiers.

    Args:
        suite: The name of a shipped suite, the path of a YAML file, or a dictionary.
        tier: The tier to return. The default is `quick` if the file has it, and otherwise `full`.

    Returns:
        One `Suite` for each part of the file.

    Example:
        >>> _ = Path("mine.yaml").write_text("{benchmarks: [nb201/cifar10], methods: [snip]}")
        >>> [(suite.name, suite.kind, suite.tier) for suite in load_suite("mine.yaml")]
        [('mine', 'ranking', 'full')]
    """
    tiers = load_tiers(suite)
    if not tier:
        tier = DEFAULT_TIER if DEFAULT_TIER in tiers else FULL_TIER
    if tier not in tiers:
        source = "the suite" if isinstance(suite, Mapping) else suite
        raise HarnessError(f"{source}: {unknown_name_error('tier', tier, tiers)}")
    return tiers[tier]


def load_tiers(suite: SuiteSource) -> dict[str, list[Suite[Any]]]:
    """Load and check a suite file, and return, by tier, one `Suite` for each part of the file.

    A part without a name takes the first part's, and the first part takes the file's. A dictionary is a
    single part.
    """
    if isinstance(suite, Mapping):
        part, functions = read_dictionary(suite)
        part_by_tier = _load_part(part, part.header.name or DICTIONARY_NAME, functions)
        return {tier: [loaded] for tier, loaded in part_by_tier.items()}
    path = find_suite_file(suite)
    first_part, *other_parts = read_parts(path)
    first_name = first_part.header.name or displayable_path(path.stem)
    tiers = {tier: [loaded] for tier, loaded in _load_part(first_part, first_name).items()}
    for part in other_parts:
        part_by_tier = _load_part(part, part.header.name or first_name)
        if part_by_tier.keys() != tiers.keys():
            raise part.root.at("tiers").error(f"every part needs the first part's tiers: {', '.join(tiers)}.")
        for tier, loaded in part_by_tier.items():
            tiers[tier].append(loaded)
    return tiers


def _load_part(
    part: SuitePart, name: str, functions: Sequence[Callable[..., Any]] = ()
) -> dict[str, Suite[Any]]:
    """Load the plug-ins of one part and of those it includes, and return its `Suite` for each tier.

    A part is one YAML document of a suite file. `resolve` checks a tier's settings and looks up the names in
    them, and `place_of` tells it where a faulty key was written. `functions` are those that a dictionary
    held in place of their names.
    """
    chain = include_chain(part)
    suite_class = _choose_suite_class(chain)
    tier_names = [FULL_TIER]
    for header, _, root in chain:
        for position, file in enumerate(header.plugins):
            with root.at("plugins", position).locating_errors():
                load_file(root.path_of(file))
        if FULL_TIER in header.tiers:
            raise root.at("tiers", FULL_TIER).error(
                f"the top level of the file is the {FULL_TIER} tier. Put these keys there."
            )
        tier_names += [tier for tier in header.tiers if tier not in tier_names]
    load_session_functions([(keys, header.tiers) for header, keys, _ in chain], functions)

    suites: dict[str, Suite[Any]] = {}
    for tier in tier_names:
        settings, place_of = _merge_settings(chain, tier, suite_class.settings_model)
        suites[tier] = suite_class(name, part.header.description, tier, settings)
        suites[tier].resolve(place_of, suites[FULL_TIER].settings)
    return suites


def _merge_settings(
    chain: list[SuitePart], tier: str, settings_model: type[StrictModel]
) -> tuple[StrictModel, Callable[[str], Place]]:
    """Work out the value of each key in one tier.

    Within a part, the tier's keys override the top-level ones. Both override all that the part includes.

    Returns:
        The settings, and a function that returns the place at which a key got its final value.
    """
    values: dict[str, Any] = {}
    mapping_places: dict[str, Place] = {}
    for header, top_level_keys, root in chain:
        top_level = root.validate(settings_model, top_level_keys, tuple(Header.model_fields))
        tier_place = root.at("tiers", tier)
        overrides = tier_place.validate(settings_model, header.tiers.get(tier, {}))
        for settings, place in ((top_level, root), (overrides, tier_place)):
            for key in settings.model_fields_set:
                values[key] = getattr(settings, key)
                mapping_places[key] = place

    def place_of(key: str) -> Place:
        # A key that no file sets is reported at the top of the part that was asked for.
        return mapping_places.get(key, chain[-1].root).at(key)

    return settings_model.model_construct(**values), place_of


def _choose_suite_class(chain: list[SuitePart]) -> type[Suite[Any]]:
    """Return the class for the `kind` that a part sets or inherits through `include`, or else the default.

    If no part sets a kind but a key belongs only to other kinds, the error says which `kind` to add.
    """
    for header, _, root in reversed(chain):
        if header.kind is not None:
            if header.kind not in KINDS:
                raise root.at("kind").error(unknown_name_error("kind", header.kind, KINDS))
            return _choose_variant(KINDS[header.kind], chain)
    base_part = chain[0]
    for key in base_part.keys:
        kinds_with_key = [
            kind for kind, suite_class in KINDS.items() if key in suite_class.settings_model.model_fields
        ]
        if kinds_with_key and DEFAULT_KIND not in kinds_with_key:
            raise base_part.root.at(key).error(
                f"only a {' or '.join(kinds_with_key)} suite has this key. Add `kind: {kinds_with_key[0]}`."
            )
    return KINDS[DEFAULT_KIND]


def _choose_variant(suite_class: type[Suite[Any]], chain: list[SuitePart]) -> type[Suite[Any]]:
    """Return the variant of a kind whose key some part or tier sets, or else the kind's own class."""
    mappings = [mapping for header, keys, _ in chain for mapping in (keys, *header.tiers.values())]
    for key, variant in suite_class.variants.items():
        if any(isinstance(mapping, dict) and key in mapping for mapping in mappings):
            return variant
    return suite_class
