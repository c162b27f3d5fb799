"""Each function here parses one pinned file into a column `arch` of canonical text, and columns of figures.

Accuracies are in percent. CSV files go through pyarrow's parser, because it rounds correctly: the numbers are
the file's to the last bit. The results are cached, so raise CONVERSION_VERSION after changing a reader.
"""

import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.benchmarks.pickles import load_arrays, load_numbers, load_restricted
from harness.spaces import SPACES
from harness.spaces.nb101.listing import read_order
from harness.spaces.nb201.cell import from_naslib


def read_nats_bench(path: Path) -> pd.DataFrame:
    """Read NAS-Bench-201's test accuracies after 200 epochs, with a column for each task."""
    new_names = {
        "ArchitectureString": "arch",
        "CIFAR10TestAccuracy200Epochs": "cifar10",
        "CIFAR100TestAccuracy200Epochs": "cifar100",
        "ImageNetTestAccuracy200Epochs": "imagenet16",
    }
    return pd.read_csv(path, engine="pyarrow")[list(new_names)].rename(columns=new_names)


def read_analog_nas_bench(path: Path) -> pd.DataFrame:
    """Read AnalogNAS-Bench's CIFAR-10 accuracies under ordinary training. Its keys are NASLib tuples.

    A NASLib tuple gives a NAS-Bench-201 cell as six operation codes. The `classes` are loaded as plain
    holders of attributes, so that none of the pickle's code runs.
    """
    classes = ["analognasbench.data.Architecture", "analognasbench.data.DriftMeasurement"]
    with path.open("rb") as file:
        records = load_restricted(file, classes)
    rows = [(from_naslib(codes), record.baseline_accuracy) for codes, record in records.items()]
    return pd.DataFrame(rows, columns=["arch", "cifar10"])


def read_nb201_cifar10_short_training(path: Path) -> pd.DataFrame:
    """Read NAS-Bench-201's CIFAR-10 validation accuracy and training seconds after 12 epochs."""
    new_names = {"arch": "arch", "valacc": "validation_12", "cost": "seconds_12"}
    records = load_numbers(path.read_bytes())
    return pd.DataFrame(records, columns=list(new_names)).rename(columns=new_names)


def read_nb201_short_validation(path: Path) -> pd.DataFrame:
    """Read NAS-Bench-201's validation accuracy after 12 epochs, as columns such as `cifar100/validation_12`.

    The file also has test accuracies after 12 epochs. They are dropped here, so that no method can see them.
    """
    arrays = load_arrays(path.read_bytes())
    (cells,) = (array for array in arrays if array.dtype == object and array.ndim == 2)
    (accuracies,) = (array for array in arrays if array.dtype == np.float64)
    # Each task has a row of test accuracies, and then a row of validation accuracies.
    validation_rows = accuracies[1::2]
    table = pd.DataFrame({"arch": cells.ravel()})
    for task, row in zip(("cifar10", "cifar100", "imagenet16"), validation_rows, strict=True):
        table[f"{task}/validation_12"] = row
    return table


def read_hw_nas_bench(path: Path) -> pd.DataFrame:
    """Read each cell's latency and energy by device. A value of zero or less was not measured, and is NaN."""
    table = pd.read_csv(path, engine="pyarrow")
    architectures = table.pop("net").map(SPACES["nb201"].canonical)
    return table.where(table > 0).assign(arch=architectures)


def read_nas_bench_macro(path: Path) -> pd.DataFrame:
    """Read NAS-Bench-Macro's test accuracies, each a mean of three runs."""
    records = json.loads(path.read_bytes())
    accuracies = [record["mean_acc"] for record in records.values()]
    return pd.DataFrame({"arch": list(records), "cifar10": accuracies})


def read_shipped_truth(path: Path) -> pd.DataFrame:
    """Read the truth.csv that a `truth` suite wrote for one image set. Its accuracies are fractions.

    They are returned in percent. `accuracy_2` is the test accuracy of a second training, under another seed.
    """
    table = pd.read_csv(path, engine="pyarrow")
    fractions = table[["accuracy", "accuracy_2", "val_accuracy"]].rename(
        columns={"val_accuracy": "validation"}
    )
    return (100 * fractions).assign(arch=table["arch"], seconds=table["seconds"], params=table["params"])


def read_shipped_curves(path: Path) -> pd.DataFrame:
    """Read from a truth_runs.csv the curve of each architecture's first training, which truth.csv reports.

    A `truth` suite writes both files. A curve is each epoch's validation accuracy, which the file has as
    fractions between spaces. It is returned in percent.
    """
    first_runs = pd.read_csv(path, engine="pyarrow").drop_duplicates("arch")
    curves = [100 * np.array(text.split(), float) for text in first_runs["curve"]]
    return first_runs[["arch"]].assign(curve=curves)


def read_nb201_curves(path: Path) -> pd.DataFrame:
    """Read the validation accuracy after each epoch, for the 200 NAS-Bench-201 cells that the export has."""
    table = pd.read_csv(path, engine="pyarrow")
    return pd.DataFrame({"arch": table["arch_str"], "curve": table["val_accs"].map(json.loads)})


def read_metaqnn(path: Path) -> pd.DataFrame:
    """Read MetaQNN's curves, which have a column for each epoch. The last epoch gives the accuracy."""
    table = pd.read_csv(path, engine="pyarrow")
    curves = 100 * table.filter(like="acc_").to_numpy()
    return pd.DataFrame(
        {"arch": table["net"], "cifar10": curves[:, -1], "params": table["num_params"], "curve": list(curves)}
    )


def read_nas_bench_101(path: Path) -> pd.DataFrame:
    """Read NAS-Bench-101's test accuracies. The file names no cells, and is in the order of their hashes.

    `read_order` lists the text of every cell in that same order.
    """
    arrays = load_arrays(gzip.decompress(path.read_bytes()))
    (fractions,) = (array for array in arrays if array.dtype == np.float64)
    return pd.DataFrame({"arch": read_order(), "cifar10": 100 * fractions.ravel()})


def read_swap_cells(path: Path) -> pd.DataFrame:
    """Read SWAP-NAS's table of DARTS genotypes and accuracies, which has no header.

    DARTS cells belong to the space `nds` (Network Design Spaces), which gives their canonical text.
    """
    table = pd.read_csv(path, names=["arch", "cifar10"], engine="pyarrow")
    return table.assign(arch=table["arch"].map(SPACES["nds"].canonical))


def read_vit_bench(space: str, path: Path) -> pd.DataFrame:
    """Read one space's file of ViT-Bench-101. It is a torch checkpoint: a zip around a list of records."""
    with zipfile.ZipFile(path) as archive, archive.open("archive/data.pkl") as file:
        table = pd.DataFrame(load_restricted(file))
    return table.assign(arch=[SPACES[space].canonical(json.dumps(arch)) for arch in table["arch"]])
