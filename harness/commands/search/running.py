"""Runs one search, its retraining and its test in this process, and writes their files."""

import json
import math
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from harness.commands.search import model_report
from harness.commands.search.experiment import OneSearch
from harness.commands.search.folder import (
    CHECKPOINTS,
    PAGE,
    PAGE_TITLE,
    RECORD,
    has_model,
    replace_files,
    search_output,
)
from harness.commands.verdict.judging import judge
from harness.commands.verdict.logistic import fit_logistic
from harness.commands.verdict.tables import render_findings
from harness.commands.verdict.training_record import TRAINING_RECORD, TrainingRecord
from harness.core import defaults
from harness.core.console import console, warn
from harness.core.errors import HarnessError
from harness.core.options import check_arguments
from harness.core.outputs import read_json_object
from harness.core.status import Status
from harness.data.images.datasets import locate_dataset
from harness.evaluators.training import within_limits
from harness.execution.machine import choose_device, free_megabytes
from harness.experiments.search.figures import draw_single_search
from harness.experiments.search.measuring import TestedRun, measure
from harness.optimizers.base import Found
from harness.optimizers.by_name import make_optimizer
from harness.report.documents import Page, render_html
from harness.report.layout import SummaryLine, comma_list
from harness.report.terminal import render_terminal
from harness.spaces.nb201.cell import CANDIDATES, EDGES
from harness.spaces.sizes import Limits
from harness.training.classifier import Classifier, load_classifier, serialise
from harness.training.cost import count_sizes, latency_ms
from harness.training.resumable import complete_in_process


@dataclass(frozen=True, eq=False)
class SearchResult:
    """`harness.search` returns this result. Any field that a failed search did not reach is None or NaN.

    Attributes:
        folder: The folder that holds the model and its report.
        status: How the search and the training ended. It equals "ok" if they gave a model.
        reason: The explanation of any other status.
        cell: The architecture of the saved model.
        search_seconds: The time that the search took, without the final training.
        passes: The number of times that the search ran a network on a batch.
        cost_trainings: The cost of the search, in full trainings.
        probabilities: The probabilities of a one-shot search's operations, with a row per epoch and edge.
        parameters: The number of the model's parameters.
        best_epoch: The epoch of the training whose weights were kept.
        val_auc: The validation AUC at that epoch.
        accuracy: The test accuracy, from 0 to 1.
        auc: The test AUC.
        weights: The path of the saved model.
        classes: The names of the classes, in the order of the logits.
        notes: Sentences on how the images were read, grouped and split, and which files were left out.
        flops: The model's multiply-accumulates for one image.
        latency_ms: The processor time that one thread takes for one image.
        balanced_accuracy: The mean of the classes' test accuracies.
        majority: The test accuracy of always answering the commonest class.
        logistic_accuracy: The test accuracy of logistic regression on the pixels.
        logistic_balanced_accuracy: The balanced accuracy of that regression.
        warnings: The warnings of the verdict.
        summary: The model's tables and its verdict, as a terminal shows them.
    """

    folder: Path
    status: Status = Status.OK
    reason: str = ""
    cell: str | None = None
    search_seconds: float = math.nan
    passes: int | None = None
    cost_trainings: float | None = None
    probabilities: pd.DataFrame | None = None
    parameters: int | None = None
    best_epoch: int | None = None
    val_auc: float = math.nan
    accuracy: float = math.nan
    auc: float = math.nan
    weights: Path | None = None
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    flops: int | None = None
    latency_ms: float = math.nan
    balanced_accuracy: float = math.nan
    majority: float = math.nan
    logistic_accuracy: float = math.nan
    logistic_balanced_accuracy: float = math.nan
    warnings: tuple[str, ...] = ()
    summary: str = ""


