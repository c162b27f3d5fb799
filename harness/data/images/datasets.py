"""The image sets that a search can use: those with training, validation and test splits."""

from dataclasses import replace
from os.path import exists
from pathlib import Path

from harness.core.console import readable
from harness.core.errors import HarnessError, unknown
from harness.core.files import user_path
from harness.core.registry import Registry
from harness.data.images.folders import read_folder
from harness.data.images.image_sets import IMAGE_SETS, Digits, is_own_images
from harness.data.images.medmnist import MEDMNIST, UNSUPPORTED, MedMnist
from harness.data.images.npz import LAYOUT, read_splits
from harness.data.images.splits import Dataset, DatasetDefaults, Split, draw_missing

DATASETS: Registry[Digits | MedMnist] = Registry("data set", Digits(), *MEDMNIST)


def locate_dataset(images: str, folder: Path = Path()) -> str:
    """A set's name, or the path of an .npz file or a folder. A relative path starts from `folder`."""
    name, path = images.lower(), folder / user_path(images)
    if name in DATASETS:
        return name
    if name in UNSUPPORTED:
        raise HarnessError(
            f"{name} is a {UNSUPPORTED[name]} set. Choose a single-label 2D one: {', '.join(DATASETS)}."
        )
    if name in IMAGE_SETS:
        raise HarnessError(
            f"{name} only supplies proxy batches. To search, choose from {', '.join(DATASETS)}."
        )
    if not is_own_images(str(path)):
        raise unknown("data set", images, DATASETS)
    if not exists(path):
        raise HarnessError(f"there is no image file or folder {path}.")
    return str(path.resolve())


def load_dataset(located: str, side: int | None = None) -> Dataset:
    """With `side`, its images are resized to side × side."""
    path = Path(located)
    if located not in DATASETS and path.is_dir():
        splits, class_names, notes = read_folder(path, side)
        notes.append(f"The classes are numbered from 0: {', '.join(class_names):.1000}.")
        return _own(f"{path.name}/", splits, notes, class_names)
    if located in DATASETS:
        dataset = DATASETS[located].dataset()
    else:
        remedy = f"{LAYOUT} It may have the same for val and test."
        dataset = _own(f"{path.stem}{path.suffix or '.npz'}", *read_splits(path, remedy), [])
    if side is None or dataset.shape[:2] == (side, side):
        return dataset
    train, val, test = (split.resized(side) for split in dataset.splits.values())
    notes = [*dataset.notes, f"The images are resized to {side} × {side} pixels."]
    return replace(dataset, train=train, val=val, test=test, notes=tuple(notes))


def _own(name: str, splits: dict[str, Split], notes: list[str], class_names: list[str]) -> Dataset:
    """`name` has a suffix or a slash, so that it never gets an official set's published figures."""
    name = readable(name)
    (train, val, test), drawn = draw_missing(splits, name, class_names)
    return Dataset(name, name, train, val, test, DatasetDefaults(), tuple(class_names), (*drawn, *notes))
