"""Compare ways to get more from a few hundred medical images, without reading a test image.

    python benchmarks/scripts/tune_small_sets.py [SET:IMAGES ...] [--draws N] [--work DIR]

Each draw takes its images from a MedMNIST set's official training split, and splits them as `search` splits a
user's. Every setting trains the same cell by the fast recipe, with balanced classes. The draws are not those
of small_image_sets.py, which reports on the result. The script resumes from `--work`.

The last table gives each setting's gain in accuracy over the one that it builds on, paired by draw.
"""

import argparse
import copy
import io
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from small_image_sets import draw_images, validation_images
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel

from harness.core.files import write_files
from harness.core.hashing import digest
from harness.core.randomness import seeded
from harness.data.images.splits import Split, draw_missing_splits
from harness.kernels.allocator import keep_freed_memory
from harness.report.layout import format_difference
from harness.spaces.nb201.cell import to_text
from harness.stats.classification import auc, balanced_accuracy, correctly_classified
from harness.stats.interval import mean_with_interval
from harness.training.augmentation import random_box, shift_slightly, sometimes_cutmix
from harness.training.batches import BatchLoader
from harness.training.classifier import Classifier
from harness.training.jobs import Job
from harness.training.recipes import FastRecipe
from harness.training.retraining import initialise_by_layer_name

DEFAULT_SETS = ["organamnist:800", "pneumoniamnist:600"]
FIRST_DRAW = 101
CELL = to_text(["nor_conv_3x3", "none", "none", "skip_connect", "nor_conv_3x3", "none"])
"""This cell is ResNet's basic block."""


