"""TransNAS-Bench-101's tables must equal a second export, and their reports must name each task's metric."""

import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from blank_figures import save_blank_figures
from scipy.stats import spearmanr

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.benchmarks.transnas import TASKS
from harness.data.downloads.sources import Download
from harness.report.published import published
from harness.spaces import SPACES

FILES = {"micro": "all_benchmarks_zen.zip", "macro": "tnb101_macro_zen.zip"}
SPACE_NAMES = ["macro", pytest.param("micro", marks=pytest.mark.slow)]


@pytest.mark.parametrize("space", SPACE_NAMES)
def test_the_tables_equal_a_second_export_and_suite_zeros_figures(space, data_file, expected):
    data_file(FILES[space])
    export = expected(f"transnas_{space}").set_index("arch").sort_index()
    for task, scores in expected("transnas_suite_zero_proxies").query("space == @space").groupby("task"):
        name = f"transnas-{space}/{task}"
        table = harness.benchmark(name).table()
        assert len(table) == BENCHMARKS[name].size
        assert table.accuracy.to_dict() == export[task].to_dict()
        rows = table.loc[scores.naslib_tuple.map(SPACES[f"transnas-{space}"].canonical)]
        # NASLib's two classifiers have 100 and 63 outputs, where the official ones have 75 and 47.
        tolerance = 13_000 if task.startswith("class") else 1
        np.testing.assert_allclose(rows.params, 1e6 * scores.params, rtol=0, atol=tolerance)
        for proxy in ("flops", "nwot", "jacov", "snip"):  # These scores are of a fifth of the space.
            correlation = spearmanr(scores[proxy], rows.accuracy).statistic
            assert published(name, proxy, "spearman").value == pytest.approx(correlation, abs=0.16)


@pytest.fixture
def small_tasks(monkeypatch, tmp_path):
    """Replace the macro benchmarks' file by one of twelve narrow networks, and return its figures by task."""
    archs = [arch.replace("64-", "16-") for arch in SPACES["transnas-macro"].candidates([], None)[:12]]
    shares = np.random.default_rng(0).uniform(0.4, 0.6, len(archs))
    scales = {"room_layout": -1, "normal": 1, "autoencoder": 1}
    figures = {task: dict(zip(archs, scales.get(task, 100) * shares, strict=True)) for task in TASKS}
    with zipfile.ZipFile(tmp_path / "small.zip", "w") as archive:
        for task, by_arch in figures.items():
            records = [{"arch": arch, "val_accuracy": figure} for arch, figure in by_arch.items()]
            archive.writestr(f"zen/benchmark--transbench101_macro--{task}--0.json", json.dumps(records))
    monkeypatch.setenv("NAS_HARNESS_DATA", str(tmp_path))
    source = Download("small.zip", "", "")
    for name in (f"transnas-macro/{task}" for task in TASKS):
        small = replace(BENCHMARKS[name], source=source, measures=(), images="digits", size=len(archs))
        monkeypatch.setitem(BENCHMARKS, name, small)
    return figures


def report_text():
    return Path("reports/latest/report.md").read_text(encoding="utf-8")


def test_a_ranking_names_each_metric_and_skips_a_missing_loss(small_tasks, write_suite, monkeypatch):
    save_blank_figures(monkeypatch)
    benchmarks = ["transnas-macro/class_scene", "transnas-macro/normal"]
    keys = {"architectures": 8, "seeds": [0], "labels": [4], "timed_architectures": 1}
    suite = write_suite(benchmarks=benchmarks, methods=["snip", {"name": "gp", "proxies": ["snip"]}], **keys)
    rows = harness.run(suite)["ranking"].set_index(["benchmark", "method"])
    scene, normal = (rows.loc[benchmark] for benchmark in benchmarks)
    assert scene.not_applicable.isna().all()
    assert list(normal.not_applicable.dropna().index) == ["snip"]
    assert "surface normals" in normal.not_applicable["snip"]
    assert normal.drop("snip").kendall.notna().all()
    assert set(normal.metric) == {"SSIM, unitless"}
    assert normal.kendall["params"] == scene.kendall["params"]

    text = report_text()
    by_tasks = text.split("transnas-macro, methods by tasks\n")[1].split("\n## ")[0]
    assert "normal: SSIM, unitless" in by_tasks
    assert re.search(r"snip, published.*-0\.14 *\| *0\.45", by_tasks)
    assert "Taskonomy's images, which no proxy saw" in by_tasks
    normal_section = text.split("## small: transnas-macro/normal")[1].split("\n## ")[0]
    assert "regret in SSIM" in normal_section
    without_citation = re.sub("NAS-Bench-Suite-Zero.*", "", normal_section)
    assert not re.search("accuracy|percent", without_citation, re.IGNORECASE)


def test_a_selection_finds_the_best_of_negative_losses(small_tasks, write_suite):
    keys = {"kind": "selection", "benchmarks": ["transnas-macro/room_layout"], "architectures": "all"}
    suite = write_suite(**keys, budgets=[12], methods=["snip", "evolution"])
    rows = harness.run(suite)["selection"].set_index("method")
    best = max(small_tasks["room_layout"].values())
    assert (rows.accuracy["evolution"], rows.regret["evolution"]) == pytest.approx((best, 0))

    assert set(rows.metric) == {"negative loss, unitless"}

    text = report_text()
    assert f"The best possible is {best:.4f}." in text
    assert re.search(r"evolution[^\n]*\n(.*\n)*\| *snip *\| *not applicable", text)
    figures = [path.read_text(encoding="utf-8") for path in Path("reports/latest").rglob("*.svg")]
    assert not re.search("accura|percent", text, re.IGNORECASE)
    assert not any("accuracy" in figure for figure in figures)


def test_a_lookup_names_its_metric(small_tasks):
    assert harness.benchmark("transnas-macro/room_layout").metric == "negative loss, unitless"
    assert harness.benchmark("transnas-macro/jigsaw").metric == "top-1 accuracy, in percent"


def test_discover_refuses_a_task_whose_loss_is_missing(small_tasks, command):
    code, _, errors = command("discover", "transnas-macro/normal")
    assert code != 0
    assert "surface normals" in errors
