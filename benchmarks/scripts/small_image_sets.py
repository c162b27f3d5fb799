"""Measure what `search` makes of a few hundred medical images, beside logistic regression.

    python benchmarks/scripts/small_image_sets.py [SET:IMAGES ...] [--search OPTIONS]... [--draws N] [--test]

For example, this compares the command's defaults with another setting on 600 chest X-rays:

    python benchmarks/scripts/small_image_sets.py pneumoniamnist:600 --search '' --search '--method darts1'

Each draw takes its images at random from a MedMNIST set's official training split, and gives them to `search`
as a user's own, unsplit. The models are judged on 2,000 validation images that no search sees. Choose
settings by those figures. `--test` judges the same models on the official test split, once all is chosen.
To compare methods, add `--vary-seed`. Otherwise a method that draws cells draws the same ones each time.

`logistic` is the baseline of the command's verdict. `plain_logistic` is scikit-learn's default, fitted to all
the drawn images with pixels from 0 to 1. `seconds` is the whole command's, so run this on an idle machine.
Finished searches are kept in `--work`, and are not run again. An unfinished one starts afresh, to be timed.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import harness
from harness.commands.verdict.training_record import load_training_record
from harness.core.defaults import MODEL_FILE
from harness.core.files import write_files
from harness.core.hashing import derive_seed, digest
from harness.data.images.datasets import load_dataset, locate_dataset
from harness.data.images.splits import Dataset, Split
from harness.report.layout import format_difference
from harness.stats.classification import auc, balanced_accuracy, correctly_classified
from harness.stats.interval import mean_with_interval

DEFAULT_SETS = ["pneumoniamnist:600", "organamnist:800"]
RUN_FILE = "run.json"
VALIDATION_IMAGES = 2000
FIGURES = ["accuracy", "logistic", "plain_logistic", "balanced", "logistic_balanced", "auc", "parameters"]


@cache
def official_set(name: str) -> Dataset:
    return load_dataset(locate_dataset(name))


def source_digest() -> str:
    """Return a hash of the package's code, by which a search of an earlier version is told apart."""
    files = sorted(Path(harness.__file__).parent.rglob("*.py"))
    return digest([file.read_text(encoding="utf-8") for file in files])


def shuffled_positions(name: str, draw: int) -> np.ndarray:
    """Return the order in which a draw takes the official training images, regardless of their classes."""
    rng = np.random.RandomState(derive_seed("small image sets", name, draw) % 2**32)
    return rng.permutation(len(official_set(name).train))


def draw_images(name: str, count: int, draw: int) -> Split:
    """Draw images from the official training split, without replacement."""
    train = official_set(name).train
    if count > len(train):
        sys.exit(f"{name} has only {len(train):,} training images.")
    return train.take(shuffled_positions(name, draw)[:count])


@cache
def validation_images(name: str, count: int, draw: int) -> Split:
    """Return up to `VALIDATION_IMAGES` images that the draw lacks, and that are not official test images.

    They are the official validation images. If those are too few, other training images join them.
    """
    dataset = official_set(name)
    if len(dataset.val) > VALIDATION_IMAGES:
        return dataset.val.cut(VALIDATION_IMAGES)[0]
    undrawn = shuffled_positions(name, draw)[count:]
    return dataset.val + dataset.train.take(undrawn[: VALIDATION_IMAGES - len(dataset.val)])


def run_search(images: Split, options: list[str], folder: Path) -> dict[str, Any]:
    """Run the command on the images unless it has finished in this folder, and return its times."""
    if not (folder / RUN_FILE).is_file():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        np.savez(folder / "images.npz", train_images=images.images, train_labels=images.labels)
        command = ["search", str(folder / "images.npz"), "--out", str(folder / "model"), *options]
        source, times_before, started = source_digest(), os.times(), time.perf_counter()
        with (folder / "log.txt").open("wb") as log:
            subprocess.run([sys.executable, "-m", "harness", *command], stdout=log, stderr=log, check=False)
        seconds, times = time.perf_counter() - started, os.times()
        # A search that finds no usable cell still writes its record, and counts as failed.
        if not (folder / "model/search.json").is_file():
            sys.exit(f"the search did not finish. Its output is in {folder / 'log.txt'}.")
        cpu_seconds = times.children_user + times.children_system
        cpu_seconds -= times_before.children_user + times_before.children_system
        run = {"options": options, "source": source, "seconds": seconds, "cpu_seconds": cpu_seconds}
        write_files(folder, {RUN_FILE: json.dumps(run).encode()})
    return json.loads((folder / RUN_FILE).read_bytes())


