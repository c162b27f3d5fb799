"""These tests cover the NDS network, and the readers of NDS's and SWAP-NAS's files."""

import json
import re
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from architectures import (
    AVG,
    DARTS,
    DIL_SEP,
    EXAMPLES,
    MAX,
    ROW7,
    SEP3,
    SEP5,
    SEP7,
    SKIP,
    count_parameters,
    every_operation,
    job,
    nds,
    pairs,
)

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.proxies import Score
from harness.rankers import Evidence
from harness.rankers.parzc import Parzc
from harness.spaces import SPACES
from harness.spaces.nds.genotype import Architecture

AMOEBA = nds(
    pairs([AVG, ROW7, SEP3, SEP5, DIL_SEP, DIL_SEP, SKIP, DIL_SEP, ROW7, SEP3], "0120224424"),
    [3, 5, 6],
    pairs([AVG, DIL_SEP, SEP3, SEP3, SKIP, SEP7, ROW7, SKIP, ROW7, ROW7], "0100204405"),
    [3, 6],
    width=32,
    depth=12,
)
PAIR = [(SEP3, 0), (SKIP, 1)]


@pytest.fixture
def empty_data_folder(monkeypatch, tmp_path):
    """Make the test's working folder the data folder too."""
    monkeypatch.setenv("NAS_HARNESS_DATA", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("arch", "count"), [(DARTS, 3_349_342), (AMOEBA, 4_190_314)], ids=["darts", "amoeba"]
)
def test_published_parameter_counts(arch, count):
    assert count_parameters(arch) == Architecture.parse(arch).count_parameters(10) == count


@pytest.mark.parametrize("arch", EXAMPLES["nds"], ids=["first", "second"])
def test_the_formula_counts_every_operation(arch):
    assert Architecture.parse(arch).count_parameters(10) == count_parameters(arch)


def test_logits_equal_xautodls_darts_network():
    pytest.importorskip("xautodl", reason="needs `pip install --no-deps xautodl`")
    from xautodl.nas_infer_model.DXYs.CifarNet import NetworkCIFAR

    # These are operations that xautodl builds as NDS does.
    names = [SEP3, SKIP, AVG, "dil_conv_5x5", "none", MAX, SEP7, "conv_3x1_1x3"]
    edges = pairs(names, "01103242")
    concat = [2, 4, 5]
    states = [tuple(edges[first : first + 2]) for first in range(0, 8, 2)]
    genotype = SimpleNamespace(normal=states, normal_concat=concat, reduce=states, reduce_concat=concat)
    reference = NetworkCIFAR(4, 1, 3, False, genotype, 10)
    reference.update_drop_path(0)
    model = harness.build("nds", nds(edges, concat, edges, concat, 4, 5))
    with torch.no_grad():
        for reference_weight, weight in zip(reference.parameters(), model.parameters(), strict=True):
            reference_weight.copy_(weight)
        images = torch.randn(3, 3, 16, 16)
        torch.testing.assert_close(model(images), reference(images)[1])


def test_networks_of_different_depths_are_aligned_at_their_reductions_and_heads():
    archs = [every_operation(0, depth) for depth in (3, 9)]
    node_counts = [len(SPACES["nds"].layout(arch).places) for arch in archs]
    rising_scores = [Score(0, 1.0 + np.arange(count)) for count in node_counts]
    evidence = Evidence(SPACES["nds"], archs, {"l2_norm": rising_scores, "weight_counts": rising_scores})
    grids = Parzc(proxies=["l2_norm"]).encode(evidence)
    filled_segments = [np.flatnonzero(grid.any(1)).tolist() for grid in grids]
    assert filled_segments == [[1, 4, 7, 10], list(range(1, 11))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (nds([("sep_conv_3", 0), (SKIP, 1)], [2], PAIR, [2], 16, 8), "normal.0.0.*Did you mean 'sep_conv_"),
        (nds([(SEP3, 0), (SKIP, 2)], [2], PAIR, [2], 16, 8), "only earlier states, not 2"),
        (nds([(SEP3, -1), (SKIP, 1)], [2], PAIR, [2], 16, 8), "only earlier states"),
        (nds(PAIR, [2], PAIR[:1], [2], 16, 8), "reduce needs two pairs"),
        (nds(PAIR * 8, [2], PAIR, [2], 16, 8), "1 to 7 intermediate states"),
        (nds(PAIR, [3], PAIR, [2], 16, 8), "normal_concat must list"),
        (nds(PAIR, [], PAIR, [2], 16, 8), "normal_concat must list"),
        (nds(PAIR, [2], PAIR, [1, 2], 16, 8), "reduce_concat must list distinct states from 2"),
        (nds(PAIR, [2], PAIR, [2], 10**6, 8), "width: must be less than or equal to 64"),
        (nds(PAIR, [2], PAIR, [2], 16, 10**9), "depth: must be less than or equal to 30"),
        (
            nds(PAIR, [2], PAIR, [2], 16, 8).replace("normal_concat", "normal_cat"),
            "Did you mean 'normal_concat'",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_architecture_is_refused(text, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.build("nds", text)


@pytest.mark.parametrize(
    ("name", "split"),
    [("DARTS.json", False), ("nds_data/DARTS.json", True), ("data.zip", False), ("data.zip", True)],
)
def test_the_documented_format(empty_data_folder, name, split):
    """A file holds a list of records, or, if `split`, an object with several such lists."""
    # The first record counts the auxiliary head too, which reads 576 channels here.
    jobs = [job(DARTS, 3.0, 128 * 576 + 402_698), job(AMOEBA, 6.73), job(DARTS, 4.0)]
    text = json.dumps({"top": jobs[:1], "note": [1], "mid": jobs[1:]} if split else jobs, indent=1)
    (empty_data_folder / "nds_data").mkdir()
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("nds_data/DARTS_fix-w-d.json", json.dumps(jobs[1:2]))
            archive.writestr("nds_data/DARTS.json", text)
        assert list(BENCHMARKS["nds/darts-fix-w-d"].accuracies()) == [93.27]
    else:
        Path(name).write_text(text, encoding="utf-16" if split else "utf-8-sig")
    canonical = SPACES["nds"].canonical
    assert dict(BENCHMARKS["nds/darts"].accuracies()) == {canonical(DARTS): 96.5, canonical(AMOEBA): 93.27}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "is truncated"),
        (lambda text: text + text, "Extra data"),
        (lambda text: "[]", "no records"),
        (lambda text: "7", "does not hold"),
        (lambda text: "[" * 10**5, "is truncated"),
        (lambda text: text.replace('"params": ', '"params": 1'), "record 1: it lists 1"),
        (lambda text: text.replace("7.5", "NaN"), "no percentage"),
        (lambda text: text.replace("test_ep", "val_ep"), "lacks 'test_ep_top1'"),
        (lambda text: text.replace("sep_conv", "sop_conv"), "unknown operation"),
    ],
)
def test_a_bad_file_is_refused(empty_data_folder, change, message):
    Path("ENAS.json").write_text(change(json.dumps([job(EXAMPLES["nds"][0], 7.5)])))
    with pytest.raises(harness.HarnessError, match=message):
        BENCHMARKS["nds/enas"].accuracies()


