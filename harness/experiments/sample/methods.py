"""Resolves a suite's `methods`, so that each has its ranker, its batch size and its label counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from harness.core.errors import unknown_name_error
from harness.core.options import StrictModel
from harness.data.tables.formats import SUFFIXES, read_sheet
from harness.data.tables.headers import matching_headers, unprefixed_key
from harness.data.tables.scores import score_columns
from harness.experiments.sample.settings import EXACT, MethodSettings, SampleSettings, Shortcuts, Split
from harness.experiments.suite.document import Place
from harness.optimizers import OPTIMIZERS, Given, Optimizer
from harness.optimizers.by_name import make_favourites, make_optimizer, make_ranker, names_a_ranker
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.plugins.proxies import proxy_options
from harness.proxies import PROXIES, Proxy
from harness.rankers import RANKERS, Evidence, Learned, Random, Ranker, Raw
from harness.rankers.score_file import ScoreColumn

BASELINES = (Raw(proxy="params"), Raw(proxy="flops"), Random())
PAPERS_SPLIT_TAG = "[split=architecture]"
Setup = tuple[int, Shortcuts]
"""A setup is a batch size and the shortcuts. Methods with the same setup share their passes."""


class OptimizerInputs(Ranker):
    """This class stands in for the ranker of a method that searches, so that its proxies get scored."""

    optimizer: Optimizer

    @property
    def label(self) -> str:
        return self.optimizer.label

    def inputs(self) -> list[Proxy]:
        """Return the proxies that the optimizer reads, so that they are scored along with the rankers'."""
        return self.optimizer.inputs()

    def check(self, evidence: Evidence) -> None:
        """Let a sequential optimizer refuse, before any work, a sample that it cannot search."""
        if isinstance(self.optimizer, SequentialOptimizer):
            self.optimizer.check_candidates(evidence)


@dataclass(frozen=True)
class Method:
    """A Method is one entry of a ranking or selection suite, with all its settings resolved."""

    label: str
    ranker: Ranker
    batch_size: int
    labels: tuple[int, ...] = (0,)
    """A learned ranker is fitted once for each of these numbers of labels."""
    split: Split | None = None
    """The split is set for a learned ranker in a ranking suite, and is None for any other method."""
    shortcuts: Shortcuts = EXACT

    @property
    def optimizer(self) -> Optimizer | None:
        """Return the optimizer of a method that searches, or None for a method that only gives a ranking.

        A method that searches holds its optimizer in a stand-in ranker, so that its proxies get scored.
        """
        return self.ranker.optimizer if isinstance(self.ranker, OptimizerInputs) else None

    @property
    def setup(self) -> Setup:
        """Return the batch size and the shortcuts. Methods that agree in both share their proxy scores."""
        return self.batch_size, self.shortcuts

    def named(self) -> "Method":
        """Return the method with a display name that shows its options, its split and its shortcuts.

        Only the papers' split, "architecture", is shown. It scores a learned ranker on equivalents of its
        labels too.
        """
        label = self.ranker.label
        if self.split == "architecture":
            label += PAPERS_SPLIT_TAG
        if self.shortcuts.taken:
            label += f"[{self.shortcuts.label}]"
        return replace(self, label=label)

    def runs_like(self, other: "Method | None") -> bool:
        """Say whether both methods would give the same ranking from the same labels.

        They do if they share the ranker, the `setup` of batch size and shortcuts, and the `split`, which says
        whether the equivalents of the labels are scored.
        """
        if other is None:
            return False
        return (self.ranker, self.setup, self.split) == (other.ranker, other.setup, other.split)

    def control(self) -> "Method | None":
        """Return the method that this one is a change from, if there is one.

        One change is undone, the first of these that applies. The papers' split, which also scores the
        equivalents of the labels, gives way to the split "function", which does not. A ranker gives way to
        the one that it claims to improve. Shortcuts give way to exact scores.
        """
        if self.split == "architecture":
            return replace(self, split="function").named()
        if ranker := self.ranker.control():
            split = self.split if isinstance(ranker, Learned) else None
            return replace(self, ranker=ranker, split=split).named()
        if self.shortcuts != EXACT:
            return replace(self, shortcuts=EXACT).named()
        return None


def list_methods(
    settings: SampleSettings,
    place: Place,
    labels: list[int],
    split: Split | None,
    optimizers: bool = False,
) -> list[Method]:
    """Resolve the entries of `settings.methods`.

    Args:
        settings: The suite's keys, which give each method its defaults.
        place: Where the list stands in the suite file.
        labels: The label counts of a learned ranker that sets none itself.
        split: The split of a learned ranker that sets none itself.
        optimizers: If true, an entry may name an optimizer as well as a ranker.
    """
    methods: list[Method] = []
    for position, entry in enumerate(settings.methods):
        entry_place = place.at(position)
        taken = {*PROXIES, *RANKERS, *(method.label for method in methods)}
        if optimizers:
            taken |= {name for name, optimizer in OPTIMIZERS.items() if optimizer.is_sequential}
        if columns := _score_columns(entry, entry_place, taken):
            methods += [Method(column.label, column, settings.batch_size) for column in columns]
            continue
        with entry_place.locating_errors():
            ranker, keys = _resolve(entry, entry_place, optimizers)
        method = Method(ranker.label, ranker, keys.batch_size or settings.batch_size)
        if ranker.inputs() and ranker not in BASELINES:  # The baselines are the real network's sizes.
            shortcuts = Shortcuts(keys.precision or settings.precision, keys.skeleton or settings.skeleton)
            method = replace(method, shortcuts=shortcuts)
        elif keys.precision or keys.skeleton:
            key = "precision" if keys.precision else "skeleton"
            raise entry_place.at(key).error(f"{ranker.label} is always exact, and takes no {key}.")
        if isinstance(ranker, Learned):
            method = replace(method, labels=tuple(keys.labels or labels), split=keys.split or split)
        elif keys.labels or keys.split:
            key = "labels" if keys.labels else "split"
            raise entry_place.at(key).error(f"{ranker.label} is training-free and takes no {key}.")
        method = method.named()
        if any(_is_repeat(method, earlier) for earlier in methods):
            raise entry_place.error(f"{method.label} is listed twice.")
        methods.append(method)
    return methods


