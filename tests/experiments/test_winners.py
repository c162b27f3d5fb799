"""A ranking or a selection names a winner only where its figures show one."""

import pytest

from harness.experiments.ranking.table import RankingTable
from harness.experiments.selection.table import SelectionTable

SAMPLE = {"suite": "s", "benchmark": "b", "architectures": 100, "population": 100, "seeds": [0, 1]}
SAMPLE |= {"truth": "", "truth_checksum": "", "classes": 10, "notes": []}


def around(value, margin):
    return {"value": value, "low": value - margin, "high": value + margin}


@pytest.mark.parametrize(
    ("taus_and_p_values", "words"),
    [
        ([(0.6, 1), (0.1, 0.001)], "m0 has the highest τ"),
        ([(0.6, 1), (0.6, 1), (0.1, 0.001)], "m0 and m1 share the highest τ"),
        ([(0.6, 1), (0.55, 0.4)], "no method is shown to rank better than another"),
        ([(0.05, 1), (-0.5, 0.001)], "no method is shown to rank better than chance"),
    ],
)
def test_in_a_ranking(taus_and_p_values, words):
    counts = {"labels": 0, "n": 100, "seeds": 1, "failed": 0, "spearman": None}
    rows = [
        {"method": f"m{number}", "kendall": around(tau, 0.1), "p_against_best": p, **counts}
        for number, (tau, p) in enumerate(taus_and_p_values)
    ]
    section = RankingTable(**SAMPLE, rows=rows).section()
    assert words in section.finding
    assert ("best" in section.grids[0].marks.values()) == ("highest" in words)


@pytest.mark.parametrize(
    ("picks", "words"),
    [
        ([(94, 0.1, 0), (93, 0.1, 0)], "m0 picks best"),
        ([(94, 0, 0), (94, 0, 0), (93, 0.1, 0)], "m0 and m1 pick best"),
        ([(94, 0, 0), (94, 0, 0)], "no method is shown"),
        ([(94, 1, 0), (93.5, 1, 0)], "no method is shown"),
        ([(94, 0.1, 3), (93, 0.1, 0), (92, 0.1, 0)], "m1 picks best"),
    ],
)
def test_in_a_selection(picks, words):
    rows = [
        {"method": f"m{number}", "budget": 5, "seeds": 5, "failed": failed, "accuracy": around(mean, margin)}
        for number, (mean, margin, failed) in enumerate(picks)
    ]
    section = SelectionTable(**SAMPLE, budgets=[5], best=94, rows=rows).section()
    assert words in section.finding
    assert ("best" in section.grids[0].marks.values()) == ("best" in words)
