"""A suite's `methods`, resolved: each with its ranker, batch size and label counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.core.errors import unknown
from harness.core.options import Strict
from harness.data.tables.formats import SUFFIXES, read_sheet
from harness.data.tables.headers import matching_headers, own_key
from harness.data.tables.scores import score_columns
from harness.experiments.sample.settings import EXACT, MethodSettings, SampleSettings, Shortcuts, Split
from harness.experiments.suite.document import Place
from harness.optimizers.sequential import SEQUENTIAL
from harness.proxies import PROXIES
from harness.rankers import Learned, Random, Ranker, Raw
from harness.rankers.score_file import ScoreColumn

BASELINES = (Raw(proxy="params"), Raw(proxy="flops"), Random())
PAPERS_SPLIT_TAG = "[split=architecture]"
Setup = tuple[int, Shortcuts]
"""With the batch size first. Methods with the same one share their passes."""


@dataclass(frozen=True)
class Method:
    label: str
    ranker: Ranker
    batch_size: int
    labels: tuple[int, ...] = (0,)
    split: Split | None = None
    """Set for a learned ranker in a ranking suite, and None for any other method."""
    shortcuts: Shortcuts = EXACT

    @property
    def setup(self) -> Setup:
        return self.batch_size, self.shortcuts

    def named(self) -> "Method":
        """Return the method with a label that shows its ranker's options, its split and its shortcuts."""
        label = self.ranker.label
        if self.split == "architecture":
            label += PAPERS_SPLIT_TAG
        if self.shortcuts.taken:
            label += f"[{self.shortcuts.label}]"
        return replace(self, label=label)

    def runs_like(self, other: "Method | None") -> bool:
        return other is not None and all(
            getattr(self, key) == getattr(other, key) for key in ("ranker", "setup", "split")
        )

    def control(self) -> "Method | None":
        """The row that this one is a change from."""
        if self.split == "architecture":
            return replace(self, split="function").named()
        if ranker := self.ranker.control():
            split = self.split if isinstance(ranker, Learned) else None
            return replace(self, ranker=ranker, split=split).named()
        return replace(self, shortcuts=EXACT).named() if self.shortcuts != EXACT else None


def list_methods(
    settings: SampleSettings,
    place: Place,
    rankers: Mapping[str, type[Ranker]],
    labels: list[int],
    split: Split | None,
) -> list[Method]:
    """`labels` and `split` are for a learned ranker that sets none of its own."""
    methods: list[Method] = []
    for position, entry in enumerate(settings.methods):
        taken = {*PROXIES, *rankers, *(method.label for method in methods)}
        if given := _given(entry, rankers, place.at(position), taken):
            methods += [Method(ranker.label, ranker, settings.batch_size) for ranker in given]
            continue
        ranker, own = _resolve(entry, rankers, place.at(position))
        method = Method(ranker.label, ranker, own.batch_size or settings.batch_size)
        if ranker.inputs() and ranker not in BASELINES:  # The baselines are the real network's sizes.
            shortcuts = Shortcuts(own.precision or settings.precision, own.skeleton or settings.skeleton)
            method = replace(method, shortcuts=shortcuts)
        elif own.precision or own.skeleton:
            key = "precision" if own.precision else "skeleton"
            raise place.at(position, key).error(f"{ranker.label} is always exact, and takes no {key}.")
        if isinstance(ranker, Learned):
            method = replace(method, labels=tuple(own.labels or labels), split=own.split or split)
        elif own.labels or own.split:
            key = "labels" if own.labels else "split"
            raise place.at(position, key).error(f"{ranker.label} is training-free and takes no {key}.")
        method = method.named()
        namesakes = [its for its in methods if its.label == method.label and type(its.ranker) is type(ranker)]
        if any(map(method.runs_like, methods)) or method.setup in [its.setup for its in namesakes]:
            raise place.at(position).error(f"{method.label} is listed twice.")
        methods.append(method)
    return methods


def with_controls(methods: list[Method]) -> list[Method]:
    """An exact row is the control of a cheaper one only if it is listed: it would cost what was saved."""
    methods = list(methods)
    for method in methods:  # A control may have one of its own.
        control = method.control()
        if control and control.shortcuts == method.shortcuts and not any(map(control.runs_like, methods)):
            methods.append(control)
    return methods


def complete_methods(methods: list[Method], baselines: Sequence[Ranker], batch_size: int) -> list[Method]:
    """With the baselines that the list leaves out, and a name of its own for each method."""
    listed = [method.ranker for method in methods]
    methods = methods + [
        Method(ranker.label, ranker, batch_size) for ranker in baselines if ranker not in listed
    ]
    uses = Counter(method.label for method in methods)
    return [
        replace(method, label=f"{method.label}[batch_size={method.batch_size}]")
        if uses[method.label] > 1 and method.batch_size != batch_size
        else method
        for method in methods
    ]


class ScoresFile(Strict):
    file: str
    column: str | None = None


def _given(
    entry: Any, rankers: Mapping[str, type[Ranker]], place: Place, taken: set[str]
) -> list[ScoreColumn]:
    """The columns of a file of scores, if the entry names one. A name that is taken gets the file's."""
    if isinstance(entry, str) and entry.lower().endswith(SUFFIXES) and entry.partition(":")[0] not in rankers:
        entry = {"file": entry}
    if not (isinstance(entry, dict) and "file" in entry):
        return []
    source = place.validate(ScoresFile, entry)
    with place.blamed():
        columns = score_columns(read_sheet(path := place.path_of(source.file)))
        if source.column is None:
            columns = [name for name in columns if own_key(name) != "accuracy"] or columns
        elif matching := matching_headers(columns, source.column):
            columns = matching
        else:
            raise unknown("column of numbers", source.column, columns)
    titles = [f"{name} ({source.file})" if name in taken else name for name in columns]
    return [
        ScoreColumn(file=str(path), column=name, title=title)
        for name, title in zip(columns, titles, strict=True)
    ]


def _resolve(entry: Any, rankers: Mapping[str, type[Ranker]], place: Place) -> tuple[Ranker, MethodSettings]:
    entry = {"name": entry} if isinstance(entry, str) else entry
    if not (isinstance(entry, dict) and "name" in entry):
        forms = "such as snip or parzc-dagger:snip, or {name: nwot, batch_size: 64}"
        raise place.error(f"a method is a name, {forms}; not {entry!r:.80}.")
    common_keys = tuple(MethodSettings.model_fields)
    common, options = place.split(MethodSettings, entry)

    name, colon, argument = common.name.partition(":")
    if common.name in PROXIES:
        place.validate(Strict, options, common_keys)
        return Raw(proxy=name), common
    if name not in rankers:
        if name in SEQUENTIAL:
            raise place.error(f"{name} gives no ranking. List it in a suite of `kind: selection`.")
        raise place.error(unknown("method", common.name if name in PROXIES else name, [*PROXIES, *rankers]))
    key = rankers[name].argument
    if colon and options.setdefault(key, argument) != argument:
        raise place.error(f"`{key}` is given twice, as {argument} and {options[key]}. Keep one.")
    return place.validate(rankers[name], options, common_keys), common
