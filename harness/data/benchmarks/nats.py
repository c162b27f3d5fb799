"""This module reads the official NATS-Bench folder, or a part of it, as ground truth.

The folder has one record for each NAS-Bench-201 cell. A record is a pickle that holds every run of that cell,
on each task and under both training schedules.
"""

import bz2
import re
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from harness.core.console import progress
from harness.core.errors import HarnessError, unknown_name_error
from harness.core.hashing import digest
from harness.data.benchmarks.nb201_tasks import CELL_COUNT, NB201_TASKS
from harness.data.benchmarks.pickles import load_numbers
from harness.data.downloads.sources import cached_table
from harness.data.truth import MeasureReader, Truth
from harness.spaces import SPACES

RECORD_FILENAME = re.compile(r"\d{6}\.pickle(\.pbz2)?")
MAX_RECORD_BYTES = 2**27
COLUMN_CHOICES = {"task": tuple(NB201_TASKS), "split": ("test", "validation"), "schedule": ("200", "12")}
"""A user's `column` picks one word from each of these lists. The first word of each is the default."""
SYNONYMS = {
    "imagenet16-120": "imagenet16",
    "cifar-10": "cifar10",
    "cifar-100": "cifar100",
    "valid": "validation",
    "val": "validation",
}
NAMES_IN_RECORDS = {
    # CIFAR-10's validation images are half of its training set, so that figure is from other trainings.
    "cifar10/validation": ("cifar10-valid", "x-valid"),
    "cifar10/test": ("cifar10", "ori-test"),
    "cifar100/validation": ("cifar100", "x-valid"),
    "cifar100/test": ("cifar100", "x-test"),
    "imagenet16/validation": ("ImageNet16-120", "x-valid"),
    "imagenet16/test": ("ImageNet16-120", "x-test"),
}
"""This maps our `task/split` to the names that a record has for the data set and the split."""


def read_nats_folder(folder: Path, name: str, space: str | None, column: str | None) -> Truth:
    """Read a folder of NATS-Bench records as ground truth.

    Args:
        folder: The unpacked NATS-tss-v1_0-3ffb9-simple, or a folder with some of its records.
        name: The name that the truth gets.
        space: The space that the user named, which can only be nb201.
        column: Any of a task, a split and a schedule, as in `cifar100/validation/12`.

    Returns:
        The chosen accuracy of each cell that has it, as a mean over the cell's runs.
    """
    if space not in (None, "nb201"):
        raise HarnessError(f"{folder} is read as NATS-Bench, whose space is nb201. Leave out the space.")
    task_name, split, epochs = _parse_column(column or "")
    table = _read_records(folder)
    full_column = f"{task_name}/{split}/{epochs}"
    accuracies = table.reindex(columns=[full_column])[full_column].dropna()
    if accuracies.empty:
        raise HarnessError(f"no record in {folder} has {full_column}. Choose another column.")
    notes = []
    if len(accuracies) < CELL_COUNT:
        notes.append(f"The folder has this figure for {len(accuracies):,} of the {CELL_COUNT:,} cells.")
    task = NB201_TASKS[task_name]
    return Truth(
        name=name,
        description=(
            f"NATS-Bench's {task.title} {split} accuracy after {epochs} epochs, mean of its runs "
            f"(Dong et al.), from {folder.resolve().name}"
        ),
        checksum=digest(list(accuracies.index), accuracies.to_numpy()),
        space=SPACES["nb201"],
        accuracies=accuracies,
        images=task.proxy_images,
        notes=tuple(notes),
        column=full_column,
        classes=task.classes,
        countable_sizes=task.countable_sizes,
        measures=_measure_readers(table, task_name, epochs),
        training_images=int(epochs) * task.images_per_epoch,
    )


def _measure_readers(table: pd.DataFrame, task_name: str, epochs: str) -> dict[str, MeasureReader]:
    """Offer the task's validation accuracies and training times, as far as the records have them.

    Each measure maps to a function that returns its column without the gaps, so `dropna` is not called here.
    A task is an image set, such as cifar10. The measures that end in `_12` are of the short, 12-epoch
    training.
    """
    columns = {
        "validation": f"{task_name}/validation/{epochs}",
        "validation_12": f"{task_name}/validation/12",
        "seconds": f"{task_name}/validation/{epochs}/seconds",
        "seconds_12": f"{task_name}/validation/12/seconds",
    }
    return {measure: table[column].dropna for measure, column in columns.items() if column in table}


