"""These tests cover the files of the built-in benchmarks, and their readers."""

import io
import json
import os
import pickle

import cells
import pytest
from scipy.stats import kendalltau

from harness.core.errors import MissingDataError
from harness.data.benchmarks.files import NB201_SHORT_VALIDATION
from harness.data.benchmarks.pickles import load_restricted
from harness.data.benchmarks.readers import read_nb201_cifar10_short_training, read_nb201_short_validation
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.downloads.sources import PackageFile, ShippedFile
from harness.spaces import SPACES


def test_the_analog_table_has_every_cell():
    assert sorted(BENCHMARKS["nb201/cifar10-analog"].accuracies().index) == sorted(cells.ALL)


def test_the_analog_table_ranks_like_the_official_one(data_folder):
    analog, official = (
        BENCHMARKS[f"nb201/{task}"].accuracies()[cells.ALL] for task in ("cifar10-analog", "cifar10")
    )
    assert kendalltau(analog, official).statistic == pytest.approx(0.926, abs=1e-3)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        load_restricted(io.BytesIO(pickle.dumps(MakesAFolder())))
    assert not (tmp_path / "made").exists()


def test_cifar10s_short_training_is_the_same_in_both_exports_and_no_test_accuracy_is_read(data_file):
    export = read_nb201_short_validation(data_file("mini-bench-arch-cell-accs.pd")).set_index("arch")
    assert list(export) == [f"{task}/validation_12" for task in ("cifar10", "cifar100", "imagenet16")]
    assert list(export.index[::1000]) == [SPACES["nb201"].canonical(str(n)) for n in range(0, 15_625, 1000)]
    other = read_nb201_cifar10_short_training(data_file("nb2_cf10_hp12_info.p")).set_index("arch")
    assert export["cifar10/validation_12"].equals(other["validation_12"])


def test_only_cifar100_and_imagenet_need_the_export_of_all_short_trainings():
    for task in ("cifar10", "cifar100", "imagenet16"):
        sources = [measures.source for measures in BENCHMARKS[f"nb201/{task}"].measures]
        assert (NB201_SHORT_VALIDATION in sources) == (task != "cifar10")


def test_the_shipped_tables_training_length_follows_its_protocol():
    protocol = json.loads(ShippedFile("organamnist/protocol.json").obtain().read_bytes())
    truth = BENCHMARKS["nb201/organamnist"].truth()
    assert truth.training_images == protocol["epoch_images"] * protocol["retrain_epochs"]


def test_a_missing_package_is_named_with_the_command_that_installs_it():
    with pytest.raises(MissingDataError, match=r"pip install .*not-installed==1\.0"):
        PackageFile("not-installed", "1.0", "data.csv", "md5:0").obtain()
