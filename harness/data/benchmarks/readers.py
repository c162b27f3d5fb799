"""Each reads one pinned file, as a column `arch` of canonical text and columns of accuracies in percent."""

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
    names = {
        "ArchitectureString": "arch",
        "CIFAR10TestAccuracy200Epochs": "cifar10",
        "CIFAR100TestAccuracy200Epochs": "cifar100",
        "ImageNetTestAccuracy200Epochs": "imagenet16",
    }
    # pyarrow's parser rounds correctly, so the accuracies are the file's to the last bit.
    return pd.read_csv(path, engine="pyarrow")[list(names)].rename(columns=names)


def read_analog_nas_bench(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        records = load_restricted(
            file, [f"analognasbench.data.{c}" for c in ("Architecture", "DriftMeasurement")]
        )
    rows = [(from_naslib(codes), record.baseline_accuracy) for codes, record in records.items()]
    return pd.DataFrame(rows, columns=["arch", "cifar10"])


def read_nb201_short_training(path: Path) -> pd.DataFrame:
    names = {"arch": "arch", "valacc": "validation_12", "cost": "seconds_12"}
    return pd.DataFrame(load_numbers(path.read_bytes()), columns=list(names)).rename(columns=names)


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
    """A figure of zero or less was not measured."""
    table = pd.read_csv(path, engine="pyarrow")
    cells = table.pop("net").map(SPACES["nb201"].canonical)
    return table.where(table > 0).assign(arch=cells)


def read_nas_bench_macro(path: Path) -> pd.DataFrame:
    records = json.loads(path.read_bytes())
    return pd.DataFrame({"arch": list(records), "cifar10": [its["mean_acc"] for its in records.values()]})


def read_own_truth(path: Path) -> pd.DataFrame:
    """A truth.csv of one image set."""
    table = pd.read_csv(path, engine="pyarrow")
    percents = 100 * table[["accuracy", "accuracy_2", "val_accuracy"]].rename(
        columns={"val_accuracy": "validation"}
    )
    return percents.assign(arch=table["arch"], seconds=table["seconds"], params=table["params"])


def read_own_curves(path: Path) -> pd.DataFrame:
    """From a truth_runs.csv: each architecture's first training, which truth.csv reports."""
    table = pd.read_csv(path, engine="pyarrow").drop_duplicates("arch")
    return table[["arch"]].assign(curve=[100 * np.array(text.split(), float) for text in table["curve"]])


def read_nb201_curves(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, engine="pyarrow")
    return pd.DataFrame({"arch": table["arch_str"], "curve": table["val_accs"].map(json.loads)})


def read_metaqnn(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, engine="pyarrow")
    curves = 100 * table.filter(like="acc_").to_numpy()
    columns = {"cifar10": curves[:, -1], "params": table["num_params"], "curve": list(curves)}
    return pd.DataFrame({"arch": table["net"], **columns})


def read_nas_bench_101(path: Path) -> pd.DataFrame:
    """The file has only accuracies, in the order of the cells' official hashes."""
    arrays = load_arrays(gzip.decompress(path.read_bytes()))
    (fractions,) = (array for array in arrays if array.dtype == np.float64)
    return pd.DataFrame({"arch": read_order(), "cifar10": 100 * fractions.ravel()})


def read_swap_cells(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, names=["arch", "cifar10"], engine="pyarrow")
    return table.assign(arch=table["arch"].map(SPACES["nds"].canonical))


def read_vit_bench(space: str, path: Path) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive, archive.open("archive/data.pkl") as file:
        table = pd.DataFrame(load_restricted(file, inert=[]))
    return table.assign(arch=[SPACES[space].canonical(json.dumps(arch)) for arch in table["arch"]])