def search_images(
    images: str,
    method: str,
    options: dict[str, Any],
    seed: int,
    out: Path | None,
    device: str,
    limits: Limits,
    overwrite: bool,
    **suite_keys: Any,
) -> SearchResult:
    """Search for a cell, train it, and write the model with its report. `harness.search` has the arguments.

    `suite_keys` are keys of a search suite, and any that is None takes its default.

    The folder is checked for the user's own files before any work. A search or training that fails still
    writes its record, and the result's status says what went wrong.
    """
    optimizer = make_optimizer(method, options, check_arguments, Path())
    keys = {key: value for key, value in suite_keys.items() if value is not None}
    if "budget" in keys and not optimizer.is_sequential:
        raise HarnessError(
            f"{optimizer.label} trains no candidates, so it takes no budget. Leave it out, or choose a "
            "sequential method such as random-search."
        )
    located, machine = locate_dataset(images), choose_device(device)
    experiment = OneSearch(located, optimizer, seed, keys, limits)
    method_name = re.sub(r"[^\w+-]", "-", method)
    folder = out or defaults.SEARCHES / f"{Path(experiment.dataset.name).stem}-{method_name}-{seed}"
    if Path(located).is_dir() and out is not None and out.resolve().parent == Path(located).resolve():
        raise HarnessError(f"{out} would pass for a class of {images}. Choose an --out outside the images.")
    checkpoints, dataset = folder / CHECKPOINTS, experiment.dataset
    if machine.kind == "cpu" and experiment.task_megabytes > free_megabytes():
        raise HarnessError(
            f"a batch needs about {experiment.task_megabytes:,} MB, and {free_megabytes():,} MB are free. "
            "Lower --batch-size and --retrain-batch-size."
        )
    output = search_output(folder)
    output.claim()
    title = f"{optimizer.label} on {dataset.origin}, seed {seed}, on {machine.hardware}. Writing to {folder}"
    console.print(title, *dataset.notes, sep="\n")

    with TemporaryDirectory() as scratch:  # Another search may be using the same folder.
        trained_file = Path(scratch, defaults.MODEL_FILE)
        runs = measure(experiment, partial(complete_in_process, machine), checkpoints, trained_file)
        (tested,) = runs[experiment.optimizer]
        model = load_classifier(trained_file) if tested.run.trained else None
    run, files = tested.run, {}
    result = SearchResult(folder, Status(run.status), run.reason, classes=dataset.names, notes=dataset.notes)
    record = {
        "dataset": dataset.origin,
        "search": experiment.search_task(experiment.optimizer, seed, checkpoints).parameters()[0],
        "retraining": experiment.training_job(seed).parameters(),
        **run.model_dump(include={"found", "trained"}),
    }
    if found := run.found:
        result = replace(result, cell=found.architecture, search_seconds=found.seconds, passes=found.passes)
        result = replace(result, cost_trainings=run.cost_trainings, probabilities=_probabilities(found))
        files = draw_single_search(optimizer.label, found)
    if model is not None:
        result, more_record, more_files = _with_model(result, experiment, tested, model)
        record, files = record | more_record, files | more_files
    replace_files(output, files | {RECORD: json.dumps(_summary(result) | record).encode()}, overwrite)
    for caution in result.warnings:
        warn(caution)
    return result


