"""Whether to trust a trained model: its test figures beside a baseline, in words, tables and pictures."""

from typing import NamedTuple

import numpy as np

from harness.data.images.splits import Dataset
from harness.report.layout import Grid, Section, format_interval
from harness.report.pictures import PALETTE, Picture, canvas, style
from harness.stats.diagnosis import Diagnosis
from harness.stats.interval import direction
from harness.training.jobs import Trained

MAX_EPOCHS_LISTED = 10
READING_GUIDE = (
    "All figures but the learning curve are from the test images, which no search or training saw. "
    "Brackets hold 95% intervals. Sensitivity is the share of a class's images that are named as it, and "
    "specificity the share of the other images that are not. Balanced accuracy is the mean sensitivity. The "
    "intervals say nothing of images from another scanner or clinic. The model is not for clinical use."
)


class Curve(NamedTuple):
    trained: Trained
    measures: tuple[str, str]

    def grid(self) -> Grid:
        curve, kept = self.trained.curve, self.trained.best_epoch
        spaced = np.linspace(1, len(curve), MAX_EPOCHS_LISTED).round().astype(int)
        rows = [
            [f"{epoch}{', kept' * (epoch == kept)}", *(f"{its:.3f}" for its in curve[epoch - 1])]
            for epoch in sorted({*spaced.tolist(), kept})
        ]
        return Grid("Learning curve, on the validation images", ["Epoch", *self.measures], rows)

    def picture(self) -> Picture:
        with style():
            figure, axes = canvas("On the validation images", height=3)
            for values, name, colour in zip(
                np.transpose(self.trained.curve), self.measures, PALETTE, strict=False
            ):
                axes.plot(np.arange(len(values)) + 1, values, ".-", color=colour, label=name)
            axes.axvline(
                self.trained.best_epoch, color="black", linewidth=0.8, linestyle=":", label="The epoch kept"
            )
            axes.set(xlabel="Epoch")
            figure.legend(loc="outside lower center", ncols=3)
            return Picture.of(figure, "curve", "The learning curve.")


def baseline(dataset: Dataset) -> tuple[str, float]:
    """The commonest training class, and the test accuracy of always naming it."""
    commonest = np.bincount(dataset.train.labels).argmax()
    return dataset.names[commonest], float(np.mean(dataset.test.labels == commonest))


def cautions(diagnosis: Diagnosis, dataset: Dataset) -> list[str]:
    (name, majority), found = baseline(dataset), []
    balanced, accuracy = map(format_interval, (diagnosis.balanced_accuracy, diagnosis.accuracy))
    if direction(diagnosis.balanced_accuracy - 1 / dataset.classes) != "better":
        found.append(
            f"Do not trust this model: it does not beat the baseline of always answering {name}. Its "
            f"balanced accuracy is {balanced}, against {1 / dataset.classes:.3f}. More images may help."
        )
    elif direction(diagnosis.accuracy - majority) != "better":
        found.append(
            f"In plain accuracy, this model does not beat the baseline of always answering {name}: "
            f"{accuracy}, against {majority:.3f}. It does in balanced accuracy."
        )
    for position, (name, row) in enumerate(zip(dataset.names, diagnosis.confusion, strict=True)):
        if 2 * row[position] < sum(row):
            found.append(f"It misses {sum(row) - row[position]:,} of the {sum(row):,} test images of {name}.")
    return found


def section(diagnosis: Diagnosis, dataset: Dataset, curve: Curve, facts: dict[str, str]) -> Section:
    (name, majority), names = baseline(dataset), dataset.names
    measures = {
        "Accuracy": (diagnosis.accuracy, majority),
        "Balanced accuracy": (diagnosis.balanced_accuracy, 1 / dataset.classes),
        "AUC": (diagnosis.auc, 0.5),
    }
    overall = [[title, format_interval(own), f"{other:.3f}"] for title, (own, other) in measures.items()]
    by_class = {
        "Class": list(names),
        "Images": [f"{sum(row):,}" for row in diagnosis.confusion],
        "Sensitivity": list(map(format_interval, diagnosis.sensitivities)),
        "Specificity": list(map(format_interval, diagnosis.specificities)),
    }
    confusion = [[true, *map(str, row)] for true, row in zip(names, diagnosis.confusion, strict=True)]
    grids = [
        Grid("Test figures", ["Measure", "This model", f"Majority baseline: always {name}"], overall),
        Grid.of("By class", by_class),
        Grid("Confusion matrix", ["True class ↓, predicted →", *names], confusion),
        curve.grid(),
    ]
    notes = list(dataset.notes)
    if dataset.test.groups is not None:
        notes.append("The intervals count each group once.")
    # A user's splits never share an image, but an official one is kept as it was published.
    seen = {image.tobytes() for image in dataset.train.images}
    if copies := sum(image.tobytes() in seen for image in dataset.test.images):
        notes.append(f"Test images that the official split also has among its training images: {copies:,}.")
    finding = " ".join(cautions(diagnosis, dataset)) or f"It beats the baseline of always answering {name}."
    return Section(f"The model for {dataset.origin}", facts, grids, notes, READING_GUIDE, finding)
