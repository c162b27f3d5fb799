"""These tests cover the cheaper ways to compute proxies: `precision: bf16` and `skeleton: compact`."""

import io
from pathlib import Path

import cells
import pandas as pd
import pytest
import torch
from architectures import EXAMPLES

import harness
from harness.commands.loading import load_suite
from harness.data.images.image_sets import load_pool
from harness.experiments.ranking import scatters
from harness.experiments.sample.settings import EXACT, Shortcuts
from harness.experiments.sample.tasks import ScoringConditions
from harness.proxies import PROXIES
from harness.spaces import SPACES

BF16 = Shortcuts(precision="bf16")
COMPACT = Shortcuts(skeleton="compact")


def conditions(shortcuts, space="nb201", size=4):
    return ScoringConditions.draw(SPACES[space], load_pool("digits"), size, 0, shortcuts=shortcuts)


def score(shortcuts, proxy_names, space="nb201", arch=cells.MIXED):
    proxies = tuple(PROXIES[name] for name in proxy_names)
    return conditions(shortcuts, space).score(arch, proxies, "cpu")


def test_bfloat16_is_near_the_exact_scores_and_leaves_the_other_passes_alone():
    names = ["snip", "grad_norm", "fisher", "nwot", "zico", "plain", "grasp", "jacov", "synflow"]
    exact = {name: result.value for name, result in score(EXACT, names).items()}
    cheap = {name: result.value for name, result in score(BF16, names).items()}
    assert [name for name in names if cheap[name] == exact[name]] == ["synflow"]
    assert cheap == pytest.approx(exact, rel=0.2)


@pytest.mark.parametrize("space", [name for name, space in SPACES.items() if space.allows_strided_stem])
def test_the_compact_skeleton_has_the_same_weights_and_a_quarter_of_the_work(space):
    arch = SPACES[space].canonical(EXAMPLES[space][0])
    exact = score(EXACT, ["l2_norm", "flops"], space, arch)
    compact = score(COMPACT, ["l2_norm", "flops"], space, arch)
    assert compact["l2_norm"].value == exact["l2_norm"].value
    assert list(4 * compact["flops"].nodes[:-1]) == list(exact["flops"].nodes[:-1])


def test_score_gives_what_the_strided_network_does(command):
    arguments = ["score", "nb201", cells.MIXED, "--proxies=snip"]
    code, printed, errors = command(*arguments, "--skeleton=compact", "--batch-size=4", "--format=csv")
    model = harness.build("nb201", cells.MIXED)
    model.stem[0].stride = (2, 2)
    batch = conditions(EXACT).batch
    expected = harness.score_model(model, torch.tensor(batch.inputs), torch.tensor(batch.targets), "snip")
    assert code == 0
    assert pd.read_csv(io.StringIO(printed)).snip[0] == pytest.approx(expected["snip"].value)
    assert "exact" in errors
    assert "skeleton=compact" in errors

    _, _, errors = command(*arguments, "--precision=half")
    assert "'float32' or 'bf16'" in errors


def test_a_suites_keys_name_every_row_but_the_baselines(write_suite):
    methods = ["params", "parzc-dagger:snip", {"name": "nwot", "precision": "float32"}]
    (suite,) = load_suite(write_suite(methods=methods, precision="bf16", skeleton="compact"))
    both = "[precision=bf16, skeleton=compact]"
    display_names = [
        "params",
        f"parzc-dagger:snip{both}",
        "nwot[skeleton=compact]",
        f"snip{both}",
        "flops",
        "random",
    ]
    assert [method.label for method in suite.methods] == display_names
    with pytest.raises(harness.HarnessError, match="flops is always exact"):
        load_suite(write_suite(methods=[{"name": "flops", "skeleton": "compact"}]))
    with pytest.raises(harness.HarnessError, match="pit has no compact skeleton"):
        conditions(COMPACT, "pit")


def test_a_table_sets_the_cheaper_row_beside_the_exact_one(write_suite, monkeypatch):
    monkeypatch.setattr(scatters, "draw", lambda table, stem: [])  # They are slow, and tested elsewhere.
    methods = ["nwot", {"name": "nwot", "skeleton": "compact"}]
    tables = harness.run(write_suite(methods=methods, architectures=5, timed_architectures=1), out="report")
    row = tables["ranking"].set_index("method").loc["nwot[skeleton=compact]"]
    assert (row.control, row.skeleton, row.precision) == ("nwot", "compact", "float32")
    assert not tables["scores"]["nwot"].equals(tables["scores"][row.name])
    assert len(list(Path("report/figures").glob("*-cost.svg"))) == 1


def test_each_shortcut_has_separate_stored_results():
    assert len({str(conditions(shortcuts).parameters) for shortcuts in (EXACT, BF16, COMPACT)}) == 3
