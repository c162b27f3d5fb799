"""Our scores against NAS-Bench-Suite-Zero's, which came from other code, weights and images."""

import pytest

from harness.commands.score import score_architectures
from harness.data.images.image_sets import load_pool
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.tasks import Conditions
from harness.proxies import PROXIES
from harness.spaces import SPACES

LEAST_SPEARMAN = {
    "synflow": 0.99,
    "nwot": 0.97,
    "snip": 0.94,
    "grad_norm": 0.94,
    "fisher": 0.94,
    "jacov": 0.85,
}


@pytest.mark.usefixtures("data_folder")
@pytest.mark.parametrize("count", [30, pytest.param(200, marks=pytest.mark.slow)])
def test_ranks_agree_with_suite_zero(expected, count):
    theirs = expected("nb201_suite_zero_proxies").set_index("arch_str")
    cells = draw_architectures(theirs.index, count, seed=0, development=False)
    proxies = [PROXIES[name] for name in LEAST_SPEARMAN]
    conditions = Conditions.draw(SPACES["nb201"], load_pool("cifar10"), batch_size=64, seed=0)
    ours = score_architectures(conditions, "cifar10", cells, proxies, workers=None, device="cpu").set_index(
        "arch"
    )
    assert ours.notna().all(axis=None)
    spearman = ours.corrwith(theirs.loc[cells, ours.columns], method="spearman")
    print(spearman.round(3).to_string())
    assert {name: rho for name, rho in spearman.items() if not rho >= LEAST_SPEARMAN[name]} == {}
