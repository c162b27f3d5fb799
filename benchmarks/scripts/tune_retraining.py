"""Compare retrainings for the `cpu` tier of `zo-darts-plus`, without reading a test image's prediction.

    python benchmarks/scripts/tune_retraining.py [--workers N] [--store DIR] [DATASET ...]

Each setting trains the same two cells, under seeds that no report uses. A tenth of the training split is
held out to pick the epoch, so that the official validation split can judge the result without bias.
The script resumes from the store.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

from harness.commands.loading import load_suite
from harness.core import defaults
from harness.data.images.datasets import load_dataset
from harness.evaluators.tasks import AccuracyTask, trained_of
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_cores
from harness.execution.store import Store
from harness.execution.worker_pool import LocalPool
from harness.experiments.images.training import Training
from harness.spaces.nb201.cell import to_text
from harness.training.jobs import RecipeName

CELL_BY_SEED = {
    1001: to_text(["nor_conv_3x3", "nor_conv_3x3", "nor_conv_3x3", "skip_connect", "none", "nor_conv_1x1"]),
    1002: to_text(["nor_conv_1x1", "avg_pool_3x3", "nor_conv_3x3", "nor_conv_3x3", "skip_connect", "none"]),
}
MAX_HELD_OUT = 1000
Setting = tuple[RecipeName, int, float]
"""A setting is a recipe, a number of whole epochs and a learning rate."""
SETTINGS: dict[str, list[Setting]] = {
    "breastmnist": [("paper", 100, 0.1), ("paper", 200, 0.1), ("paper", 100, 0.025), ("fast", 100, 0.005)],
    "pneumoniamnist": [("paper", 25, 0.1), ("paper", 25, 0.025), ("fast", 25, 0.005)],
    "organamnist": [("paper", 8, 0.1), ("fast", 8, 0.005), ("fast", 4, 0.005)],
}


def validation_results(datasets: list[str], executor: Executor) -> pd.DataFrame:
    """Train under each setting and seed, and return a row for each, with its validation accuracy and loss."""
    suite = load_suite("zo-darts-plus", "cpu")[0]
    rows, tasks = [], []
    for dataset in datasets:
        training = Training(suite, dataset)
        train = training.dataset.train
        held_out, rest = train.cut(min(len(train) // 10, MAX_HELD_OUT))
        judge = load_dataset(dataset, None).val
        for (recipe, epochs, rate), (seed, cell) in product(SETTINGS[dataset], CELL_BY_SEED.items()):
            job = replace(training.job(seed), train=rest, val=held_out, epoch_images=len(rest))
            job = replace(job, recipe=recipe, epochs=epochs, learning_rate=rate)
            tasks.append(AccuracyTask(executor.checkpoints, cell, job, judge))
            rows.append({"dataset": dataset, "setting": f"{recipe}, {epochs} epochs, rate {rate}"})
    for row, (result,) in zip(rows, executor.complete(tasks, "trainings"), strict=True):
        trained = trained_of(result)
        if trained is None or result.values is None:
            raise SystemExit(f"{row['setting']} failed on {row['dataset']}: {result.reason}")
        loss, auc = result.values
        row |= {"accuracy": result.value, "auc": auc, "loss": loss, "seconds": trained.seconds}
    return pd.DataFrame(rows)


def main() -> None:
    """Print each setting's means over the seeds, for each image set."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="*", default=list(SETTINGS))
    parser.add_argument("--workers", type=int, default=count_cores())
    parser.add_argument("--store", type=Path, default=defaults.STORE)
    arguments = parser.parse_args()
    with Executor(LocalPool(choose_device("auto"), arguments.workers), Store(arguments.store)) as executor:
        results = validation_results(arguments.datasets, executor)
    print(results.groupby(["dataset", "setting"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
