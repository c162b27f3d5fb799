"""These tests check that the store keeps results exactly, and survives damage and merging."""

import math
import shutil
from pathlib import Path

import cells
import numpy as np
import pyarrow.parquet as pq
import pytest

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed, digest
from harness.core.status import Status
from harness.data.images.image_sets import load_pool
from harness.execution import machine
from harness.execution.executor import Executor
from harness.execution.store import FORMAT_FIELD, Store
from harness.execution.task import Result
from harness.execution.worker import Worker
from harness.execution.worker_pool import LocalPool
from harness.experiments.sample.tasks import ScoreTask, ScoringConditions
from harness.proxies import PROXIES
from harness.spaces import SPACES


def save(folder, **values):
    """Save one result for each keyword, which names its architecture."""
    Store(Path(folder)).save([({"arch": arch}, Result(Status.OK, value)) for arch, value in values.items()])


def load(folder, *architectures):
    """Return the stored value of each of the architectures that has one."""
    arch_by_key = {digest({"arch": arch}): arch for arch in architectures}
    results = Store(Path(folder)).load(arch_by_key)
    return {arch_by_key[key]: result.value for key, result in results.items()}


def test_results_come_back_whole():
    nodes = np.array([1 / 3, 1e300, -5e-324])
    Store(Path("store")).save(
        [
            ({"n": 1}, Result(Status.DEGENERATE, reason="cut off")),
            ({"n": 2}, Result(Status.OK, math.pi, nodes, "", "cpu", "a processor", 1, "2.13.0")),
            ({"n": 3}, Result(Status.TIMEOUT)),
        ]
    )
    failed, good = Store(Path("store")).load(digest({"n": n}) for n in (1, 2, 3)).values()
    assert (failed.status, failed.values, failed.reason) == (Status.DEGENERATE, None, "cut off")
    assert math.isnan(failed.value)
    assert good.value == math.pi
    assert list(good.values) == list(nodes)
    assert (good.hardware, good.torch) == ("a processor", "2.13.0")


def test_stores_merge_by_copying_and_the_older_result_is_kept():
    save("one", a=1, b=2)
    save("two", b=20, c=30)
    shutil.copytree("two", "one", dirs_exist_ok=True)
    assert load("one", "a", "b", "c", "d") == {"a": 1, "b": 2, "c": 30}


@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_a_damaged_file_costs_only_its_own_results(capsys, damage):
    save("store", a=math.pi)
    (path,) = Path("store").iterdir()
    save("store", b=2)
    data = path.read_bytes()
    if damage == "truncated":
        path.write_bytes(data[:-20])
    else:
        path.write_bytes(data.replace(np.float64(math.pi).tobytes(), bytes(8), 1))
    assert load("store", "a", "b") == {"b": 2}
    assert f"{path} is damaged" in capsys.readouterr().err
    save("store", a=3)
    assert load("store", "a") == {"a": 3}
    assert path.exists()


def test_a_half_written_file_is_ignored(capsys):
    save("store", a=1)
    Path("store/.1234.partial").write_bytes(b"PAR1")
    assert load("store", "a") == {"a": 1}
    assert capsys.readouterr().err == ""


def test_a_later_format_is_refused():
    save("store", a=1)
    (path,) = Path("store").iterdir()
    pq.write_table(pq.read_table(path).replace_schema_metadata({FORMAT_FIELD: "2"}), path)
    with pytest.raises(HarnessError, match=r"store format 2.*Upgrade"):
        Store(Path("store"))


def test_keys_and_seeds_never_change():
    """Stored results are found by their keys. These values are SHA-256 of the JSON text, from sha256sum."""
    assert digest({"b": 1, "a": "x"}) == "6344e11ac43042b3d2e60f423962339b"
    assert derive_seed("weights", 0) == 0x46A468AB950FA51


def test_a_store_of_format_1_still_answers_todays_tasks(monkeypatch):
    """The files in stores/ were written by the code of their time. Never write them again."""
    shutil.copytree(Path(__file__).parents[1] / "stores/format-1", "store")
    conditions = ScoringConditions.draw(SPACES["nb201"], load_pool("digits"), batch_size=4, seed=0)
    task = ScoreTask(conditions, cells.CONV_FREE, (PROXIES["params"], PROXIES["synflow"]), timeout_seconds=60)
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a stored result was not found"))
    with Executor(LocalPool(machine.choose_device("cpu"), 1), Store(Path("store"))) as executor:
        ((params, synflow),) = executor.complete([task], "scores")
    assert params.value == 73_306
    # If the values change, the proxy's or the space's version must too.
    np.testing.assert_allclose(synflow.values, task.run("cpu")[1].values, rtol=1e-5)
