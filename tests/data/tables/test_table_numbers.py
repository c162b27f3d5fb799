"""These tests read the numbers of users' tables, in every spelling and unit."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from table_files import save_and_read

import harness
from harness.data.tables.scores import read_scores
from harness.data.tables.sheet import sheet_from_frame
from harness.data.tables.truth import read_truth


@pytest.mark.parametrize(
    ("fields", "delimiter", "expected"),
    [
        (['"1,234.5"', "999", "−2e-3"], ",", [1234.5, 999, -0.002]),
        (["1.234,5", "999", "1.000"], ";", [1234.5, 999, 1000]),
        (["1,234,567", "1,234", "N/A"], "\t", [1234567, 1234, np.nan]),
        (["1.234", "-inf", "0.30000000000000004"], ";", [1.234, -np.inf, 0.1 + 0.2]),
    ],
)
def test_the_decimal_mark_is_told_from_the_thousands_mark(fields, delimiter, expected):
    rows = [f"{name}{delimiter}{field}" for name, field in zip("abc", fields, strict=True)]
    scores, _ = read_scores(save_and_read("\n".join([f"arch{delimiter}x", *rows])), str, "")
    np.testing.assert_array_equal(scores.x, expected)


@pytest.mark.parametrize(
    "percents",
    [
        [0.83, 46.5],
        [0.05, 0.05, 0.03, 6.8, 91.0, 95.4],
        [0.05, 0.05, 95.4],
        [0.1, 0.12, 69.8, 76.1],
        [1.0, 73.5],
    ],
)
def test_chance_on_many_classes_is_not_taken_for_a_fraction(percents):
    frame = pd.DataFrame({"arch": list("abcdef")[: len(percents)], "acc": percents, "curve": percents})
    truth = read_truth(save_and_read(frame.to_csv(index=False)))
    assert list(truth.accuracies) == list(np.concatenate(truth.measures["curve"]().to_list())) == percents


@pytest.mark.parametrize("values", [[0.1, 0.93, 91.0, 92.0], [0.55, 88, 91, 93], [0.11, 0.12, 0.15, 94]])
def test_fractions_among_percents_are_refused_until_signs_settle_it(values):
    rows = [f"{name},{value}" for name, value in zip("abcd", values, strict=True)]
    with pytest.raises(harness.HarnessError, match=r"looks like a fraction.*percent sign"):
        read_truth(save_and_read("\n".join(["arch,acc", *rows])))
    assert list(read_truth(save_and_read("arch,acc\n" + "%\n".join([*rows, ""]))).accuracies) == values


@pytest.mark.parametrize(
    "number",
    [
        torch.tensor(91.25),
        torch.tensor([91.25], dtype=torch.float64),
        torch.tensor(45.625, requires_grad=True) * 2,
        "tensor(91.2500, device='cuda:0')",
        "tensor(9.1250e+01)",
        "tf.Tensor(91.25, shape=(), dtype=float32)",
        np.float32(91.25),
        np.array([[91.25]], np.float32),
        [np.float64(91.25)],
        (91.25,),
        Decimal("91.25"),
    ],
    ids=repr,
)
def test_a_number_is_read_as_libraries_print_it(number):
    spellings = [number] if isinstance(number, str) else [number, str(number), repr(number)]
    for field in spellings:
        fields = pd.Series(np.fromiter([field, 1.5, "tensor(nan)"], object))
        frame = pd.DataFrame({"arch": list("abc"), "x": fields})
        for sheet in (sheet_from_frame(frame, "scores"), save_and_read(f"arch;x\na;{field}\nb;1.5\nc;nan")):
            np.testing.assert_array_equal(read_scores(sheet, str, "")[0].x, [91.25, 1.5, np.nan])


def test_a_tensor_in_a_dataframe_keeps_the_digits_that_it_does_not_print():
    values = torch.tensor([0.123456789, 0.123457891], dtype=torch.float64)
    scores, _ = read_scores(
        sheet_from_frame(pd.DataFrame({"arch": ["a", "b"], "x": list(values)}), "s"), str, ""
    )
    assert list(scores.x) == values.tolist()


def test_fractions_under_a_heading_of_percents_are_named():
    truth = read_truth(save_and_read("arch,Accuracy (%)\na,0.5\nb,0.75"))
    assert list(truth.accuracies) == [50, 75]
    assert "read as fractions" in truth.notes[0]


@pytest.mark.parametrize(
    "curve",
    [
        "tensor([0.2500, 0.5000], device='cuda:0')",
        "array([0.25, 0.5 ], dtype=float32)",
        "[tensor(0.2500, grad_fn=<MeanBackward0>), np.float32(0.5)]",
        "[0.25 0.5 ]",
        '["0.25", "0.5"]',
    ],
)
def test_a_curve_is_read_as_libraries_print_it(curve):
    truth = read_truth(save_and_read(f"arch\tacc\tcurve\na\t0.5\t{curve}"))
    assert list(truth.measures["curve"]()["a"]) == [0.25, 0.5]
