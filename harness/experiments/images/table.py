"""What a table says of its images, and of how networks were trained on them."""

from harness.report.layout import listed
from harness.report.table import Table
from harness.stats.interval import direction, wilson

MAJORITY_ROW = "majority baseline"
TRAINING_PROTOCOL = (
    *("digests", "flip", "seeds", "recipe", "skeleton", "epoch_images"),
    *("retrain_epochs", "retrain_batch_size", "retrain_learning_rate"),
)


class TrainedTable(Table):
    dataset: str
    tier: str
    origin: str
    shape: list[int]
    classes: int
    images: dict[str, int]
    """Those used, by split."""
    whole_splits: dict[str, int]
    digests: dict[str, str]
    majority: float | None = None
    """The test accuracy of always naming the commonest class. Some saved results lack it."""
    flip: bool
    seeds: list[int]
    recipe: str = "paper"
    skeleton: str = "paper"
    epoch_images: int | None = None
    """If an epoch draws fewer than all."""
    retrain_epochs: int
    retrain_batch_size: int
    retrain_learning_rate: float
    trained_on: list[str]
    notes: list[str]

    @property
    def checksum(self) -> str:
        return "; ".join(map(" ".join, self.digests.items()))

    def protocol(self) -> dict[str, str]:
        sizes = [
            f"{count:,}{f' of {whole:,}' * (count < whole)} {split}"
            for (split, count), whole in zip(self.images.items(), self.whole_splits.values(), strict=True)
        ]
        changes = " and ".join(["shifted"] * (self.recipe == "paper") + ["flipped"] * self.flip)
        schedule = self.schedule(self.retrain_epochs, self.retrain_batch_size, self.retrain_learning_rate)
        return {
            "Images": f"{self.origin}; {' × '.join(map(str, self.shape))}; {self.classes} classes; "
            f"{listed(sizes)}; {changes or 'not augmented'} in training",
            "Tier": self.tier,
            "Training": f"recipe {self.recipe}, skeleton {self.skeleton}; {schedule}",
            "Seeds": listed(self.seeds),
            "Trained on": "; ".join(self.trained_on),
        }

    def schedule(self, epochs: int, batch_size: int, rate: float) -> str:
        length = f" of up to {self.epoch_images:,} images" if self.epoch_images else ""
        return f"{epochs} epochs{length}, batch {batch_size}, learning rate {rate:g}"

    @property
    def baseline(self) -> float:
        """The majority baseline or, if that was not recorded, the least that it can be."""
        return 1 / self.classes if self.majority is None else self.majority

    @property
    def baseline_text(self) -> str:
        return f"at least {self.baseline:.3f}" if self.majority is None else f"{self.baseline:.3f}"

    def is_above_baseline(self, accuracy: float) -> bool:
        """Say whether a test accuracy beats the majority baseline by more than the luck of the images."""
        return direction(wilson(accuracy, self.images["test"]) - self.baseline) == "better"

    def nothing_learned(self) -> str:
        """Return the finding of a table in which no network beats the baseline."""
        return (
            "No model learned anything that shows in its test accuracy: none is shown to beat the majority "
            f"baseline of {self.baseline_text}."
        )

    def remedy(self) -> str:
        """Return advice for networks that do not beat the baseline."""
        if self.recipe == "paper":
            return "The paper recipe needs a long training: raise `retrain_epochs`, or set `recipe: fast`."
        return "Raise `retrain_epochs`, or use more images."

    def majority_note(self) -> str:
        note = f"Always naming the commonest class gives a test accuracy of {self.baseline_text}."
        if self.majority is None:
            return f"{note} These results do not record the exact figure; running the suite again gives it."
        return note
