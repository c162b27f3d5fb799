import functools
import hashlib
import http.server
import io
import json
import os
import pickle
import shutil
import tarfile
import threading
import time
import zipfile
from contextlib import nullcontext
from dataclasses import replace

import cells
import numpy as np
import pandas as pd
import pytest
from architectures import DARTS, job
from scipy.stats import kendalltau

from harness.core.errors import HarnessError, MissingDataError
from harness.data.benchmarks.pickles import load_restricted
from harness.data.benchmarks.registry import BENCHMARKS, NATS_BENCH
from harness.data.downloads.sources import Download, converted
from harness.data.images.image_sets import IMAGE_SETS, load_pool
from harness.data.images.pool import select_pool

CONTENT = b"accuracies " * 5000


class Handler(http.server.SimpleHTTPRequestHandler):
    refusals = []
    """(status, Retry-After) for the next requests."""

    def do_GET(self):
        if self.headers["User-Agent"].startswith("python-requests"):
            return self.send_error(403)
        if not self.refusals:
            return super().do_GET()
        status, wait = self.refusals.pop(0)
        self.send_response(status)
        if wait:
            self.send_header("Retry-After", wait)
        return self.end_headers()

    def copyfile(self, source, output):
        output.write(source.read(100 if "cut" in self.path else -1))

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NAS_HARNESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def serve(tmp_path, monkeypatch, cache):
    """Puts bytes on a loopback server, and returns their pinned source."""
    monkeypatch.delenv("NAS_HARNESS_OFFLINE")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    waited = []
    monkeypatch.setattr(time, "sleep", waited.append)
    root = tmp_path / "served"
    root.mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def put(name, content):
            (root / name).write_bytes(content)
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            return Download(name, url, f"sha256:{hashlib.sha256(content).hexdigest()}")

        put.waited = waited
        yield put
        server.shutdown()


def test_a_file_is_downloaded_once(serve, monkeypatch):
    source = serve("table.csv", CONTENT)
    assert source.find() is None
    assert source.obtain().read_bytes() == CONTENT
    monkeypatch.setenv("NAS_HARNESS_OFFLINE", "1")
    assert source.obtain().read_bytes() == CONTENT


def test_nds_is_downloaded_only_when_asked_for(serve, monkeypatch, command):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("nds_data/ENAS.json", json.dumps([job(DARTS, 3.5)]))
    monkeypatch.setattr("harness.data.benchmarks.nds.URL", serve("data.zip", content.getvalue()).url)
    monkeypatch.setitem(IMAGE_SETS, "cifar10", IMAGE_SETS["digits"])
    with pytest.raises(MissingDataError, match="data fetch nds/enas"):
        BENCHMARKS["nds/enas"].accuracies()
    assert command("data", "fetch", "nds/enas")[:2] == (0, "nds/enas: ready\n")
    assert list(BENCHMARKS["nds/enas"].accuracies()) == [96.5]


def test_offline_forbids_the_download(serve, monkeypatch):
    monkeypatch.setenv("NAS_HARNESS_OFFLINE", "1")
    with pytest.raises(MissingDataError, match="nas-harness data fetch"):
        serve("table.csv", CONTENT).obtain()


@pytest.mark.parametrize(
    ("refusals", "waits", "message"),
    [
        ([(429, "7"), (503, "")], [7, 2], None),
        ([(429, "Wed, 21 Oct 2015 07:28:00 GMT")], [], None),
        ([(403, "")], [], "HTTP 403 Forbidden"),
        ([(429, "2")] * 3, [2, 2], "HTTP 429"),
        ([(429, "3600")], [], "Retry-After: 3600"),
    ],
)
def test_a_host_that_refuses_is_waited_for_or_named(serve, monkeypatch, refusals, waits, message):
    monkeypatch.setattr(Handler, "refusals", list(refusals))
    with pytest.raises(MissingDataError, match=message) if message else nullcontext():
        assert serve("table.csv", CONTENT).obtain().read_bytes() == CONTENT
    assert serve.waited == waits