@pytest.mark.parametrize("out", [None, pytest.param("report", marks=pytest.mark.slow)])
def test_a_suite_on_an_nds_file_with_mixed_depths(empty_data_folder, write_suite, out):
    """The slow variant also draws the report, which takes as long as all the rest."""
    jobs = [
        job(every_operation(half, depth), 20 - depth + half / 2) for half in (0, 1) for depth in (3, 4, 5)
    ]
    Path("PNAS.json").write_text(json.dumps(jobs))
    keys = {"benchmarks": ["nds/pnas", "nds/amoeba"], "images": "digits", "timed_architectures": 1}
    methods = ["dss", "parzc-dagger:snip", {"name": "parzc", "labels": [3], "steps": 2, "proxies": ["snip"]}]
    methods.append({"name": "parzc", "labels": [3], "proxies": ["dss"]})
    tables = harness.run(write_suite(architectures="all", methods=methods, **keys), out=out)
    rows = tables["ranking"].set_index("method")
    assert dict(rows.kendall.isna()) == {name: "dss" in name for name in rows.index}
    assert dict(rows.not_applicable.notna()) == dict(rows.kendall.isna())
    assert "no attention" in rows.not_applicable["dss"]
    assert "`nas-harness data fetch nds/amoeba`" in tables["not_run"].reason[0]
    if out is not None:
        report = Path(out, "report.md").read_text(encoding="utf-8")
        assert re.search("dss.*not applicable.*no attention", report)
    with pytest.raises(harness.HarnessError, match="nds/pnas has only 6"):
        harness.run(write_suite(architectures=7, **keys), out=None)


def test_a_cell_that_ignores_an_input_is_still_trainable():
    older_only = [(SEP3, 0), (SKIP, 0)]
    model = harness.build("nds", nds(older_only, [2], older_only, [2], 4, 5))
    images, targets = torch.zeros(4, 3, 16, 16), torch.zeros(4, dtype=int)
    scores = harness.score_model(model, images, targets, "az_trainability")
    assert -5 < scores["az_trainability"].value < 0


def test_only_ndss_own_archive_counts_as_ready(empty_data_folder):
    source = BENCHMARKS["nds/enas"].source
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("photos/cat.txt", "")
    assert source.find() is None
    Path("data.zip").write_bytes(Path("data.zip").read_bytes()[:-10])
    with pytest.raises(harness.HarnessError, match="is truncated"):
        source.find()


def test_swaps_cells_are_read_and_never_called_nds(data_file):
    data_file("DARTS_archs_CIFAR10.csv")
    benchmark = BENCHMARKS["darts/swap"]
    truth = benchmark.accuracies()
    first = json.loads(truth.index[0])
    assert len(truth) == 1000
    assert truth.index.is_unique
    assert list(truth[:2]) == [85.0, 85.23999786376953]
    assert first["genotype"]["normal"][:2] == [["none", 0], ["dil_conv_5x5", 0]]
    assert re.search(f"not NDS.*not published.*width {first['width']}", benchmark.description)
