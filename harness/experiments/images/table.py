"""The base class of the tables that train networks on an image set, which are search and truth tables."""

from harness.report.layout import comma_list
from harness.report.table import Table
from harness.stats.interval import significant_direction, wilson_interval
from harness.training.jobs import KeptEpoch

MAJORITY_ROW = "majority baseline"
TRAINING_PROTOCOL = (
    *("digests", "flip", "seeds", "recipe", "skeleton", "epoch_images"),
    *("retrain_epochs", "retrain_batch_size", "retrain_learning_rate", "keep_epoch", "shift_and_mix"),
)
"""Two tables must agree in these fields before `compare` compares their results."""
KEPT_EPOCHS = {
    "auc": "the one with the best validation AUC",
    "accuracy": "the one with the best validation accuracy",
    "last": "the last",
    "average": "the mean of the weights over the last quarter of the epochs",
}


def describe_schedule(epochs: int, epoch_images: int | None, batch_size: int, learning_rate: float) -> str:
    """Describe the schedule of a search or a training, with any cap on the images of an epoch."""
    epoch_size = f" of up to {epoch_images:,} images" if epoch_images else ""
    return f"{epochs} epochs{epoch_size}, batch {batch_size}, learning rate {learning_rate:g}"


class TrainedTable(Table):
    """A TrainedTable records an image set, and how the table's networks were trained on it."""

    dataset: str
    tier: str
    origin: str
    """This text says where the images come from."""
    shape: list[int]
    """An image has this height, width and number of channels."""
    classes: int
    images: dict[str, int]
    """Each split maps to the number of its images that were used."""
    whole_splits: dict[str, int]
    """Each split maps to its full size, before the suite's caps."""
    digests: dict[str, str]
    majority: float | None = None
    """Always predicting the commonest class gives this test accuracy. Some saved results lack it."""
    flip: bool
    seeds: list[int]
    recipe: str = "paper"
    skeleton: str = "paper"
    epoch_images: int | None = None
    """An epoch draws this many training images. It is None if an epoch uses them all."""
    retrain_epochs: int
    retrain_batch_size: int
    retrain_learning_rate: float
    keep_epoch: KeptEpoch = "auc"
    shift_and_mix: bool = False
    trained_on: list[str]
    """Each entry names a device and a torch version that trained some network."""
    notes: list[str]

    @property
    def checksum(self) -> str:
        """Join the hashes of the image splits into one text, by which a report identifies its input data."""
        return "; ".join(f"{split} {digest}" for split, digest in self.digests.items())

    def protocol(self) -> dict[str, str]:
        """Return the report's lines on the images and the training, by heading."""
        schedule = describe_schedule(
            self.retrain_epochs, self.epoch_images, self.retrain_batch_size, self.retrain_learning_rate
        )
        return {
            "Images": self._describe_images(),
            "Tier": self.tier,
            "Training": f"recipe {self.recipe}, skeleton {self.skeleton}; {schedule}",
            "Epoch kept": KEPT_EPOCHS[self.keep_epoch],
            "Seeds": comma_list(self.seeds),
            "Trained on": "; ".join(self.trained_on),
        }

    def _describe_images(self) -> str:
        """Give the images' origin, shape and classes, the size of each split, and the augmentation.

        The paper's recipe always shifts its training images at random. The fast one does so only if asked.
        """
        split_sizes = []
        for (split, used), available in zip(self.images.items(), self.whole_splits.values(), strict=True):
            count = f"{used:,} of {available:,}" if used < available else f"{used:,}"
            split_sizes.append(f"{count} {split}")
        augmentations = []
        if self.recipe == "paper":
            augmentations.append("shifted")
        if self.flip:
            augmentations.append("flipped")
        if self.shift_and_mix:
            augmentations.append("augmented by shift_and_mix")
        augmentation = " and ".join(augmentations) or "not augmented"
        shape = " × ".join(map(str, self.shape))
        parts = [
            self.origin,
            shape,
            f"{self.classes} classes",
            comma_list(split_sizes),
            f"{augmentation} in training",
        ]
        return "; ".join(parts)

    @property
    def baseline(self) -> float:
        """Return the majority baseline or, if that was not recorded, the least that it can be.

        That least value is 1 / classes, which is the commonest class's share if all are equally common.
        """
        return 1 / self.classes if self.majority is None else self.majority

    @property
    def baseline_text(self) -> str:
        """Write the majority baseline, with "at least" before it if only its lower bound is known."""
        return f"at least {self.baseline:.3f}" if self.majority is None else f"{self.baseline:.3f}"

    def is_above_baseline(self, accuracy: float) -> bool:
        """Say whether a test accuracy beats the majority baseline by more than its sampling error."""
        interval = wilson_interval(accuracy, self.images["test"])
        return significant_direction(interval - self.baseline) == "better"

    def nothing_learned(self) -> str:
        """Return the finding of a table in which no network beats the majority baseline."""
        return (
            "No model learned anything that shows in its test accuracy: none is shown to beat the majority "
            f"baseline of {self.baseline_text}."
        )

    def remedy(self) -> str:
        """Return advice for a user whose networks do not beat the majority baseline."""
        if self.recipe == "paper":
            return "The paper recipe needs a long training: raise `retrain_epochs`, or set `recipe: fast`."
        return "Raise `retrain_epochs`, or use more images."

    def majority_note(self) -> str:
        """Return the note that defines the majority baseline and gives its value."""
        note = (
            "The majority baseline always predicts the commonest class, which gives a test accuracy of "
            f"{self.baseline_text}."
        )
        if self.majority is None:
            note += " These results do not record the exact figure. Run the suite again to get it."
        return note
