"""This module gives a saved model's verdict on other labelled images, for `evaluate MODEL --truth IMAGES`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.commands.verdict import tables
from harness.commands.verdict.class_matching import LEFT_OUT, find_class, match_classes
from harness.commands.verdict.judging import Finding, Verdict, judge
from harness.commands.verdict.training_record import TRAINING_RECORD, TrainingRecord, load_training_record
from harness.core import defaults
from harness.core.console import displayable_path, progress, warn
from harness.core.csv_escaping import blank_unprintable, to_csv
from harness.core.errors import HarnessError
from harness.core.outputs import Output
from harness.data.images.datasets import locate_dataset
from harness.data.images.inventory import list_examples
from harness.data.images.labelled import LabelledImages, load_labelled
from harness.data.images.similarity import chunks
from harness.data.images.splits import Split
from harness.report.documents import Page, render_html
from harness.report.layout import Section, SummaryLine
from harness.report.terminal import render_section, render_terminal
from harness.training.classifier import Classifier, load_classifier

PAGE = "verdict.html"
TABLE = "verdict.csv"
PAGE_TITLE = "nas-harness verdict"
NO_RECORD = (
    f"This model's {TRAINING_RECORD} is not beside it. So any image that it was trained on still counts, "
    "which would make the figures too high, and there is no comparison with logistic regression. Running the "
    "same `search` again writes that file."
)
COPIES_NOTE = (
    "The model's training images are recognised only by their exact pixels. A copy that was compressed "
    "again, cropped or resized counts as a new image, and would make the figures too high."
)


@dataclass(frozen=True)
class Evaluation:
    """An Evaluation is a model's verdict on one set of labelled images.

    Attributes:
        truth: The set, as the user named it.
        verdict: The figures.
        findings: The verdict's findings, followed by cautions about the images themselves.
        section: The report on all of these.
    """

    truth: str
    verdict: Verdict
    findings: list[Finding]
    section: Section


def evaluate_model(
    model_path: Path, truths: Sequence[str], renamed: Mapping[str, str], out: Path | None
) -> list[Evaluation]:
    """Test a saved model on labelled images that its training did not see. Cautions go to standard error.

    Args:
        model_path: The model's file, or the folder of its search.
        truths: The sets of images, each a built-in set's name, an .npz file or a folder.
        renamed: The model's class for any class of the images that has another name. An empty name leaves
            the class out.
        out: The folder for verdict.html and verdict.csv, or None to write neither.

    Returns:
        One evaluation for each set.
    """
    if not truths:
        raise HarnessError("give at least one set of labelled images.")
    model_file = model_path / defaults.MODEL_FILE if model_path.is_dir() else model_path
    model, record = load_classifier(model_file), load_training_record(model_file)
    located = {displayable_path(truth): locate_dataset(truth) for truth in truths}
    output = None
    if out is not None:
        output = Output(out, "evaluate model", [PAGE, TABLE], recognise=lambda folder: [])
        output.claim()

    image_sets = [load_labelled(location, truth, model.shape) for truth, location in located.items()]
    all_classes = [name for images in image_sets for name in images.class_names]
    for name in renamed:
        if all(find_class(other, [name]) is None for other in all_classes):
            listed = blank_unprintable("; ".join(all_classes))
            raise HarnessError(
                f"--class names {name!r}, but the images' classes are {listed:.1000}. "
                "Write the images' class first, and the model's after the = sign."
            )
    evaluations = [_evaluate(model, record, images, renamed) for images in image_sets]

    if output is not None:
        sections = [evaluation.section for evaluation in evaluations]
        summary = [SummaryLine.of(section) for section in sections]
        page = Page(PAGE_TITLE, [(section, []) for section in sections], summary=summary)
        output.replace({PAGE: render_html(page).encode(), TABLE: to_csv(as_frame(evaluations)).encode()})
    for evaluation in evaluations:
        for finding in evaluation.findings:
            if finding.is_caution:
                warn(blank_unprintable(f"{evaluation.truth}: {finding.text}"))
    return evaluations


def as_frame(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """Return a row for each figure of each evaluation."""
    records = [
        {"truth": evaluation.truth} | record
        for evaluation in evaluations
        for record in tables.verdict_records(evaluation.verdict)
    ]
    return pd.DataFrame(records, columns=tables.RECORD_COLUMNS)


def as_text(evaluations: Sequence[Evaluation]) -> str:
    """Return each evaluation's tables and findings as terminal text. The last has the guide to them all."""
    *earlier, last = evaluations
    paragraphs = []
    for evaluation in earlier:
        paragraphs += [render_section(evaluation.section), tables.render_findings(evaluation.findings)]
    paragraphs += [
        render_terminal(Page(PAGE_TITLE, [(last.section, [])])),
        tables.render_findings(last.findings),
    ]
    return "\n\n".join(paragraphs)


