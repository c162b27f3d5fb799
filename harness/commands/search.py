"""One search, its retraining and its test, in this process."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from harness.core import defaults
from harness.core.console import console
from harness.core.errors import HarnessError
from harness.core.files import make_folder, write_files
from harness.core.options import check_arguments
from harness.core.status import Status
from harness.data.datasets import locate_dataset
from harness.execution.machine import choose_device, free_megabytes
from harness.kinds.images.tasks import Testing
from harness.kinds.search.experiment import SearchExperiment, SearchSettings
from harness.kinds.search.figures import draw_one
from harness.kinds.search.measuring import Searching, measure
from harness.kinds.search.suite import SearchSuite
from harness.searchers import SEARCHERS
from harness.searchers.base import Found
from harness.spaces.nb201.cell import CANDIDATES, EDGES
from harness.training.resumable import Resumable, complete_here

RETRAINING_EPOCHS_PER_EPOCH = 6  # The paper's 300 to 50.
MOST_FAST_EPOCHS = 60
FOR_A_CPU = {"recipe": "fast", "skeleton": "compact"}
PAPER = {"recipe": "paper", "skeleton": "paper"}


@dataclass(frozen=True, eq=False)
class SearchResult:
    """What a failed search did not reach is None or NaN."""

    folder: Path
    status: Status = Status.OK
    reason: str = ""
    cell: str | None = None
    search_seconds: float = math.nan
    passes: int | None = None
    probabilities: pd.DataFrame | None = None
    parameters: int | None = None
    best_epoch: int | None = None
    val_auc: float = math.nan
    accuracy: float = math.nan
    auc: float = math.nan
    weights: Path | None = None
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def search_images(
    images: str, method: str, options: dict[str, Any], seed: int, out: Path | None, device: str, **budget: Any
) -> SearchResult:
    """`budget` holds keys of a search suite. Those that are None take their defaults."""
    searcher = check_arguments(SEARCHERS[method], options)
    given = {key: value for key, value in budget.items() if value is not None}
    located, machine = locate_dataset(images), choose_device(device)

    def prepared(usual: dict[str, Any]) -> SearchExperiment:
        keys = usual | given | {"seeds": [seed]}
        epochs = RETRAINING_EPOCHS_PER_EPOCH * check_arguments(SearchSettings, keys).epochs
        keys.setdefault(
            "retrain_epochs", min(epochs, MOST_FAST_EPOCHS) if keys["recipe"] == "fast" else epochs
        )
        settings = check_arguments(SearchSettings, keys)
        return SearchExperiment(SearchSuite("search", "", "", settings), [searcher], located)

    experiment = prepared(FOR_A_CPU)
    folder = out or defaults.SEARCHES / f"{Path(experiment.dataset.name).stem}-{searcher.name}-{seed}"
    if given.keys().isdisjoint(PAPER) and (folder / "checkpoints").is_dir():
        with suppress(HarnessError):  # A search that cannot run was not begun either.
            if _was_begun(earlier := prepared(PAPER), folder):
                console.print("This search was begun with --recipe paper --skeleton paper, and keeps them.")
                experiment = earlier
    if machine.kind == "cpu" and experiment.task_megabytes > free_megabytes():
        raise HarnessError(
            f"a batch needs about {experiment.task_megabytes:,} MB, and {free_megabytes():,} MB are free. "
            "Lower --batch-size and --retrain-batch-size."
        )
    dataset = experiment.dataset
    make_folder(folder)
    title = f"{searcher.label} on {dataset.origin}, seed {seed}, on {machine.hardware}. Writing to {folder}"
    console.print(title, *dataset.notes, sep="\n")

    checkpoints, weights = folder / "checkpoints", folder / defaults.MODEL_FILE
    ((outcome,),) = measure(experiment, partial(complete_here, machine), checkpoints, weights).values()
    run, found = outcome.run, outcome.run.found
    fields: dict[str, Any] = {"classes": dataset.class_names or tuple(map(str, range(dataset.classes)))}
    if found:
        fields |= {"cell": found.architecture, "search_seconds": found.seconds, "passes": found.passes}
        fields["probabilities"] = _probabilities(found)
    if run.trained:
        fields |= run.trained.model_dump(include={"parameters", "best_epoch", "val_auc"})
        fields |= {"accuracy": run.accuracy, "auc": run.auc, "weights": weights}
    result = SearchResult(folder, Status(run.status), run.reason, notes=dataset.notes, **fields)
    record = {
        "dataset": dataset.origin,
        "search": Searching(checkpoints, searcher, experiment.search_job(seed)).parameters()[0],
        "retraining": experiment.job(seed).parameters(),
        **run.model_dump(include={"found", "trained"}),
    }
    _write(result, draw_one(searcher.label, found) if found else {}, record)
    return result


def _was_begun(experiment: SearchExperiment, folder: Path) -> bool:
    """Whether the folder has a checkpoint of its search or, for a fixed network, of its training."""
    (searcher,), (seed,), checkpoints = experiment.methods, experiment.settings.seeds, folder / "checkpoints"
    search = Searching(checkpoints, searcher, experiment.search_job(seed))
    tasks: list[Resumable] = [search]
    if architecture := searcher.fixed(search.job):
        tasks.append(Testing(checkpoints, architecture, experiment.job(seed), experiment.dataset.test))
    return any(task.checkpoint.exists() for task in tasks)


def _probabilities(found: Found) -> pd.DataFrame:
    records = [
        (epoch, f"{source}-{target}", *row)
        for epoch, rows in enumerate(found.probabilities, start=1)
        for (source, target), row in zip(EDGES, rows, strict=True)
    ]
    return pd.DataFrame(records, columns=["epoch", "edge", *CANDIDATES])


def _write(result: SearchResult, figures: dict[str, bytes], record: dict[str, Any]) -> None:
    summary = {
        name: None if isinstance(value, float) and math.isnan(value) else value
        for name, value in vars(result).items()
        if name not in ("folder", "probabilities", "weights")
    }
    # An earlier search's files would pass for this one's. Its checkpoints stay, and can write them again.
    stale = [f"{name}.{extension}" for name in ("cell", "probabilities") for extension in ("svg", "pdf")]
    for name in stale if result.weights else [*stale, defaults.MODEL_FILE]:
        (result.folder / name).unlink(missing_ok=True)
    write_files(result.folder, figures | {"search.json": json.dumps(summary | record).encode()})