def _parse_column(column: str) -> list[str]:
    """Return the task, split and schedule that `column` names in any order, with defaults for the rest.

    For example, `12/cifar100` gives ["cifar100", "test", "12"]. The task is NATS-Bench's image set, and the
    schedule is the number of epochs.
    """
    words = [SYNONYMS.get(word, word) for word in re.findall(r"[^\s/,:_]+", column.lower())]
    valid_words = [choice for choices in COLUMN_CHOICES.values() for choice in choices]
    for word in words:
        if word not in valid_words:
            raise unknown_name_error("task, split or schedule", word, valid_words)
    chosen = []
    for kind, choices in COLUMN_CHOICES.items():
        named = [choice for choice in choices if choice in words]
        if len(named) > 1:
            raise HarnessError(f"the column {column} names more than one {kind}. Keep one.")
        chosen.append(named[0] if named else choices[0])
    return chosen


def _read_records(folder: Path) -> pd.DataFrame:
    """Return a row for each record in the folder, indexed by architecture.

    The whole folder takes minutes to read, so the table is cached until a file changes.
    """
    paths = sorted(path for path in folder.glob("*.pickle*") if RECORD_FILENAME.fullmatch(path.name))
    if not paths:
        raise HarnessError(
            f"{folder} has no NATS-Bench record, such as 000000.pickle.pbz2. "
            "Name the unpacked folder NATS-tss-v1_0-3ffb9-simple, or a table."
        )

    def convert() -> pd.DataFrame:
        """Read each record, the file of one cell's trainings, into a row. A repeated cell counts once."""
        rows = []
        with progress("NATS-Bench's records") as update:
            for path in paths:
                rows.append(_read_record(path))
                update(len(rows), len(paths))
        return pd.DataFrame(rows).drop_duplicates("arch")

    file_states = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return cached_table("nats", digest(file_states), convert).set_index("arch").sort_index()


def _read_record(path: Path) -> dict[str, Any]:
    """Return one cell's row: its `arch`, and its mean accuracies and seconds under each schedule."""
    open_file = bz2.open if path.suffix == ".pbz2" else open
    try:
        with open_file(path, "rb") as file:
            record = load_numbers(file.read(MAX_RECORD_BYTES))
        row: dict[str, Any] = {}
        for epochs, schedule in record.items():
            row["arch"] = SPACES["nb201"].canonical(schedule["arch_str"])
            row |= _average_runs(schedule["all_results"], epochs)
        if not row:
            raise ValueError("it is empty")
        return row
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise HarnessError(
            f"{path} is damaged, or is not a record of NATS-Bench's topology space ({type(error).__name__}: "
            f"{error!s:.200}). Take it from NATS-tss-v1_0-3ffb9-simple again, or remove it."
        ) from None


def _average_runs(runs: dict[tuple[str, int], Any], epochs: str) -> dict[str, float]:
    """Average the final accuracy and the training time over seeds, for each task and split.

    Args:
        runs: One cell's runs under one schedule, by data set and seed.
        epochs: The length of that schedule.

    Returns:
        The means, under names such as `cifar10/test/200` and `cifar10/test/200/seconds`.
    """
    means = {}
    for task_and_split, (dataset, split) in NAMES_IN_RECORDS.items():
        last_epoch = f"{split}@{int(epochs) - 1}"
        finished = [
            run
            for (run_dataset, _seed), run in runs.items()
            if run_dataset == dataset and last_epoch in run["eval_acc1es"]
        ]
        if finished:
            means[f"{task_and_split}/{epochs}"] = fmean(run["eval_acc1es"][last_epoch] for run in finished)
        seconds = [sum(run["train_times"].values()) for run in finished if run["train_times"]]
        if seconds:
            means[f"{task_and_split}/{epochs}/seconds"] = fmean(seconds)
    return means
