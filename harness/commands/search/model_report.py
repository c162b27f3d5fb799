"""This module lays out a search's report on its model: the verdict, the learning curve and the notes."""

from typing import NamedTuple

import numpy as np

from harness.commands.verdict import tables
from harness.commands.verdict.judging import Verdict
from harness.data.images.splits import Dataset
from harness.report.layout import Grid, Section
from harness.report.pictures import PALETTE, Picture, figure_style, figure_with_axes
from harness.training.jobs import Trained

MAX_EPOCHS_LISTED = 10
READING_GUIDE = (
    "Apart from the learning curve, all results are from the test images, which neither the search nor the "
    f"training saw. {tables.READING_GUIDE}"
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


def section(verdict: Verdict, dataset: Dataset, curve: Curve, facts: dict[str, str]) -> Section:
    """Build the report on a trained model.

    Args:
        verdict: The results of the model and of its baselines on the test images.
        dataset: The images that it was trained and tested on.
        curve: Its learning curve.
        facts: Short facts on the model and its training, by topic, to show above the tables.
    """
    grids = [*tables.verdict_grids(verdict), curve.grid()]
    finding = " ".join(finding.text for finding in verdict.findings())
    return Section(f"The model for {dataset.origin}", facts, grids, _notes(dataset), [READING_GUIDE], finding)


def _notes(dataset: Dataset) -> list[str]:
    """Return the data set's own notes, and remarks on grouped test images and on leaked ones."""
    notes = list(dataset.notes)
    if dataset.test.groups is not None:
        notes.append(tables.GROUPS_NOTE)
    # A user's splits never share an image, but an official split is kept as it was published.
    training_images = {image.tobytes() for image in dataset.train.images}
    leaked_count = sum(image.tobytes() in training_images for image in dataset.test.images)
    if leaked_count:
        notes.append(
            f"The official split also has {leaked_count:,} of the test images among its training images."
        )
    return notes
