"""Finds a suite, checks every tier of it, and returns the one asked for."""

from dataclasses import dataclass
from pathlib import Path

from harness.data.benchmarks import BENCHMARKS
from harness.data.images import IMAGE_SETS, is_image_file
from harness.errors import HarnessError, unknown
from harness.files import is_file, user_path
from harness.shipped import shipped
from harness.suite.document import Place, read_yaml
from harness.suite.methods import Method, resolve_methods
from harness.suite.schema import FEWEST_SCORED, Settings, SuiteFile

AS_WRITTEN = "full"
DEFAULT_TIER = "quick"


@dataclass(frozen=True)
class Suite:
    """One tier of a suite."""

    name: str
    description: str
    tier: str
    settings: Settings
    methods: list[Method]


def shipped_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("suites").glob("*.yaml"))}


def load_suite(suite: str | Path, tier: str | None = None) -> Suite:
    """`suite` is a shipped name or a path. Without `tier`: quick if there is one, else as written."""
    tiers = load_tiers(suite)
    tier = tier or (DEFAULT_TIER if DEFAULT_TIER in tiers else AS_WRITTEN)
    if tier not in tiers:
        raise HarnessError(f"{suite}: {unknown('tier', tier, tiers)}")
    return tiers[tier]


def load_tiers(suite: str | Path) -> dict[str, Suite]:
    path = _locate(suite)
    data, root = read_yaml(path)
    file = root.validate(SuiteFile, data)
    if AS_WRITTEN in file.tiers:
        raise root.at("tiers", AS_WRITTEN).error(
            f"the top level is the {AS_WRITTEN} tier. Put these keys there."
        )
    tiers = {AS_WRITTEN: _resolve(file, AS_WRITTEN, Settings(), root)}
    for tier, overrides in file.tiers.items():
        tiers[tier] = _resolve(file, tier, root.at("tiers", tier).validate(Settings, overrides), root)
    return tiers


def _locate(suite: str | Path) -> Path:
    names, path = shipped_suites(), user_path(suite)
    if suite in names:
        return names[str(suite)]
    if is_file(path):
        return path
    if path.suffix or len(path.parts) > 1:
        raise HarnessError(f"there is no suite file {path}. The shipped suites are {', '.join(names)}.")
    raise unknown("suite", str(suite), names)


def _resolve(file: SuiteFile, tier: str, overrides: Settings, root: Place) -> Suite:
    def place(key: str) -> Place:
        return root.at("tiers", tier, key) if key in overrides.model_fields_set else root.at(key)

    settings = file.model_copy(update={key: getattr(overrides, key) for key in overrides.model_fields_set})
    for key in ("benchmarks", "methods"):
        if not getattr(settings, key):
            raise place(key).error(f"list at least one; `nas-harness list` shows the {key}.")
    if settings.images is not None and settings.images not in IMAGE_SETS:
        images = root.file.parent / user_path(settings.images)
        if not is_image_file(str(images)):
            raise place("images").error(unknown("image set", settings.images, IMAGE_SETS))
        if not is_file(images):
            raise place("images").error(f"there is no file {images}. A path starts from the suite's folder.")
        settings = settings.model_copy(update={"images": str(images)})

    methods = resolve_methods(settings, place("methods"))
    most_labels = max(max(method.labels) for method in methods)
    for benchmark in (BENCHMARKS[name] for name in settings.benchmarks):
        count = benchmark.size if settings.architectures == "all" else settings.architectures
        if count > benchmark.size:
            raise place("architectures").error(f"{benchmark.name} has only {benchmark.size:,}. Write 'all'.")
        if count - most_labels < FEWEST_SCORED:
            raise place("architectures").error(
                f"{most_labels} labels leave fewer than {FEWEST_SCORED} of {count} architectures to score "
                f"in tier {tier}. Raise `architectures` or lower `labels`."
            )
    return Suite(file.name or root.file.stem, file.description, tier, settings, methods)
