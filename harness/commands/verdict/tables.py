"""This module lays out a verdict as tables for a reader, and as records for a program."""

from collections.abc import Sequence
from typing import Any

from harness.commands.verdict.judging import Finding, Verdict
from harness.report.layout import Grid, Section, format_difference, format_interval
from harness.report.terminal import render_section
from harness.stats.diagnosis import Diagnosis

READING_GUIDE = (
    "Brackets hold 95% intervals. Sensitivity is the share of a class's images that the model assigns to "
    "that class. Specificity is the share of the other images that it does not assign to it. Balanced "
    "accuracy is the mean sensitivity. A paired difference is the network's figure minus logistic "
    "regression's, on the same images. The intervals say nothing about images from another scanner or clinic "
    "than these. The model is not for clinical use."
)
GROUPS_NOTE = "The intervals count each group of images, such as one patient's, once."
MEASURES = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
RECORD_COLUMNS = ["truth", "model", "measure", "class", "predicted", "value", "low", "high"]


def verdict_grids(verdict: Verdict) -> list[Grid]:
    """Return the tables of the overall figures, of the comparison, of each class, and of the confusions."""
    return [
        _overall_grid(verdict),
        *_logistic_grids(verdict),
        _by_class_grid(verdict),
        _confusion_grid(verdict),
    ]


def render_findings(findings: Sequence[Finding]) -> str:
    """Return the findings under a heading of their own, with which a terminal's output ends."""
    return render_section(Section("Verdict", {}, [], [finding.text for finding in findings], guide=[]))


def verdict_records(verdict: Verdict) -> list[dict[str, Any]]:
    """Return a record for each figure that is defined, with those of `RECORD_COLUMNS` that apply to it."""
    records = _diagnosis_records("network", verdict.network, verdict.class_names)
    if verdict.logistic:
        records += _diagnosis_records("logistic", verdict.logistic.diagnosis, verdict.class_names)
        for measure, difference in verdict.logistic.differences:
            records.append({"model": "difference", "measure": measure, **dict(difference)})
    majority: dict[str, Any] = {"model": "majority", "predicted": verdict.majority_name}
    records.append(majority | {"measure": "accuracy", "value": verdict.majority_accuracy})
    return records


def _diagnosis_records(model: str, diagnosis: Diagnosis, class_names: Sequence[str]) -> list[dict[str, Any]]:
    figures: list[tuple[str, str | None, Any]] = [
        (measure, None, getattr(diagnosis, measure)) for measure in MEASURES
    ]
    for index, name in enumerate(class_names):
        figures.append(("sensitivity", name, diagnosis.sensitivities[index]))
        figures.append(("specificity", name, diagnosis.specificities[index]))
    records = [
        {"measure": measure, "class": name, **dict(figure)} for measure, name, figure in figures if figure
    ]
    for true_name, predictions in zip(class_names, diagnosis.confusion, strict=True):
        for predicted_name, count in zip(class_names, predictions, strict=True):
            records.append(
                {"measure": "count", "class": true_name, "predicted": predicted_name, "value": count}
            )
    return [{"model": model} | record for record in records]


def _overall_grid(verdict: Verdict) -> Grid:
    """Return a table of the model's accuracy, balanced accuracy and AUC, beside the majority baseline's."""
    columns = {
        "Measure": list(MEASURES.values()),
        "This model": _overall_figures(verdict.network),
        f"Majority baseline: always {verdict.majority_name}": [
            f"{verdict.majority_accuracy:.3f}",
            f"{verdict.majority_balanced_accuracy:.3f}",
            "0.500" if verdict.network.auc else "undefined",
        ],
    }
    return Grid.of("Test figures", columns)


def _logistic_grids(verdict: Verdict) -> list[Grid]:
    """Return the table of logistic regression's figures and the paired differences, if there are any."""
    if verdict.logistic is None:
        return []
    diagnosis, differences = verdict.logistic
    paired = [format_difference(differences.accuracy), format_difference(differences.balanced_accuracy)]
    columns = {
        "Measure": list(MEASURES.values()),
        "Logistic regression": _overall_figures(diagnosis),
        "Paired difference": [*paired, "not tested"],
    }
    return [Grid.of("Against logistic regression on the pixels", columns)]


def _overall_figures(diagnosis: Diagnosis) -> list[str]:
    return [format_interval(getattr(diagnosis, measure)) for measure in MEASURES]


def _by_class_grid(verdict: Verdict) -> Grid:
    """Return a table of each class's number of test images, its sensitivity and its specificity."""
    columns = {
        "Class": list(verdict.class_names),
        "Images": [f"{size:,}" for size in verdict.class_sizes],
        "Sensitivity": [format_interval(sensitivity) for sensitivity in verdict.network.sensitivities],
        "Specificity": [format_interval(specificity) for specificity in verdict.network.specificities],
    }
    return Grid.of("By class", columns)


def _confusion_grid(verdict: Verdict) -> Grid:
    rows = [
        [true_name, *map(str, predictions)]
        for true_name, predictions in zip(verdict.class_names, verdict.network.confusion, strict=True)
    ]
    return Grid("Confusion matrix", ["True class ↓, predicted →", *verdict.class_names], rows)
