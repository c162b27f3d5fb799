"""`precision: bf16` and `skeleton: compact` for proxies."""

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
from harness.experiments.sample.settings import EXACT, Shortcuts
from harness.experiments.sample.tasks import Conditions
from harness.proxies import PROXIES
from harness.spaces import SPACES

BF16, COMPACT = Shortcuts(precision="bf16"), Shortcuts(skeleton="compact")


def conditions(shortcuts, space="nb201", size=4):
    return Conditions.draw(SPACES[space], load_pool("digits"), size, 0, shortcuts=shortcuts)


def scores(shortcuts, names):
    scored = conditions(shortcuts).score(cells.MIXED, tuple(PROXIES[name] for name in names), "cpu")
    return {name: score.value for name, score in scored.items()}


def test_bfloat16_is_near_the_exact_scores_and_leaves_the_other_passes_alone():
    near = ["snip", "grad_norm", "fisher", "nwot", "zico", "plain", "grasp", "jacov"]
    exact, cheap = (scores(its, [*near, "synflow"]) for its in (EXACT, BF16))
    assert [name for name in exact if cheap[name] == exact[name]] == ["synflow"]
    assert cheap == pytest.approx(exact, rel=0.2)


@pytest.mark.parametrize("space", [name for name, its in SPACES.items() if its.strided_stem])
def test_the_compact_skeleton_has_the_same_weights_and_a_quarter_of_the_work(space):
    arch, sizes = SPACES[space].canonical(EXAMPLES[space][0]), ("l2_norm", "flops")
    exact, compact = (
        conditions(its, space).score(arch, tuple(PROXIES[n] for n in sizes), "cpu")
        for its in (EXACT, COMPACT)
    )
    assert compact["l2_norm"].value == exact["l2_norm"].value
    assert list(4 * compact["flops"].nodes[:-1]) == list(exact["flops"].nodes[:-1])


def test_score_gives_what_the_strided_network_does(command):
    code, printed, errors = command(
        "score",
        "nb201",
        cells.MIXED,
        "--proxies=snip",
        "--skeleton=compact",
        "--batch-size=4",
        "--format=csv",
    )
    model, batch = harness.build("nb201", cells.MIXED), conditions(EXACT).batch
    model.stem[0].stride = (2, 2)
    wanted = harness.score_model(model, torch.tensor(batch.inputs), torch.tensor(batch.targets), "snip")[
        "snip"
    ]
    assert (code, pd.read_csv(io.StringIO(printed)).snip[0]) == (0, pytest.approx(wanted.value))
    assert "not the exact ones: skeleton=compact" in errors
    assert (
        "'float32' or 'bf16'"
        in command("score", "nb201", cells.MIXED, "--proxies=snip", "--precision=half")[2]
    )


def test_a_suites_keys_name_every_row_but_the_baselines(write_suite):
    methods = ["params", "parzc-dagger:snip", {"name": "nwot", "precision": "float32"}]
    (suite,) = load_suite(write_suite(methods=methods, precision="bf16", skeleton="compact"))
    both = "[precision=bf16, skeleton=compact]"
    labels = [
        "params",
        f"parzc-dagger:snip{both}",
        "nwot[skeleton=compact]",
        f"snip{both}",
        "flops",
        "random",
    ]
    assert [method.label for method in suite.methods] == labels
    with pytest.raises(harness.HarnessError, match="flops is always exact"):
        load_suite(write_suite(methods=[{"name": "flops", "skeleton": "compact"}]))
    with pytest.raises(harness.HarnessError, match="pit has no compact skeleton"):
        conditions(COMPACT, "pit")


def test_a_table_sets_the_cheaper_row_beside_the_exact_one(write_suite):
    methods = ["nwot", {"name": "nwot", "skeleton": "compact"}]
    tables = harness.run(write_suite(methods=methods, architectures=5, timed_architectures=1), out="report")
    row = tables["ranking"].set_index("method").loc["nwot[skeleton=compact]"]
    assert (row.control, row.skeleton, row.precision) == ("nwot", "compact", "float32")
    assert not tables["scores"]["nwot"].equals(tables["scores"][row.name])
    assert len(list(Path("report/figures").glob("*-cost.svg"))) == 1
    assert len({str(conditions(its).parameters) for its in (EXACT, BF16, COMPACT)}) == 3