def judge_models(model_file: Path, images: Split, held_out: Split) -> dict[str, float]:
    """Return the `FIGURES` of the network and of both regressions, or nothing if the search failed."""
    record = load_training_record(model_file)
    if record is None:
        return {}
    model = harness.load_model(model_file)
    network, logistic = model.predict(held_out.images), record.baseline.predict(held_out.images)
    drawn_pixels, pixels = (split.images.reshape(len(split), -1) / 255 for split in (images, held_out))
    plain_logistic = LogisticRegression(max_iter=2000).fit(drawn_pixels, images.labels)
    return {
        "accuracy": correctly_classified(network, held_out.labels).mean(),
        "logistic": correctly_classified(logistic, held_out.labels).mean(),
        "plain_logistic": plain_logistic.score(pixels, held_out.labels),
        "balanced": balanced_accuracy(network, held_out.labels),
        "logistic_balanced": balanced_accuracy(logistic, held_out.labels),
        "auc": auc(network, held_out.labels),
        "parameters": sum(weight.numel() for weight in model.parameters()),
    }


def measure(
    sample: str, search: str, draw: int, vary_seed: bool, split_name: str, work: Path
) -> dict[str, Any]:
    """Return the row of one search, whose figures on each split are computed only once."""
    name, _, count = sample.partition(":")
    images, options = draw_images(name, int(count), draw), shlex.split(search)
    if vary_seed and draw > 0:  # The first draw keeps the command's default seed, which is 1.
        options += ["--seed", str(draw + 1)]
    folder = work / f"{name}-{count}-draw-{draw}-{digest(options)[:8]}"
    run = run_search(images, options, folder)
    figures_file = folder / f"{split_name}.json"
    if not figures_file.is_file():
        is_test = split_name == "test"
        held_out = official_set(name).test if is_test else validation_images(name, int(count), draw)
        figures = judge_models(folder / "model" / MODEL_FILE, images, held_out)
        write_files(folder, {figures_file.name: json.dumps(figures).encode()})
    row = {"images": sample, "search": search or "(defaults)", "draw": draw}
    return row | dict.fromkeys(FIGURES, np.nan) | json.loads(figures_file.read_bytes()) | run


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each setting's means over the draws that gave a model, and its paired gains in accuracy."""
    rows = []
    for (images, search), draws in runs.groupby(["images", "search"], sort=False):
        finished = draws.dropna(subset="accuracy")
        row = {"images": images, "search": search, "draws": len(draws), "failed": len(draws) - len(finished)}
        row |= dict(finished[FIGURES].mean()) | {"lowest_accuracy": finished.accuracy.min()}
        for baseline in ("logistic", "plain_logistic"):
            gains = (finished.accuracy - finished[baseline]).to_numpy()
            row[f"gain_over_{baseline}"] = format_difference(mean_with_interval(gains))
        rows.append(row | {"seconds": draws.seconds.mean(), "longest_seconds": draws.seconds.max()})
    return pd.DataFrame(rows)


def compare_settings(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each setting's mean accuracy on each set, and its paired gain over the first, on all the sets.

    A search that gave no model is counted as failed, and is left out of the means and of the pairs.
    """
    accuracies = runs.pivot(index=["images", "draw"], columns="search", values="accuracy")
    first_setting = runs.search.iloc[0]
    rows = []
    for search, draws in runs.groupby("search", sort=False):
        gains = (accuracies[search] - accuracies[first_setting]).dropna().to_numpy()
        row = {"search": search, "failed": draws.accuracy.isna().sum()}
        row |= dict(draws.groupby("images", sort=False).accuracy.mean())
        row["gain_over_first"] = format_difference(mean_with_interval(gains))
        rows.append(row | dict(draws.dropna(subset="accuracy")[["parameters", "cpu_seconds"]].mean()))
    return pd.DataFrame(rows)


def main() -> None:
    """Print a row for each search, and then the summary."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", nargs="*", metavar="SET:IMAGES", default=DEFAULT_SETS)
    parser.add_argument("--search", action="append", metavar="OPTIONS", help="options of `search`, in quotes")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--vary-seed", action="store_true", help="search each draw with a seed of its own")
    parser.add_argument("--test", action="store_true", help="judge on the official test split")
    parser.add_argument("--work", type=Path, default=Path(".nas-harness/small-image-sets"))
    arguments = parser.parse_args()
    if not all(sample.partition(":")[2].isdecimal() for sample in arguments.samples):
        parser.error("write each set with its number of images, such as pneumoniamnist:600.")
    split_name = "test" if arguments.test else "val"

    rows = []
    # The settings take turns, so that a machine whose speed drifts slows each alike.
    for draw, sample, search in product(range(arguments.draws), arguments.samples, arguments.search or [""]):
        row = measure(sample, search, draw, arguments.vary_seed, split_name, arguments.work)
        progress = "{images}, draw {draw}, {search}: accuracy {accuracy:.3f} in {seconds:.0f} s"
        print(progress.format(**row), file=sys.stderr)
        rows.append(row)
    runs = pd.DataFrame(rows)
    print(f"On the {split_name} images. Brackets hold 95% intervals over the draws.\n")
    tables = [runs.drop(columns=["options", "source"]), summarise(runs)]
    if runs.search.nunique() > 1:
        tables.append(compare_settings(runs))
    for table in tables:
        print(f"{table.round(3).to_string(index=False)}\n")
    if outdated := (runs.source != source_digest()).sum():
        print(
            f"{outdated} of these searches ran on other code than this. Choose a new --work to repeat them."
        )


if __name__ == "__main__":
    main()