def test_a_transfer_that_breaks_off_is_begun_again(serve, monkeypatch):
    lengths = [100, -1]
    monkeypatch.setattr(
        Handler, "copyfile", lambda _, source, output: output.write(source.read(lengths.pop(0)))
    )
    assert serve("table.csv", CONTENT).obtain().read_bytes() == CONTENT


def test_a_mirror_takes_the_hosts_place(serve, monkeypatch):
    source = serve("table.csv", CONTENT)
    monkeypatch.setenv("NAS_HARNESS_MIRROR", source.url.removesuffix("table.csv"))
    assert replace(source, url=source.url + ".absent").obtain().read_bytes() == CONTENT


def test_failed_downloads_leave_nothing_behind(serve, cache):
    source = serve("table.csv", CONTENT)
    with pytest.raises(MissingDataError, match="could not be downloaded"):
        replace(source, url=source.url + ".absent").obtain()
    with pytest.raises(HarnessError, match="the transfer broke off"):
        replace(serve("cut.csv", CONTENT), checksum="").obtain()
    serve("table.csv", CONTENT + b"!")
    with pytest.raises(HarnessError, match="not the pinned"):
        source.obtain()
    assert not list(cache.iterdir())


def test_data_folders_come_first_and_a_wrong_file_is_refused(serve, tmp_path, monkeypatch, capsys):
    source, local = serve("table.csv", CONTENT), tmp_path / "table.csv"
    monkeypatch.setenv("NAS_HARNESS_DATA", os.pathsep.join([str(tmp_path / "absent"), str(tmp_path)]))
    local.write_bytes(CONTENT)
    assert source.obtain() == local
    assert "absent, which is not a folder" in capsys.readouterr().err
    local.write_bytes(CONTENT[:-1])
    with pytest.raises(HarnessError, match=f"{local} is truncated.*data fetch"):
        source.obtain()
    assert local.read_bytes() == CONTENT[:-1]


def test_the_real_table_downloads_and_equals_a_second_export(serve, data_folder, expected, monkeypatch):
    url = serve("nats_bench.csv", (data_folder / "nats_bench.csv").read_bytes()).url
    monkeypatch.delenv("NAS_HARNESS_DATA")
    reference = expected("nb201").set_index("arch_str")
    for task in ("cifar10", "cifar100", "imagenet16"):
        benchmark = replace(BENCHMARKS[f"nb201/{task}"], source=replace(NATS_BENCH, url=url))
        accuracies = benchmark.accuracies()
        assert len(accuracies) == benchmark.size
        np.testing.assert_allclose(accuracies[reference.index], reference[f"{task}_test_acc"], rtol=1e-12)


def test_the_analog_table_has_every_cell():
    assert sorted(BENCHMARKS["nb201/cifar10-analog"].accuracies().index) == sorted(cells.ALL)


def test_the_analog_table_ranks_like_the_official_one(data_folder):
    analog, official = (
        BENCHMARKS[f"nb201/{task}"].accuracies()[cells.ALL] for task in ("cifar10-analog", "cifar10")
    )
    assert kendalltau(analog, official).statistic == pytest.approx(0.926, abs=1e-3)


def test_a_table_is_converted_once_and_again_if_the_copy_is_damaged(cache):
    calls = []

    def convert():
        calls.append(1)
        return pd.DataFrame({"x": [1.5]})

    assert [converted("table", "md5:0", convert).x[0] for _ in range(2)] == [1.5, 1.5]
    assert len(calls) == 1
    next(cache.rglob("*.parquet")).write_bytes(b"PAR1")
    assert converted("table", "md5:0", convert).x[0] == 1.5
    converted("table", "md5:1", convert)
    assert len(calls) == 3


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        load_restricted(io.BytesIO(pickle.dumps(MakesAFolder())), inert=[])
    assert not (tmp_path / "made").exists()


