"""The official NATS-Bench folder as ground truth, whole or in part."""

import bz2
import re
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from harness.core.console import progress
from harness.core.errors import HarnessError, unknown
from harness.core.hashing import digest
from harness.data.benchmarks.pickles import load_numbers
from harness.data.downloads.sources import converted
from harness.data.truth import Truth
from harness.spaces import SPACES
from harness.spaces.base import Sizes

RECORD = re.compile(r"\d{6}\.pickle(\.pbz2)?")
MAX_BYTES = 2**27


class NatsTask(NamedTuple):
    title: str
    images: str
    """For the proxies."""
    images_per_epoch: int
    classes: int | None = None
    """Where the images have others."""
    counted: tuple[str, ...] = Sizes._fields


TASKS = {
    "cifar10": NatsTask("CIFAR-10", "cifar10", 25_000),
    "cifar100": NatsTask("CIFAR-100", "cifar100", 50_000),
    # It has no open download, and ParZC's authors reuse CIFAR-10's features too. At 16 pixels, FLOPs differ.
    "imagenet16": NatsTask("ImageNet16-120", "cifar10", 151_700, 120, ("params",)),
}
CHOICES = {"task": tuple(TASKS), "split": ("test", "validation"), "schedule": ("200", "12")}
"""The first of each is the default."""
SYNONYMS = {
    "imagenet16-120": "imagenet16",
    "cifar-10": "cifar10",
    "cifar-100": "cifar100",
    "valid": "validation",
    "val": "validation",
}
EVALUATIONS = {
    # CIFAR-10's validation images are half of its training set, so that figure is from other trainings.
    "cifar10/validation": ("cifar10-valid", "x-valid"),
    "cifar10/test": ("cifar10", "ori-test"),
    "cifar100/validation": ("cifar100", "x-valid"),
    "cifar100/test": ("cifar100", "x-test"),
    "imagenet16/validation": ("ImageNet16-120", "x-valid"),
    "imagenet16/test": ("ImageNet16-120", "x-test"),
}


def read_nats_folder(folder: Path, name: str, space: str | None, column: str | None) -> Truth:
    """`column` names any of a task, a split and a schedule, as in cifar100/validation/12."""
    if space not in (None, "nb201"):
        raise HarnessError(f"{folder} is read as NATS-Bench, whose space is nb201. Leave out the space.")
    task, split, epochs = _choose(column or "")
    table, chosen = _read_all(folder), f"{task}/{split}/{epochs}"
    accuracies = table.reindex(columns=[chosen])[chosen].dropna()
    if accuracies.empty:
        raise HarnessError(f"no record in {folder} has {chosen}. Choose another column.")
    others = {"validation": epochs, "validation_12": "12"}
    columns = {measure: f"{task}/validation/{its}" for measure, its in others.items()}
    columns |= {
        measure.replace("validation", "seconds"): f"{its}/seconds" for measure, its in columns.items()
    }
    title, images, images_per_epoch, classes, counted = TASKS[task]
    about = f"NATS-Bench's {title} {split} accuracy after {epochs} epochs, mean of its runs (Dong et al.)"
    return Truth(
        name=name,
        description=f"{about}, from {folder.resolve().name}",
        checksum=digest(list(accuracies.index), accuracies.to_numpy()),
        space=SPACES["nb201"],
        accuracies=accuracies,
        images=images,
        notes=(f"The folder has this figure for {len(accuracies):,} of the 15,625 cells.",)
        * (len(accuracies) < 15_625),
        column=chosen,
        classes=classes,
        counted=counted,
        training_images=images_per_epoch * int(epochs),
        measures={measure: table[its].dropna for measure, its in columns.items() if its in table},
    )


def _choose(column: str) -> list[str]:
    words = [SYNONYMS.get(word, word) for word in re.findall(r"[^\s/,:_]+", column.lower())]
    for word in words:
        if word not in (valid := [its for choices in CHOICES.values() for its in choices]):
            raise unknown("task, split or schedule", word, valid)
    chosen: list[str] = []
    for kind, choices in CHOICES.items():
        if len(named := [its for its in choices if its in words] or choices[:1]) > 1:
            raise HarnessError(f"the column {column} names more than one {kind}. Keep one.")
        chosen += named
    return chosen


def _read_all(folder: Path) -> pd.DataFrame:
    """By architecture. The whole folder takes minutes, so the table is kept until a file changes."""
    paths = sorted(path for path in folder.glob("*.pickle*") if RECORD.fullmatch(path.name))
    if not paths:
        raise HarnessError(
            f"{folder} has no NATS-Bench record, such as 000000.pickle.pbz2. "
            "Name the unpacked folder NATS-tss-v1_0-3ffb9-simple, or a table."
        )

    def convert() -> pd.DataFrame:
        rows = []
        with progress("NATS-Bench's records") as update:
            for path in paths:
                rows.append(_read_record(path))
                update(len(rows), len(paths))
        return pd.DataFrame(rows).drop_duplicates("arch")

    state = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return converted("nats", digest(state), convert).set_index("arch").sort_index()


def _read_record(path: Path) -> dict[str, Any]:
    try:
        with bz2.open(path) if path.suffix == ".pbz2" else path.open("rb") as file:
            record = load_numbers(file.read(MAX_BYTES))
        row: dict[str, Any] = {}
        for epochs, schedule in record.items():
            row["arch"] = SPACES["nb201"].canonical(schedule["arch_str"])
            for figure, (images, split) in EVALUATIONS.items():
                last = f"{split}@{int(epochs) - 1}"
                runs = [run for (its, _), run in schedule["all_results"].items() if its == images]
                if runs := [run for run in runs if last in run["eval_acc1es"]]:
                    row[f"{figure}/{epochs}"] = fmean(run["eval_acc1es"][last] for run in runs)
                if times := [sum(run["train_times"].values()) for run in runs if run["train_times"]]:
                    row[f"{figure}/{epochs}/seconds"] = fmean(times)
        return {"arch": row["arch"], **row}
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise HarnessError(
            f"{path} is damaged, or is no record of NATS-Bench's topology space ({type(error).__name__}: "
            f"{error!s:.200}). Take it from NATS-tss-v1_0-3ffb9-simple again, or remove it."
        ) from None
