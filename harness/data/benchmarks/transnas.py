"""This module defines and reads the fourteen benchmarks of TransNAS-Bench-101: two spaces on seven tasks."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harness.data.benchmarks import files
from harness.data.benchmarks.benchmark import Benchmark, Measures
from harness.data.metric import UNITLESS, Metric
from harness.spaces import SPACES
from harness.spaces.sizes import Sizes
from harness.spaces.transnas import heads
from harness.spaces.transnas.backbone import Backbone


class Task(NamedTuple):
    """A Task is one of the seven things that each network was trained to do on Taskonomy's images."""

    title: str
    metric: Metric
    trained_sizes: Callable[[Backbone], Sizes]
    outputs: int | None = None
    """The head is a linear layer with this many outputs, as in the space's network. Otherwise it is None."""
    missing_loss: str = ""
    """`Truth` explains this field."""


def _linear_task(title: str, metric: Metric, outputs: int, missing_loss: str = "") -> Task:
    return Task(title, metric, partial(heads.linear_head_sizes, outputs), outputs, missing_loss)


def _needs(targets: str) -> str:
    return f"the task's loss needs {targets}, and the proxies' images have only classes"


TOP_1 = Metric(name="top-1 accuracy")
SSIM = Metric(name="SSIM", unit=UNITLESS, decimals=4)
TASKS = {
    "class_object": _linear_task("object classification", TOP_1, 75),
    "class_scene": _linear_task("scene classification", TOP_1, 47),
    "jigsaw": Task(
        "jigsaw puzzles",
        TOP_1,
        heads.jigsaw_sizes,
        missing_loss="the task's loss needs a head for nine shuffled tiles, which the scored network lacks",
    ),
    "room_layout": _linear_task(
        "room layout",
        Metric(name="negative loss", unit=UNITLESS, decimals=4),
        9,
        missing_loss=_needs("the layout of each room"),
    ),
    "segmentsemantic": Task(
        "semantic segmentation",
        Metric(name="pixel accuracy", decimals=3),
        heads.segmenter_sizes,
        missing_loss=_needs("a label for each pixel"),
    ),
    "normal": Task("surface normals", SSIM, heads.generator_sizes, missing_loss=_needs("surface normals")),
    "autoencoder": Task(
        "autoencoding",
        SSIM,
        heads.generator_sizes,
        missing_loss="the task's loss needs a decoder and a discriminator, which the scored network lacks",
    ),
}
SOURCES_AND_SIZES = {
    "transnas-micro": (files.TRANSNAS_MICRO, 4096),
    "transnas-macro": (files.TRANSNAS_MACRO, 3256),
}
PROXY_CAVEAT = (
    "The networks were trained on Taskonomy's images, which no proxy saw. Every proxy, params and flops "
    "included, scored the backbone under a linear classifier, on the proxy batch at {side} × {side} pixels "
    "and with its classes as labels. So a space's seven tasks share their scores."
)


def read_transnas(space: str, path: Path) -> pd.DataFrame:
    """Read one space's results, with a column for each task, and count the networks that were trained.

    The archive holds JSON lists named `benchmark--SPACE--TASK--START.json`, which call every task's figure
    `val_accuracy`. The sizes are in columns such as `jigsaw/params`.
    """
    results: dict[str, dict[str, float]] = defaultdict(dict)
    with zipfile.ZipFile(path) as archive:
        for filename in archive.namelist():
            if filename.endswith(".json"):
                _, _, task_name, _ = filename.split("--")
                records = json.loads(archive.read(filename))
                results[task_name] |= {record["arch"]: record["val_accuracy"] for record in records}
    table = pd.DataFrame(results).rename(index=SPACES[space].canonical).sort_index()
    backbones = [Backbone.of(arch) for arch in table.index]
    for task_name, task in TASKS.items():
        columns = [f"{task_name}/{size}" for size in Sizes._fields]
        table[columns] = [task.trained_sizes(backbone) for backbone in backbones]
    return table.reset_index(names="arch")


def transnas_benchmarks() -> Iterator[Benchmark]:
    """Define a benchmark for each space and task. All take their proxy batches from CIFAR-10."""
    for (space, (source, size)), (task_name, task) in product(SOURCES_AND_SIZES.items(), TASKS.items()):
        read = partial(read_transnas, space)
        yield Benchmark(
            name=f"{space}/{task_name}",
            description=(
                f"TransNAS-Bench-101's {task.metric.label}, for {task.title}, on the validation images "
                "after the last epoch of one run (Duan et al.)"
            ),
            space=space,
            images="cifar10",
            source=source,
            read=read,
            column=task_name,
            size=size,
            measures=(Measures(source, read, Sizes._fields, prefix=f"{task_name}/"),),
            classes=task.outputs,
            # The space counts a linear head, and the work for smaller images than those of the training.
            countable_sizes=("params",) if task.outputs else (),
            metric=task.metric,
            missing_loss=task.missing_loss,
            proxy_caveat=PROXY_CAVEAT.format(side=SPACES[space].image_size),
        )
