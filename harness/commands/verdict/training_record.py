"""A search saves a record of its training beside the model, which a verdict on other images needs.

The record has the fitted baseline, and hashes of the images and of the groups' names. It is a file of its
own, so that a user can pass on the model without it.
"""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from harness.commands.verdict.logistic import LogisticBaseline
from harness.core.errors import HarnessError
from harness.core.outputs import read_first_bytes
from harness.data.images.groups import GENERATED_NAME_PREFIX, is_flat
from harness.data.images.name_index import normalize_name
from harness.data.images.splits import Dataset

TRAINING_RECORD = "training-record.npz"


class TrainingRecord(NamedTuple):
    """A TrainingRecord says what a model's training saw, and holds the baseline that saw the same.

    Attributes:
        baseline: The logistic regression.
        image_hashes: The hashes of the training and validation images, at the model's input shape.
        group_hashes: The hashes of the names of their groups, such as patients.
    """

    baseline: LogisticBaseline
    image_hashes: np.ndarray
    group_hashes: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, baseline: LogisticBaseline) -> "TrainingRecord":
        """Record the training images, and the validation images, by which the weights were chosen."""
        splits = dataset.train, dataset.val
        # Any scan may have a blank slice, so an image of one flat colour identifies nothing.
        images = (image.tobytes() for split in splits for image in split.images if not is_flat(image))
        groups = {group for split in splits if split.groups is not None for group in split.groups.tolist()}
        names = [group for group in groups if not group.startswith(GENERATED_NAME_PREFIX)]
        return cls(baseline, np.unique(_hashes(images)), np.unique(_name_hashes(names)))

    def has_images(self, images: np.ndarray) -> np.ndarray:
        """Return a mask of the images that the training saw. They must have the model's input shape."""
        return np.isin(_hashes(image.tobytes() for image in images), self.image_hashes)

    def has_groups(self, groups: np.ndarray) -> np.ndarray:
        """Return a mask of the group names that also occurred in the training."""
        return np.isin(_name_hashes(groups.tolist()), self.group_hashes)

    def serialise(self, model_file: bytes) -> bytes:
        """Return the record as an .npz file, tied to the model file that has this content."""
        file = io.BytesIO()
        np.savez(
            file,
            model_hash=_hashes([model_file]),
            image_hashes=self.image_hashes,
            group_hashes=self.group_hashes,
            **self.baseline._asdict(),
        )
        return file.getvalue()


def load_training_record(model_file: Path) -> TrainingRecord | None:
    """Return the record beside a model's file, or None if there is none, or it is another model's."""
    path = model_file.with_name(TRAINING_RECORD)
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if not np.array_equal(arrays["model_hash"], _hashes([model_file.read_bytes()])):
                return None
            baseline = LogisticBaseline(
                arrays["weights"],
                arrays["intercepts"],
                float(arrays["inverse_penalty"]),
                int(arrays["train_images"]),
            )
            return TrainingRecord(baseline, arrays["image_hashes"], arrays["group_hashes"])
    except (OSError, BadZipFile, EOFError, KeyError, ValueError):
        raise HarnessError(
            f"{path} is damaged. Delete it. To write it anew, run the same `nas-harness search` again."
        ) from None


def is_training_record(path: Path) -> bool:
    """Tell whether a file is such a record, by the name of the first array in it."""
    return b"model_hash.npy" in read_first_bytes(path)


def _hashes(contents: Iterable[bytes]) -> np.ndarray:
    """Return 64 bits of the SHA-256 of each content."""
    return np.frombuffer(b"".join(hashlib.sha256(content).digest()[:8] for content in contents), "<u8")


def _name_hashes(names: Iterable[str]) -> np.ndarray:
    return _hashes(normalize_name(name).encode() for name in names)
