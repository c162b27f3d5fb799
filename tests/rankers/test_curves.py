"""Learning curves: their readers, TimeMixer++, and the table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kendalltau

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.tables.truth import TableFile
from harness.rankers import TimeMixer
from harness.rankers.time_mixer import AxisAttention, TimeMixerNetwork, fold, strongest_frequencies

CURVES = np.random.default_rng(0).uniform(0.2, 0.9, (40, 8)).round(3)


def write_table(spell=lambda curve: " ".join(map(str, curve)), **options):
    columns = {
        "accuracy": CURVES[:, 3] / 2,
        "params": range(40),
        "seconds": 80,
        "curve": list(map(spell, CURVES)),
    }
    pd.DataFrame({"arch": [f"net {n:02}" for n in range(40)], **columns}).to_csv(
        "own.csv", index=False, **options
    )
    return "own.csv"


def test_folding_at_the_strongest_period_puts_one_cycle_in_each_row():
    steps = torch.arange(24.0)
    series = (5 + torch.sin(2 * torch.pi * steps / 6) + 0.5 * torch.sin(2 * torch.pi * steps / 3))[
        None, :, None
    ]
    assert strongest_frequencies(series) == [4, 8]
    image = fold(series, 24 // 4)[0, ..., 0]
    torch.testing.assert_close(image, image[:1].expand(4, 6))
    assert fold(steps[None, :5, None], 3).flatten().tolist() == [0, 1, 2, 3, 4, 0]


@pytest.mark.parametrize(("axis", "reached"), [(1, (slice(None), 1)), (2, (2, slice(None)))])
def test_attention_runs_along_one_axis(axis, reached):
    image, expected = torch.randn(1, 3, 4, 8, requires_grad=True), torch.zeros(3, 4, dtype=torch.bool)
    (gradient,) = torch.autograd.grad(AxisAttention(axis)(image)[0, 2, 1].sum(), image)
    expected[reached] = True
    assert torch.equal(gradient[0].any(-1), expected)


@pytest.mark.parametrize("length", [1, 2, 3, 7, 13, 50])
def test_a_score_does_not_depend_on_its_batch(length):
    series = np.random.default_rng(0).normal(size=(6, length))
    network = TimeMixerNetwork(series)
    np.testing.assert_allclose(network.predict(series)[:1], network.predict(series[:1]), atol=1e-5)


def test_it_learns_a_slope_that_the_last_epoch_hides():
    curves = np.random.default_rng(0).normal(size=(300, 8))
    finals = curves[:, 4:].mean(1) - curves[:, :4].mean(1)
    assert (
        kendalltau(TimeMixer(steps=100).predict(curves[:100], finals[:100], curves[100:], 0), finals[100:])[0]
        > 0.6
    )


@pytest.mark.parametrize(
    "spell",
    [
        lambda curve: str(curve.tolist()),
        lambda curve: str(list(curve)),
        str,
        lambda curve: ",".join(map(str, curve)),
        lambda curve: ";".join(map(str, curve)).replace(".", ","),
        lambda curve: " ".join(map(str, curve)).replace(".", ","),
    ],
)
def test_a_curve_as_programs_and_people_write_it(spell):
    curves = TableFile(file=write_table(spell)).truth().measures["curve"]()
    np.testing.assert_array_equal(np.stack(curves), CURVES)


@pytest.mark.parametrize(
    ("spell", "methods", "message"),
    [
        (lambda _: "0.1 ... 0.9", ["last-epoch"], "line 2: '0.1 ... 0.9' is no curve"),
        (lambda curve: "0.5" if curve[0] < 0.5 else "50", ["last-epoch"], "Use one unit"),
        (lambda curve: str(100 * (curve[3] / 2)), ["last-epoch"], "the very accuracies"),
        (lambda curve: str(curve[3] / 2), ["last-epoch"], "the very accuracies"),
        (str, ["parzc"], "parzc reads layers"),
        (str, [{"name": "last-epoch", "epochs": 9}], "more than the 8 epochs"),
    ],
)
def test_faults(spell, methods, message, write_suite):
    with pytest.raises(harness.HarnessError, match=message):
        harness.run(write_suite(benchmarks=[write_table(spell)], methods=methods, labels=[4]))


def test_curves_are_refused_where_there_are_none_or_they_would_be_free(write_suite):
    with pytest.raises(harness.HarnessError, match="Use nb201/organamnist"):
        harness.run(write_suite(methods=["last-epoch"]))
    with pytest.raises(harness.HarnessError, match="would train every architecture"):
        harness.run(write_suite(kind="selection", methods=["last-epoch"]))
    with pytest.raises(harness.HarnessError, match="unknown method that learns"):
        harness.fit("nb201/organamnist", "timemixer")


def test_a_table_of_names_with_curves(write_suite):
    """Its accuracy follows the fourth epoch. One curve stops short."""
    file = write_table(lambda curve: " ".join(map(str, curve[: 3 if curve[0] == CURVES[0, 0] else 8])))
    methods = [
        "last-epoch",
        {"name": "timemixer", "epochs": 4, "steps": 2},
        {"name": "gp", "epochs": 4},
        "snip",
    ]
    suite = write_suite(benchmarks=[file], architectures="all", labels=[20], seeds=[0], methods=methods)
    rows = harness.run(suite, workers=1)["ranking"].set_index("method")
    early, late = rows.loc["last-epoch"], rows.loc["last-epoch[epochs=4]"]
    assert (early.epochs, early.train_seconds, late.epochs, late.train_seconds, late.failed) == (
        2,
        20,
        4,
        40,
        1,
    )
    assert early.kendall == pytest.approx(kendalltau(CURVES[:, 1], CURVES[:, 3])[0])
    assert min(late.kendall, rows.kendall["gp[epochs=4]"]) > 0.6
    mixer = rows.loc["timemixer[epochs=4, steps=2]"]
    assert mixer.kendall_change == pytest.approx(mixer.kendall - late.kendall)
    assert rows.kendall["params"] == pytest.approx(kendalltau(range(40), CURVES[:, 3])[0])
    assert set(rows.not_applicable[["snip", "flops"]]) == {"the architectures are only names"}
    assert Path("reports/latest/figures/small-own-csv-epochs.svg").exists()


def test_our_own_curves_end_near_the_tables_validation_accuracy():
    measures = BENCHMARKS["nb201/organamnist"].truth().measures
    curves, kept = np.stack(measures["curve"]()), measures["validation"]().to_numpy()
    assert np.abs(curves - kept[:, None]).min(1).max() < 0.006


@pytest.mark.parametrize(
    ("name", "file", "taus"),
    [
        ("nb201/cifar10-curves", "_clean_all_merged.csv", {1: 0.28, 5: 0.47, 12: 0.56, 25: 0.62, 50: 0.66}),
        ("metaqnn/cifar10", "metaqnn_cifar10.csv", {2: 0.66, 5: 0.84}),
    ],
)
def test_the_published_curves(name, file, taus, data_file):
    data_file(file), data_file("nats_bench.csv")
    truth = BENCHMARKS[name].truth()
    curves = np.stack(truth.measures["curve"]()[truth.accuracies.index])
    assert len(curves) == BENCHMARKS[name].size
    assert {n: round(kendalltau(curves[:, n - 1], truth.accuracies)[0], 2) for n in taus} == taus