def test_the_pool_ignores_order_and_keeps_a_duplicates_lowest_label():
    generator = np.random.default_rng(0)
    images = generator.integers(256, size=(1200, 4, 4, 3), dtype=np.uint8)
    images, labels = np.concatenate([images, images]), np.repeat([7, 2], 1200)
    order = generator.permutation(2400)
    pool, pool_labels = select_pool(images[order], labels[order])
    hashes = sorted({hashlib.sha256(image.tobytes()).hexdigest() for image in images})
    assert [hashlib.sha256(image.tobytes()).hexdigest() for image in pool] == hashes[:1000]
    assert set(pool_labels) == {2}


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_an_archive_in_the_official_format(serve, name):
    cifar, generator, buffer = IMAGE_SETS[name], np.random.default_rng(0), io.BytesIO()
    images = generator.integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
    labels = generator.integers(cifar.classes, size=40)
    members = {
        "cifar10": [
            f"cifar-10-batches-bin/{n}.bin" for n in [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
        ],
        "cifar100": ["cifar-100-binary/train.bin", "cifar-100-binary/test.bin"],
    }[name]
    parts = [*np.array_split(np.arange(30), len(members) - 1), np.arange(30, 40)]
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for member, part in zip(members, parts, strict=True):
            coarse = b"\x13" if name == "cifar100" else b""
            planes = {i: b"".join(images[i, :, :, colour].tobytes() for colour in range(3)) for i in part}
            data = b"".join(coarse + bytes([labels[i]]) + planes[i] for i in part)
            info = tarfile.TarInfo(member)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    pool = replace(cifar, archive=serve("images.tar.gz", buffer.getvalue())).pool()
    wanted_images, wanted_labels = select_pool(images[:30], labels[:30])
    np.testing.assert_array_equal(pool.images, wanted_images)
    np.testing.assert_array_equal(pool.labels, wanted_labels)
    assert "official archive" in pool.origin


def test_a_sample_is_named_in_the_report_and_a_wrong_one_is_refused(data_folder, tmp_path, monkeypatch):
    assert "cifar10-sample.npz" in load_pool("cifar10").origin
    monkeypatch.setenv("NAS_HARNESS_DATA", str(tmp_path))
    path = tmp_path / "cifar10-sample.npz"
    shutil.copyfile(data_folder / "cifar100-sample.npz", path)
    with pytest.raises(HarnessError, match=f"{path} does not hold the pinned"):
        load_pool("cifar10")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(HarnessError, match=f"{path} is truncated.*Replace it"):
        load_pool("cifar10")


def test_a_grey_batch_is_resized_repeated_and_scaled():
    shades = np.arange(0, 256, 51, dtype=np.uint8)
    np.savez(
        "own.npz", train_images=np.tile(shades[:, None, None], (28, 28)), train_labels=np.arange(6)[:, None]
    )
    pool = load_pool("own.npz")
    batch = pool.batch(6, seed=0, side=32)
    assert (batch.inputs.shape, batch.classes) == ((6, 3, 32, 32), 6)
    np.testing.assert_allclose(
        batch.inputs.reshape(6, -1).T, np.tile(batch.targets * 0.4 - 1, (3072, 1)), atol=1e-6
    )
    with pytest.raises(HarnessError, match="Lower the batch size"):
        pool.batch(7, seed=0, side=32)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train_images": np.zeros((4, 8, 8))}, "float64"),
        ({"train_images": np.zeros((4, 8, 8, 8), np.uint8)}, r"\(4, 8, 8, 8\)"),
        ({"train_images": np.array([{}, {}], object)}, "not an .npz of images"),
        ({"train_labels": np.zeros((4, 14), int)}, "one class number"),
        ({"train_labels": np.array([0, 1, -1, 0])}, "one class number"),
    ],
)
def test_bad_image_files_are_refused(arrays, message):
    np.savez(
        "own.npz", **{"train_images": np.zeros((4, 8, 8), np.uint8), "train_labels": np.arange(4)} | arrays
    )
    with pytest.raises(HarnessError, match=message):
        load_pool("own.npz")
