"""These tests cover learning curves: how they are read, TimeMixer++, and the tables that use them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kendalltau

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.tables.truth import TableFile
from harness.experiments.ranking import scatters
from harness.rankers import TimeMixer
from harness.rankers.time_mixer import AxisAttention, TimeMixerNetwork, fold, strongest_frequencies

CURVES = np.random.default_rng(0).uniform(0.2, 0.9, (40, 8)).round(3)


def write_truth(format_curve):
    """Write a ground truth of 40 named networks, whose accuracy is half of their curve's fourth epoch."""
    columns = {
        "arch": [f"net {number:02}" for number in range(40)],
        "accuracy": CURVES[:, 3] / 2,
        "params": range(40),
        "seconds": 80,
        "curve": [format_curve(curve) for curve in CURVES],
    }
    pd.DataFrame(columns).to_csv("truth.csv", index=False)
    return "truth.csv"


def test_folding_at_the_strongest_period_puts_one_cycle_in_each_row():
    steps = torch.arange(24.0)
    waves = 5 + torch.sin(2 * torch.pi * steps / 6) + 0.5 * torch.sin(2 * torch.pi * steps / 3)
    series = waves[None, :, None]
    assert strongest_frequencies(series) == [4, 8]
    image = fold(series, 24 // 4)[0, ..., 0]
    torch.testing.assert_close(image, image[:1].expand(4, 6))
    assert fold(steps[None, :5, None], 3).flatten().tolist() == [0, 1, 2, 3, 4, 0]


@pytest.mark.parametrize(("axis", "reached"), [(1, (slice(None), 1)), (2, (2, slice(None)))])
def test_attention_runs_along_one_axis(axis, reached):
    image = torch.randn(1, 3, 4, 8, requires_grad=True)
    (gradient,) = torch.autograd.grad(AxisAttention(axis)(image)[0, 2, 1].sum(), image)
    expected = torch.zeros(3, 4, dtype=torch.bool)
    expected[reached] = True
    assert torch.equal(gradient[0].any(-1), expected)


@pytest.mark.parametrize("length", [1, 2, 3, 7, 13, 50])
def test_a_score_does_not_depend_on_its_batch(length):
    series = np.random.default_rng(0).normal(size=(6, length))
    network = TimeMixerNetwork(series)
    np.testing.assert_allclose(network.predict(series)[:1], network.predict(series[:1]), atol=1e-5)


def test_timemixer_learns_a_slope_that_the_last_epoch_hides():
    curves = np.random.default_rng(0).normal(size=(300, 8))
    finals = curves[:, 4:].mean(1) - curves[:, :4].mean(1)
    scores = TimeMixer(steps=60).predict(curves[:100], finals[:100], curves[100:], seed=0)
    assert kendalltau(scores, finals[100:]).statistic > 0.6


@pytest.mark.parametrize(
    "format_curve",
    [
        lambda curve: str(curve.tolist()),
        lambda curve: str(list(curve)),
        str,
        lambda curve: ",".join(map(str, curve)),
        lambda curve: ";".join(map(str, curve)).replace(".", ","),
        lambda curve: " ".join(map(str, curve)).replace(".", ","),
    ],
)
def test_a_curve_is_read_as_programs_and_people_write_it(format_curve):
    curves = TableFile(file=write_truth(format_curve)).truth().measures["curve"]()
    np.testing.assert_array_equal(np.stack(curves), CURVES)


@pytest.mark.parametrize(
    ("format_curve", "methods", "message"),
    [
        (lambda _: "0.1 ... 0.9", ["last-epoch"], "line 2: '0.1 ... 0.9' is no curve"),
        (lambda curve: "0.5" if curve[0] < 0.5 else "50", ["last-epoch"], "Use one unit"),
        (lambda curve: str(100 * (curve[3] / 2)), ["last-epoch"], "the very accuracies"),
        (lambda curve: str(curve[3] / 2), ["last-epoch"], "the very accuracies"),
        (str, ["parzc"], "parzc reads layers"),
        (str, [{"name": "last-epoch", "epochs": 9}], "more than the 8 epochs"),
    ],
)
def test_a_bad_curve_or_method_is_refused(format_curve, methods, message, write_suite):
    with pytest.raises(harness.HarnessError, match=message):
        harness.run(write_suite(benchmarks=[write_truth(format_curve)], methods=methods, labels=[4]))


def test_curves_are_refused_where_there_are_none_or_they_would_be_free(write_suite):
    with pytest.raises(harness.HarnessError, match="Use nb201/organamnist"):
        harness.run(write_suite(methods=["last-epoch"]))
    with pytest.raises(harness.HarnessError, match="would train every architecture"):
        harness.run(write_suite(kind="selection", methods=["last-epoch"]))
    with pytest.raises(harness.HarnessError, match="unknown method that learns"):
        harness.fit("nb201/organamnist", "timemixer")


def test_curve_readers_rank_a_truth_whose_architectures_are_only_names(write_suite, monkeypatch):
    monkeypatch.setattr(scatters, "draw", lambda table, stem: [])  # They are slow, and tested elsewhere.

    def cut_first_curve_short(curve):
        epochs = 3 if curve[0] == CURVES[0, 0] else 8
        return " ".join(map(str, curve[:epochs]))

    file = write_truth(cut_first_curve_short)
    methods = [
        "last-epoch",
        {"name": "timemixer", "epochs": 4, "steps": 2},
        {"name": "gp", "epochs": 4},
        "snip",
    ]
    suite = write_suite(benchmarks=[file], architectures="all", labels=[20], seeds=[0], methods=methods)
    rows = harness.run(suite, workers=1)["ranking"].set_index("method")
    early, late = rows.loc["last-epoch"], rows.loc["last-epoch[epochs=4]"]
    assert (early.epochs, early.train_seconds) == (2, 20)
    assert (late.epochs, late.train_seconds, late.failed) == (4, 40, 1)
    assert early.kendall == pytest.approx(kendalltau(CURVES[:, 1], CURVES[:, 3])[0])
    assert min(late.kendall, rows.kendall["gp[epochs=4]"]) > 0.6
    mixer = rows.loc["timemixer[epochs=4, steps=2]"]
    assert mixer.kendall_change == pytest.approx(mixer.kendall - late.kendall)
    assert rows.kendall["params"] == pytest.approx(kendalltau(range(40), CURVES[:, 3])[0])
    assert set(rows.not_applicable[["snip", "flops"]]) == {"the architectures are only names"}
    assert Path("reports/latest/figures/small-truth-csv-epochs.svg").exists()


def test_our_curves_pass_through_the_tables_validation_accuracy():
    measures = BENCHMARKS["nb201/organamnist"].truth().measures
    curves = np.stack(measures["curve"]())
    validation = measures["validation"]().to_numpy()
    assert np.abs(curves - validation[:, None]).min(1).max() < 0.006


@pytest.mark.parametrize(
    ("name", "file", "taus"),
    [
        ("nb201/cifar10-curves", "_clean_all_merged.csv", {1: 0.28, 5: 0.47, 12: 0.56, 25: 0.62, 50: 0.66}),
        ("metaqnn/cifar10", "metaqnn_cifar10.csv", {2: 0.66, 5: 0.84}),
    ],
)
def test_the_published_curves_rank_as_they_are_known_to(name, file, taus, data_file):
    data_file(file)
    data_file("nats_bench.csv")
    truth = BENCHMARKS[name].truth()
    curves = np.stack(truth.measures["curve"]()[truth.accuracies.index])
    assert len(curves) == BENCHMARKS[name].size
    for epoch, tau in taus.items():
        assert round(kendalltau(curves[:, epoch - 1], truth.accuracies).statistic, 2) == tau