def _evaluate(
    model: Classifier, record: TrainingRecord | None, images: LabelledImages, renamed: Mapping[str, str]
) -> Evaluation:
    """Judge the model on those images of one set that have one of its classes, and are new to it."""
    test, cautions = _with_models_classes(images, model.class_names, renamed)
    if record is None:
        cautions.append(NO_RECORD)
    else:
        test, overlaps = _without_seen_images(test, record, images.origin)
        cautions += overlaps
    baseline = record.baseline if record else None
    commonest_class = int(np.bincount(test.labels).argmax())
    verdict = judge(_predict(model, test), test, model.class_names, commonest_class, baseline)

    findings = [*verdict.findings(), *map(Finding, cautions)]
    facts = {"Cell": model.architecture, "Images": f"{len(test):,}, as {' × '.join(map(str, model.shape))}"}
    notes = list(images.notes)
    if baseline:
        facts["Baseline"] = baseline.describe()
        notes.append(COPIES_NOTE)
    if test.groups is not None:
        facts["Images"] += f", in {len(set(test.groups)):,} groups of one patient or one picture"
        notes.append(tables.GROUPS_NOTE)
    section = Section(
        f"The model on {images.origin}",
        facts,
        tables.verdict_grids(verdict),
        notes,
        [tables.READING_GUIDE],
        " ".join(finding.text for finding in findings),
    )
    return Evaluation(images.origin, verdict, findings, section)


def _with_models_classes(
    images: LabelledImages, model_classes: Sequence[str], renamed: Mapping[str, str]
) -> tuple[Split, list[str]]:
    """Number the images' classes as the model does. Return them, and cautions on how that was done."""
    numbers, cautions = match_classes(images, model_classes, renamed)
    targets = np.array(numbers)[images.split.labels]
    is_kept = targets != LEFT_OUT
    if not is_kept.any():
        raise HarnessError(f"--class leaves out every image of {images.origin}. Keep a class.")
    if not is_kept.all():
        names = [name for name, number in zip(images.class_names, numbers, strict=True) if number == LEFT_OUT]
        cautions.append(
            f"The images of {list_examples(names)} are left out: {np.sum(~is_kept):,}. In use, the model "
            "would give each such image one of its own classes."
        )
    return replace(images.split, labels=targets).take(is_kept), cautions


def _without_seen_images(test: Split, record: TrainingRecord, origin: str) -> tuple[Split, list[str]]:
    """Leave out each image that the training saw, with its whole group. Return the rest, and cautions.

    A group that shares only its name with the training stays, since two hospitals may both have a patient 7.
    """
    is_seen = record.has_images(test.images)
    is_left_out = is_seen if test.groups is None else np.isin(test.groups, test.groups[is_seen])
    if is_left_out.all():
        raise HarnessError(
            f"the model was trained or validated on every image of {origin}, or on another of its patient, "
            "so they cannot test it. Give images that are new to it."
        )
    cautions = []
    if is_seen.any():
        caution = f"Images that the model was trained or validated on are left out: {is_seen.sum():,}"
        if relatives := np.sum(is_left_out & ~is_seen):
            caution += f", with {relatives:,} more of the same patients or pictures"
        cautions.append(f"{caution}.")
    test = test.take(~is_left_out)
    if test.groups is not None and (shared_names := set(test.groups[record.has_groups(test.groups)])):
        cautions.append(
            f"The training had patients with the same names as these: {list_examples(sorted(shared_names))}. "
            "If they are the same people, the figures are too high, so remove their images."
        )
    return test, cautions


def _predict(model: Classifier, test: Split) -> np.ndarray:
    """Return the model's class probabilities for the test images, and show the progress."""
    batches: list[np.ndarray] = []
    with progress("images") as update:
        for images in chunks(test.images):
            batches.append(model.predict(images))
            update(sum(map(len, batches)), len(test))
    return np.concatenate(batches)
