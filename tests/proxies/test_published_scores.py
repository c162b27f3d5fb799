"""This test compares our scores with NAS-Bench-Suite-Zero's, from other code, weights and images."""

import pytest

from harness.commands.score import score_architectures
from harness.data.images.image_sets import load_pool
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.tasks import ScoringConditions
from harness.proxies import PROXIES
from harness.spaces import SPACES

MIN_SPEARMAN = {
    "synflow": 0.99,
    "nwot": 0.97,
    "snip": 0.94,
    "grad_norm": 0.94,
    "fisher": 0.94,
    "jacov": 0.85,
}


@pytest.mark.usefixtures("data_folder")
@pytest.mark.parametrize(
    ("arch_count", "batch_size"), [(30, 32), pytest.param(200, 64, marks=pytest.mark.slow)]
)
def test_ranks_agree_with_suite_zero(expected, arch_count, batch_size):
    published = expected("nb201_suite_zero_proxies").set_index("arch_str")
    archs = draw_architectures(published.index, arch_count, seed=0, development=False)
    proxies = [PROXIES[name] for name in MIN_SPEARMAN]
    conditions = ScoringConditions.draw(SPACES["nb201"], load_pool("cifar10"), batch_size=batch_size, seed=0)
    scores = score_architectures(conditions, "cifar10", archs, proxies, workers=None, device="cpu")
    scores = scores.set_index("arch")
    assert scores.notna().all(axis=None)
    spearman = scores.corrwith(published.loc[archs, scores.columns], method="spearman")
    print(spearman.round(3).to_string())
    for name, minimum in MIN_SPEARMAN.items():
        assert spearman[name] >= minimum, name
