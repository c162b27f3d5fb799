"""A ranking or a selection names a winner only where its figures show one."""

import numpy as np
import pytest
from scipy.stats import ttest_ind

from harness.experiments.ranking.table import RankingTable
from harness.experiments.selection.table import SelectionTable
from harness.stats.interval import mean_with_interval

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
def test_a_ranking_names_a_winner_only_if_it_beats_chance_and_another_method(taus_and_p_values, words):
    counts = {"labels": 0, "n": 100, "seeds": 1, "failed": 0, "spearman": None}
    rows = [
        {"method": f"m{number}", "kendall": around(tau, 0.1), "p_against_best": p, **counts}
        for number, (tau, p) in enumerate(taus_and_p_values)
    ]
    section = RankingTable(**SAMPLE, rows=rows).section()
    assert words in section.finding
    assert ("best" in section.grids[0].marks.values()) == ("highest" in words)


def pick(mean, margin=None, failed=0):
    """Return a pick of five runs, or of one run with no interval if there is no margin."""
    if margin is None:
        return {"seeds": 1, "failed": 0, "accuracy": {"value": mean, "low": None, "high": None}}
    accuracy = around(mean, margin) | {"high": min(mean + margin, 94)}
    return {"seeds": 5, "failed": failed, "accuracy": accuracy}


def selection_section(picks, **fields):
    rows = [{"method": f"m{number}", "budget": 5, **row} for number, row in enumerate(picks)]
    return SelectionTable(**SAMPLE | fields, budgets=[5], best=94, rows=rows).section()


def marks(section):
    grid = section.grids[0]
    return {grid.rows[row][0]: mark for (row, _), mark in grid.marks.items()}


@pytest.mark.parametrize(
    ("picks", "marked", "words"),
    [
        ([pick(94, 0.1), pick(93, 0.1)], {"m0": "best"}, "m0 picks best"),
        ([pick(94, 0), pick(94, 0), pick(93, 0.1)], {"m0": "best", "m1": "best"}, "m0 and m1 pick best"),
        ([pick(94, 0), pick(94, 0)], {}, "no method is shown"),
        # The first upper end is clipped to its mean, and its margin is still 1.
        ([pick(94, 1), pick(93.5, 0.1)], {}, "no method is shown"),
        ([pick(94, 0.1, failed=3), pick(93, 0.1), pick(92, 0.1)], {"m1": "best"}, "m1 picks best"),
        # The joint margin is 0.5. A gap just beyond it is a win, unless Holm's correction raises its p-value.
        ([pick(94, 0.3), pick(93.49, 0.4)], {"m0": "best"}, "m0 picks best"),
        ([pick(94, 0.3), pick(93.49, 0.4), pick(90, 0.1)], {"m0": "best"}, "m0 picks best"),
        ([pick(94, 0.3), pick(93.49, 0.4), pick(93.49, 0.4)], {}, "no method is shown"),
        ([pick(94, 0.3), pick(93.51, 0.4), pick(90, 0.1)], {"m0": "best", "m1": "tie"}, "tied with m1"),
        # A single run among several seeds is that of a deterministic method.
        ([pick(94), pick(93.9)], {"m0": "best"}, "m0 picks best"),
        ([pick(94), pick(93.9, 0.2), pick(93, 0.2)], {"m0": "best", "m1": "tie"}, "tied with m1"),
    ],
)
def test_a_selection_names_a_winner_only_if_it_beats_another_method(picks, marked, words):
    section = selection_section(picks)
    assert marks(section) == marked
    assert words in section.finding


def test_a_selection_with_one_seed_names_no_winner():
    section = selection_section([pick(94), pick(80)], seeds=[0])
    assert marks(section) == {}
    assert "one run of m0" in section.finding


def test_a_selection_claims_no_win_that_welchs_test_would_deny():
    rng = np.random.default_rng(0)
    wins = 0
    for _ in range(40):
        runs = [rng.normal(90, 0.3, size=5), rng.normal(89, 0.8, size=5)]
        picks = [{"seeds": 5, "failed": 0, "accuracy": mean_with_interval(accuracies)} for accuracies in runs]
        if marks(selection_section(picks)):
            wins += 1
            assert ttest_ind(*runs, equal_var=False).pvalue <= 0.05
    assert 10 < wins < 40