def with_controls(methods: list[Method]) -> list[Method]:
    """Add each method's control, unless it is listed already.

    The exact control of a method with shortcuts is never added, as it would cost all that they saved.
    """
    methods = list(methods)
    for method in methods:  # The loop reaches the added controls too, which may have their own.
        control = method.control()
        if control and control.shortcuts == method.shortcuts and not any(map(control.runs_like, methods)):
            methods.append(control)
    return methods


def complete_methods(methods: list[Method], baselines: Sequence[Ranker], batch_size: int) -> list[Method]:
    """Add the baselines that are not listed, and tell apart methods that differ only in batch size."""
    listed = [method.ranker for method in methods]
    missing = [Method(ranker.label, ranker, batch_size) for ranker in baselines if ranker not in listed]
    uses = Counter(method.label for method in methods + missing)
    completed = []
    for method in methods + missing:
        if uses[method.label] > 1 and method.batch_size != batch_size:
            method = replace(method, label=f"{method.label}[batch_size={method.batch_size}]")
        completed.append(method)
    return completed


class ScoresFile(StrictModel):
    file: str
    column: str | None = None


def _is_repeat(method: Method, earlier: Method) -> bool:
    """Say whether two entries would give the same ranking, or could not be told apart in a table.

    The second holds if they share a display name, a class of ranker, a batch size and the shortcuts.
    """
    is_namesake = method.label == earlier.label and type(method.ranker) is type(earlier.ranker)
    return method.runs_like(earlier) or (is_namesake and method.setup == earlier.setup)


def _score_columns(entry: Any, place: Place, taken: set[str]) -> list[ScoreColumn]:
    """Return a ranker for each column of a file of scores, or nothing if the entry names no such file.

    A column whose name is among `taken` gets the file's name beside it. The entry is a bare file name, or a
    mapping with `file` and perhaps `column`. Text such as "given:cells.csv" is a method with an argument, and
    no file of scores. Unless a column is chosen, one of accuracies is skipped if there are others.
    """
    if isinstance(entry, str) and entry.lower().endswith(SUFFIXES):
        is_argument = entry.partition(":")[0] in {*RANKERS, *OPTIMIZERS}
        if not is_argument:
            entry = {"file": entry}
    if not isinstance(entry, dict) or "file" not in entry:
        return []
    if isinstance(entry.get("name"), str) and entry["name"] in {*RANKERS, *OPTIMIZERS}:
        return []  # The file is an option of that method.
    source = place.validate(ScoresFile, entry)
    path = place.path_of(source.file)
    with place.locating_errors():
        columns = score_columns(read_sheet(path))
        if source.column is None:
            columns = [name for name in columns if unprefixed_key(name) != "accuracy"] or columns
        elif matching := matching_headers(columns, source.column):
            columns = matching
        else:
            raise unknown_name_error("column of numbers", source.column, columns)
    rankers = []
    for name in columns:
        title = f"{name} ({source.file})" if name in taken else name
        rankers.append(ScoreColumn(file=str(path), column=name, title=title))
    return rankers


def _resolve(entry: Any, place: Place, optimizers: bool) -> tuple[Ranker, MethodSettings]:
    """Return what an entry names, and the values that it gives to the keys that every method takes.

    An optimizer is allowed only if `optimizers` is true, and is returned inside a stand-in ranker. It must be
    able to work on a benchmark's table, as the sequential ones and `given` can. A ranker with `refit_every`
    becomes an optimizer that trains the ranker's favourites, and fits it again as it goes.
    """
    if isinstance(entry, str):
        entry = {"name": entry}
    if not (isinstance(entry, dict) and "name" in entry):
        forms = "such as snip or parzc-dagger:snip, or {name: nwot, batch_size: 64}"
        raise place.error(f"a method is a name, {forms}; not {entry!r:.80}.")
    keys, options = place.split(MethodSettings, entry)
    validate = partial(place.validate, other_keys=tuple(MethodSettings.model_fields))
    if names_a_ranker(keys.name):
        if optimizers and "refit_every" in options:
            return OptimizerInputs(optimizer=make_favourites(keys.name, options, validate)), keys
        if keys.name in PROXIES:
            return validate(proxy_options(PROXIES[keys.name]), options).ranker(), keys
        return make_ranker(keys.name, options, validate), keys

    name = keys.name.partition(":")[0]
    on_tables = [
        key for key, optimizer in OPTIMIZERS.items() if optimizer.is_sequential or optimizer is Given
    ]
    if optimizers and name in on_tables:
        return OptimizerInputs(
            optimizer=make_optimizer(keys.name, options, validate, place.file.parent)
        ), keys
    if name in on_tables:
        raise place.error(f"{name} gives no ranking. List it in a suite of `kind: selection`.")
    if name in OPTIMIZERS:
        raise place.error(f"{name} searches on images. List it in a suite of `kind: search`.")
    valid = [*PROXIES, *RANKERS, *(on_tables if optimizers else [])]
    raise unknown_name_error("method", keys.name if name in PROXIES else name, valid)