def turn_and_zoom(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Turn each square image by up to 10°, and zoom it by up to 15%."""
    angle = np.radians(rng.uniform(-10, 10, len(images)))
    zoom = 1.15 ** rng.uniform(-1, 1, len(images))
    cos, sin, zero = zoom * np.cos(angle), zoom * np.sin(angle), np.zeros(len(images))
    transforms = torch.tensor(np.array([[cos, -sin, zero], [sin, cos, zero]])).float().movedim(-1, 0)
    grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def vary_exposure(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Change each image's contrast by up to 25%, and its brightness by up to a tenth of the range."""
    contrast, brightness = torch.tensor(rng.uniform(-1, 1, (2, len(images), 1, 1, 1))).float()
    mean = images.mean((1, 2, 3), keepdim=True)
    return ((images - mean) * 1.25**contrast + mean + 0.1 * brightness).clamp(0, 1)


def erase_box(images: Tensor, rng: np.random.Generator) -> Tensor:
    """In half of the images, fill a box of up to a sixth of the area with the image's mean."""
    erased = images.clone()
    for image in erased:
        if rng.random() < 0.5:
            rows, columns = random_box(image, 1 / 6, rng)
            image[:, rows, columns] = image.mean()
    return erased


CHANGES = {"shift": shift_slightly, "turn": turn_and_zoom, "exposure": vary_exposure, "erase": erase_box}


@dataclass(frozen=True)
class Training:
    """A Training says how one network is trained, and which of its weights are kept."""

    changes: tuple[str, ...] = ()
    cutmix: bool = False
    with_validation_images: bool = False
    epochs: int = 60
    seed: int = 0
    keep: str = "last"
    """This is the "last" epoch, the "best" on validation, or the "average" of the last quarter's weights."""


PLAIN = Training()
SHIFTS = Training(changes=("shift",))
MIXED = replace(SHIFTS, cutmix=True)
SETTINGS: dict[str, tuple[str, list[Training]]] = {
    "no augmentation": ("no augmentation", [PLAIN]),
    "no augmentation, best epoch": ("no augmentation", [replace(PLAIN, keep="best")]),
    "shifts": ("no augmentation", [SHIFTS]),
    "turns and zooms": ("shifts", [Training(changes=("shift", "turn"))]),
    "exposure": ("shifts", [Training(changes=("shift", "exposure"))]),
    "erasing": ("shifts", [Training(changes=("shift", "erase"))]),
    "CutMix": ("shifts", [MIXED]),
    "best epoch": ("CutMix", [replace(MIXED, keep="best")]),
    "weight averaging": ("CutMix", [replace(MIXED, keep="average")]),
    "validation images too": ("CutMix", [replace(MIXED, with_validation_images=True)]),
    "twice the epochs": ("CutMix", [replace(MIXED, epochs=120)]),
    "two networks": ("twice the epochs", [MIXED, replace(MIXED, seed=1)]),
}
"""Each setting names the one that it is compared with, and lists the networks of its ensemble."""


def train(training: Training, train_split: Split, val: Split, draw: int) -> dict[str, Classifier]:
    """Train one network, and return it under each choice of `keep`."""
    if training.with_validation_images:
        train_split += val
    classes, seed = int(val.labels.max()) + 1, 1000 * training.seed + draw
    job = Job(train_split, val, classes, False, training.epochs, 32, 0.005, seed, balanced=True)
    job = replace(job, recipe="fast", skeleton="compact")
    with seeded(seed):
        model = Classifier.for_job(CELL, job)
    initialise_by_layer_name(model, seed)
    recipe, loader = FastRecipe(job, "cpu"), BatchLoader.from_split(train_split, job, "cpu")
    optimizer, rng = recipe.weight_optimizer(model), np.random.default_rng(seed)
    average, best, best_merit = AveragedModel(model), model, 0.0

    for epoch in range(job.epochs):
        batches = loader.epoch(job.batch_size, rng)
        for step, (images, targets) in enumerate(batches, start=epoch * job.steps_per_epoch):
            for change in training.changes:
                images = CHANGES[change](images, rng)
            if training.cutmix:
                images, targets = sometimes_cutmix(images, functional.one_hot(targets, classes).float(), rng)
            optimizer.param_groups[0]["lr"] = recipe.learning_rate(step)
            optimizer.zero_grad()
            recipe.loss(model, (images, targets), rng).backward()
            optimizer.step()
        if epoch >= 0.75 * job.epochs:
            average.update_parameters(model)
        if training in (PLAIN, MIXED):
            with recipe.autocast():
                probabilities = model.predict(val.images)
            merit = auc(probabilities, val.labels) + balanced_accuracy(probabilities, val.labels)
            if merit >= best_merit:
                best, best_merit = copy.deepcopy(model), merit
    if training not in (PLAIN, MIXED):
        return {"last": model}
    with torch.no_grad():
        torch.optim.swa_utils.update_bn(loader.epoch(job.batch_size, rng), average)
    return {"last": model, "best": best, "average": average.module}


def predictions(training: Training, sample: str, draw: int, work: Path) -> np.ndarray:
    """Return a network's probabilities for the images that judge the draw. It is trained only once."""
    name, _, count = sample.partition(":")
    whole_run = replace(training, keep="last")
    path = work / f"{name}-{count}-draw-{draw}-{digest(repr(whole_run))[:8]}.npz"
    if not path.is_file():
        images = draw_images(name, int(count), draw)
        (train_split, val, _), _ = draw_missing_splits({"train": images}, name, [])
        models = train(whole_run, train_split, val, draw)
        held_out, file = validation_images(name, int(count), draw), io.BytesIO()
        np.savez(file, **{keep: model.predict(held_out.images) for keep, model in models.items()})
        write_files(work, {path.name: file.getvalue()})
    return np.load(path)[training.keep]


def main() -> None:
    """Print each result as it comes, then the mean accuracies, and then the gains."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", nargs="*", metavar="SET:IMAGES", default=DEFAULT_SETS)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--work", type=Path, default=Path(".nas-harness/tune-small-sets"))
    arguments = parser.parse_args()
    keep_freed_memory()

    rows = []
    draws = range(FIRST_DRAW, FIRST_DRAW + arguments.draws)
    for draw, sample, (setting, (_, ensemble)) in product(draws, arguments.samples, SETTINGS.items()):
        name, _, count = sample.partition(":")
        probabilities = np.mean([predictions(member, sample, draw, arguments.work) for member in ensemble], 0)
        labels = validation_images(name, int(count), draw).labels
        accuracy = correctly_classified(probabilities, labels).mean()
        rows.append({"images": sample, "draw": draw, "setting": setting, "accuracy": accuracy})
        print(f"{sample}, draw {draw}, {setting}: {accuracy:.3f}", flush=True)

    accuracies = pd.DataFrame(rows).pivot(index=["images", "draw"], columns="setting", values="accuracy")
    print(accuracies.groupby("images").mean().T.loc[list(SETTINGS)].round(3).to_string())
    for setting, (base, _) in SETTINGS.items():
        if setting != base:
            gain = mean_with_interval((accuracies[setting] - accuracies[base]).to_numpy())
            print(f"{setting}, over {base}: {format_difference(gain)}")


if __name__ == "__main__":
    main()