def _with_model(
    result: SearchResult, experiment: OneSearch, tested: TestedRun, model: Classifier
) -> tuple[SearchResult, dict[str, Any], dict[str, bytes]]:
    """Return the completed result, and what the trained model adds to search.json and to the files.

    It adds the verdict, the size, the latency, the record of the training and the report page. The model may
    have been shrunk to meet the user's size limits, and so may differ from the cell that was found.
    """
    found, trained, dataset = tested.run.found, tested.run.trained, experiment.dataset
    assert found and trained and tested.test and tested.test.values is not None
    _, job = within_limits(found.architecture, experiment.training_job(experiment.seed), experiment.limits)
    test = dataset.test
    model.class_names = dataset.names
    saved, sizes = serialise(model), count_sizes(model)
    baseline = fit_logistic(dataset.train, dataset.val, job.balanced)
    majority_class = int(np.bincount(dataset.train.labels).argmax())
    verdict = judge(tested.test.values.reshape(len(test), -1), test, dataset.names, majority_class, baseline)
    diagnosis, logistic, findings = verdict.network, verdict.logistic, verdict.findings()
    assert logistic and diagnosis.auc
    timing = _timing(model, saved, result.folder)
    latency, processor = timing["latency_ms"], timing["latency_on"]

    facts = {
        "Cell": model.architecture,
        "Size": f"{trained.parameters:,} parameters; {sizes.flops:,.0f} FLOPs, counted as multiply-adds",
        "Shrunk": "to width {} and depth {}, for the limits".format(*job.size) if job.size else "",
        "Found as": found.architecture if found.architecture != model.architecture else "",
        "Latency": f"{latency:.2f} ms of processor time for one image, on one thread of {processor}",
        "Images": f"{' × '.join(map(str, dataset.shape))}; "
        + comma_list(f"{len(split):,} {name}" for name, split in dataset.splits.items()),
        "Training": f"recipe {job.recipe}, {job.epochs} epochs, seed {job.seed}"
        + ("; each class drawn equally often" if job.balanced else "")
        + ("; images augmented" if job.shift_and_mix else "")
        + ("; the last epochs' weights averaged" if job.keep_epoch == "average" else ""),
        "Baseline": baseline.describe(),
    }
    curve = model_report.Curve(trained, ("Balanced accuracy" if job.balanced else "Accuracy", "AUC"))
    section = model_report.section(
        verdict, dataset, curve, {name: text for name, text in facts.items() if text}
    )
    page = Page(PAGE_TITLE, [(section, [curve.picture()])], summary=[SummaryLine.of(section)])
    result = replace(
        result,
        **trained.model_dump(include={"parameters", "best_epoch", "val_auc"}),
        cell=model.architecture,
        accuracy=diagnosis.accuracy.value,
        auc=diagnosis.auc.value,
        weights=result.folder / defaults.MODEL_FILE,
        flops=int(sizes.flops),
        latency_ms=latency,
        balanced_accuracy=diagnosis.balanced_accuracy.value,
        majority=verdict.majority_accuracy,
        logistic_accuracy=logistic.diagnosis.accuracy.value,
        logistic_balanced_accuracy=logistic.diagnosis.balanced_accuracy.value,
        warnings=tuple(finding.text for finding in findings if finding.is_caution),
        summary=f"{render_terminal(page)}\n\n{render_findings(findings)}",
    )
    record = timing | {
        "retraining": job.parameters(),
        "test": diagnosis.model_dump(),
        "logistic": {
            "inverse_penalty": baseline.inverse_penalty,
            "train_images": baseline.train_images,
            "test": logistic.diagnosis.model_dump(),
            "differences": logistic.differences.model_dump(),
        },
    }
    files = {
        defaults.MODEL_FILE: saved,
        TRAINING_RECORD: TrainingRecord.of(dataset, baseline).serialise(saved),
        PAGE: render_html(page).encode(),
    }
    return result, record, files


def _timing(model: Classifier, saved: bytes, folder: Path) -> dict[str, Any]:
    """Return the model's latency, with its processor and its clock, as search.json has them.

    If the folder has this model, timed in the same way, that time is kept, so that a finished search prints
    the same again. `saved` is the content of the model's file.
    """
    conditions = {"latency_on": choose_device("cpu").hardware, "latency_clock": "processor"}
    earlier = read_json_object(folder / RECORD)
    is_timed = has_model(folder, saved) and conditions.items() <= earlier.items()
    return conditions | {"latency_ms": earlier["latency_ms"] if is_timed else latency_ms(model)}


def _probabilities(found: Found) -> pd.DataFrame:
    """Return the operations' probabilities, with a row for each epoch and edge."""
    records = [
        (epoch, f"{source}-{target}", *row)
        for epoch, rows in enumerate(found.probabilities, start=1)
        for (source, target), row in zip(EDGES, rows, strict=True)
    ]
    return pd.DataFrame(records, columns=["epoch", "edge", *CANDIDATES])


def _summary(result: SearchResult) -> dict[str, Any]:
    """Return the result's plain fields for search.json, with None for NaN, which JSON lacks."""
    return {
        name: None if isinstance(value, float) and math.isnan(value) else value
        for name, value in vars(result).items()
        if name not in ("folder", "probabilities", "weights", "summary")
    }
