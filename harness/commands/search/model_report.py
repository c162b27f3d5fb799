"""This module reports how far a trained model can be trusted, by comparing it with a baseline."""

from typing import NamedTuple

import numpy as np

from harness.data.images.splits import Dataset
from harness.report.layout import Grid, Section, format_interval
from harness.report.pictures import PALETTE, Picture, figure_style, figure_with_axes
from harness.stats.diagnosis import Diagnosis
from harness.stats.interval import significant_direction
from harness.training.jobs import Trained

MAX_EPOCHS_LISTED = 10
READING_GUIDE = (
    "Apart from the learning curve, all results are from the test images, which neither the search nor the "
    "training saw. Brackets hold 95% intervals. Sensitivity is the share of a class's images that the model "
    "assigns to that class. Specificity is the share of the other images that it does not assign to it. "
    "Balanced accuracy is the mean sensitivity. The intervals say nothing about images from another scanner "
    "or clinic. The model is not for clinical use."
)


class Curve(NamedTuple):
    """A Curve presents a training's learning curve as a table or as a figure.

    Attributes:
        trained: The training's record, whose `curve` has two validation metrics for each epoch.
        metric_names: The names of those two metrics, such as ("Accuracy", "AUC").
    """

    trained: Trained
    metric_names: tuple[str, str]

    def grid(self) -> Grid:
        """Return a table of evenly spaced epochs, and of the epoch whose weights were kept."""
        curve = self.trained.curve
        spaced_epochs = np.linspace(1, len(curve), MAX_EPOCHS_LISTED).round().astype(int).tolist()
        rows = []
        for epoch in sorted({*spaced_epochs, self.trained.best_epoch}):
            name = f"{epoch}, kept" if epoch == self.trained.best_epoch else str(epoch)
            rows.append([name, *(f"{value:.3f}" for value in curve[epoch - 1])])
        return Grid("Learning curve, on the validation images", ["Epoch", *self.metric_names], rows)

    def picture(self) -> Picture:
        """Plot both metrics against the epoch, and mark the epoch whose weights were kept."""
        with figure_style():
            figure, axes = figure_with_axes("On the validation images", height=3)
            values_by_metric = np.transpose(self.trained.curve)
            for values, name, colour in zip(values_by_metric, self.metric_names, PALETTE, strict=False):
                epochs = np.arange(len(values)) + 1
                axes.plot(epochs, values, ".-", color=colour, label=name)
            axes.axvline(
                self.trained.best_epoch, color="black", linewidth=0.8, linestyle=":", label="The epoch kept"
            )
            axes.set(xlabel="Epoch")
            figure.legend(loc="outside lower center", ncols=3)
            return Picture.of(figure, "curve", "The learning curve.")


def baseline(dataset: Dataset) -> tuple[str, float]:
    """Return the name of the most common training class, and the test accuracy of always predicting it."""
    majority_class = np.bincount(dataset.train.labels).argmax()
    return dataset.names[majority_class], float(np.mean(dataset.test.labels == majority_class))


def cautions(diagnosis: Diagnosis, dataset: Dataset) -> list[str]:
    """Return warnings if the model does not clearly beat the majority baseline, or misses most of a class."""
    majority_name, majority_accuracy = baseline(dataset)
    chance = 1 / dataset.classes  # This is the balanced accuracy of any constant answer.
    warnings = []
    if significant_direction(diagnosis.balanced_accuracy - chance) != "better":
        warnings.append(
            f"Do not trust this model: it does not beat the baseline of always answering {majority_name}. "
            f"Its balanced accuracy is {format_interval(diagnosis.balanced_accuracy)}, against "
            f"{chance:.3f}. More images may help."
        )
    elif significant_direction(diagnosis.accuracy - majority_accuracy) != "better":
        warnings.append(
            f"In plain accuracy, this model does not beat the baseline of always answering {majority_name}: "
            f"{format_interval(diagnosis.accuracy)}, against {majority_accuracy:.3f}. It does beat the "
            "baseline in balanced accuracy."
        )
    for true_class, (name, predictions) in enumerate(zip(dataset.names, diagnosis.confusion, strict=True)):
        total = sum(predictions)
        correct = predictions[true_class]
        if 2 * correct < total:
            warnings.append(f"It misses {total - correct:,} of the {total:,} test images of {name}.")
    return warnings


def section(diagnosis: Diagnosis, dataset: Dataset, curve: Curve, facts: dict[str, str]) -> Section:
    """Build the report on a trained model.

    Args:
        diagnosis: The model's results on the test images.
        dataset: The images that it was trained and tested on.
        curve: Its learning curve.
        facts: Short facts on the model and its training, by topic, to show above the tables.
    """
    grids = [
        _overall_grid(diagnosis, dataset),
        _by_class_grid(diagnosis, dataset),
        _confusion_grid(diagnosis, dataset),
        curve.grid(),
    ]
    majority_name, _ = baseline(dataset)
    finding = " ".join(cautions(diagnosis, dataset))
    if not finding:
        finding = f"It beats the baseline of always answering {majority_name}."
    return Section(f"The model for {dataset.origin}", facts, grids, _notes(dataset), READING_GUIDE, finding)


def _overall_grid(diagnosis: Diagnosis, dataset: Dataset) -> Grid:
    """Return a table of the model's accuracy, balanced accuracy and AUC, beside the majority baseline's."""
    majority_name, majority_accuracy = baseline(dataset)
    rows = [
        ["Accuracy", format_interval(diagnosis.accuracy), f"{majority_accuracy:.3f}"],
        ["Balanced accuracy", format_interval(diagnosis.balanced_accuracy), f"{1 / dataset.classes:.3f}"],
        ["AUC", format_interval(diagnosis.auc), "0.500"],
    ]
    return Grid("Test figures", ["Measure", "This model", f"Majority baseline: always {majority_name}"], rows)


def _by_class_grid(diagnosis: Diagnosis, dataset: Dataset) -> Grid:
    """Return a table of each class's number of test images, its sensitivity and its specificity."""
    columns = {
        "Class": list(dataset.names),
        "Images": [f"{sum(predictions):,}" for predictions in diagnosis.confusion],
        "Sensitivity": [format_interval(sensitivity) for sensitivity in diagnosis.sensitivities],
        "Specificity": [format_interval(specificity) for specificity in diagnosis.specificities],
    }
    return Grid.of("By class", columns)


def _confusion_grid(diagnosis: Diagnosis, dataset: Dataset) -> Grid:
    rows = [
        [true_name, *map(str, predictions)]
        for true_name, predictions in zip(dataset.names, diagnosis.confusion, strict=True)
    ]
    return Grid("Confusion matrix", ["True class ↓, predicted →", *dataset.names], rows)


def _notes(dataset: Dataset) -> list[str]:
    """Return the data set's own notes, and remarks on grouped test images and on leaked ones."""
    notes = list(dataset.notes)
    if dataset.test.groups is not None:
        notes.append("The intervals count each group of images, such as one patient's, once.")
    # A user's splits never share an image, but an official split is kept as it was published.
    training_images = {image.tobytes() for image in dataset.train.images}
    leaked_count = sum(image.tobytes() in training_images for image in dataset.test.images)
    if leaked_count:
        notes.append(
            f"The official split also has {leaked_count:,} of the test images among its training images."
        )
    return notes
