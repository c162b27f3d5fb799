"""TransNAS-Bench-101's spaces must build the official networks.

The logits and counts here were computed with the authors' code (yawen-d/TransNASBench at 6d4231b).
"""

import numpy as np
import pytest
import torch

import harness
from harness.data.benchmarks.transnas import TASKS
from harness.data.images.image_sets import load_pool
from harness.data.tables.headers import recognise_space
from harness.experiments.sample.tasks import ScoringConditions
from harness.proxies import PROXIES
from harness.spaces import SPACES
from harness.spaces.transnas.backbone import Backbone

MICRO, MACRO = SPACES["transnas-micro"], SPACES["transnas-macro"]


@pytest.mark.parametrize(
    ("space", "arch", "official_logits"),
    [
        (MICRO, "4-41414-1_13_121", [1.5174301947399396, 0.010903048722666286, -2.27363440392942]),
        (MICRO, "4-41414-0_23_203", [1.3083539637119557, 0.9405943317898815, -0.5562088263030425]),
        (MACRO, "4-1243-basic", [2.3814306298552586, -0.3799647195220576, -1.5364125860396989]),
    ],
)
def test_the_logits_are_the_official_networks(space, arch, official_logits):
    network = space.network(arch, classes=3).double()
    for weight in network.parameters():
        positions = torch.arange(weight.numel(), dtype=torch.float64)
        weight.data = torch.sin(positions * weight.numel() ** 0.5 + 1).reshape(weight.shape)
    images = torch.cos(torch.arange(2 * 3 * 64 * 64, dtype=torch.float64) ** 1.5).reshape(2, 3, 64, 64)
    assert network(images)[0].tolist() == pytest.approx(official_logits, abs=1e-6)


def test_convolutions_start_with_kaimings_variance_for_their_fan_out():
    widening = harness.build("transnas-macro", "16-4111-basic").blocks[0].residual[0][1].weight
    assert widening.shape == (32, 16, 3, 3)
    assert widening.var().item() == pytest.approx(2 / (32 * 9), rel=0.1)


@pytest.mark.parametrize(
    ("arch", "task", "params", "flops"),
    [
        ("64-41414-1_30_321", "class_object", 13_337_963, 2_849_543_680),
        ("64-41414-1_30_321", "jigsaw", 17_908_488, 1_607_454_720),
        ("64-41414-1_30_321", "segmentsemantic", 24_323_665, 4_227_334_144),
        ("64-41414-1_30_321", "normal", 36_171_347, 4_670_881_792),
        ("64-1242-basic", "class_scene", 11_210_575, 13_578_558_976),
        ("64-1242-basic", "room_layout", 11_191_081, 13_578_539_520),
        ("64-1242-basic", "segmentsemantic", 22_210_641, 25_375_014_912),
        ("64-1242-basic", "autoencoder", 34_058_323, 37_199_806_464),
        ("64-43413-basic", "segmentsemantic", 16_705_873, 1_992_818_688),
        ("64-43413-basic", "normal", 28_553_555, 1_983_381_504),
    ],
)
def test_the_trained_networks_have_the_official_sizes(arch, task, params, flops):
    assert TASKS[task].trained_sizes(Backbone.of(arch)) == (params, flops)


@pytest.mark.parametrize(
    ("cell", "paths", "depths", "counts_3x3"),
    [
        ("3_33_333", 4, [1, 3], [1, 1, 2, 3]),
        ("3_03_120", 2, [0, 2], [1, 0, 0.5, 1]),  # The second 3 × 3 convolution leads nowhere.
        ("2_30_010", 1, [1, 1], [0, 0, 0, 0]),
    ],
)
def test_a_micro_cells_flow_describes_only_the_paths_that_reach_its_output(cell, paths, depths, counts_3x3):
    assert MICRO.flow(f"64-41414-{cell}")[-7:] == pytest.approx([np.log(paths), *depths, *counts_3x3])


def test_the_macro_space_has_the_published_number_of_architectures():
    assert len(set(MACRO.candidates([], None))) == 3256


@pytest.mark.parametrize(
    ("space", "arch", "spellings"),
    [
        (
            MICRO,
            "64-41414-0_31_203",
            ["0_31_203", "031203", (0, 3, 1, 2, 0, 3), np.array([0, 3, 1, 2, 0, 3])],
        ),
        (MACRO, "64-1242-basic", [1242, (1, 2, 4, 2, 0, 0), [1, 2, 4, 2], "'64-1242-basic'"]),
    ],
)
def test_other_spellings_are_read_but_only_the_official_one_names_its_space(space, arch, spellings):
    assert {space.canonical(str(spelling)) for spelling in spellings} == {arch}
    assert recognise_space([arch]) is space
    assert not any(space.recognises(str(spelling)) for spelling in spellings)


@pytest.mark.parametrize(
    ("space", "text", "cause"),
    [
        (MICRO, "(4, 0, 3, 1, 4, 3)", "from 0 to 3"),
        (MICRO, "31203", "six digits"),
        (MICRO, "64-1242-basic", "six digits"),
        (MICRO, "64-4141-0_31_203", "64-41414"),
        (MICRO, "128-41414-0_31_203", "width"),
        (MACRO, "7-1242-basic", "width"),
        (MACRO, "64-124-basic", "four to six"),
        (MACRO, "(1, 2, 0, 4, 2, 0)", "four to six"),
        (MACRO, "[12, 4, 2]", "four to six"),
        (MACRO, "64-4444-basic", "double the width"),
        (MACRO, "64-1122-basic", "halve the resolution"),
    ],
)
def test_a_bad_architecture_is_refused(space, text, cause):
    with pytest.raises(harness.HarnessError, match=cause):
        space.canonical(text)


@pytest.mark.parametrize(
    ("first", "second", "are_equivalent"),
    [
        ("3_00_010", "0_00_300", True),  # An inner skip connection is the identity.
        ("3_00_200", "0_00_200", True),  # The 3 × 3 convolution leads nowhere.
        ("1_00_030", "0_00_300", False),  # A skip connection from the input has weights.
    ],
)
def test_cells_are_equivalent_if_they_compute_the_same_function(first, second, are_equivalent):
    first_key, second_key = (MICRO.equivalence_key(MICRO.canonical(cell)) for cell in (first, second))
    assert (first_key == second_key) is are_equivalent


@pytest.mark.parametrize(("space", "arch"), [(MICRO, "16-41414-1_00_120"), (MACRO, "16-43413-basic")])
def test_jacov_is_not_applicable_because_its_gradient_is_rounding_noise(space, arch):
    images = torch.randn(2, 3, 64, 64, dtype=torch.float64, requires_grad=True)
    logits = harness.build(space.name, arch).double().train()(images)
    (gradient,) = torch.autograd.grad(logits.sum(), images)
    assert gradient.abs().max() < 1e-9

    conditions = ScoringConditions.draw(space, load_pool("digits"), batch_size=2, seed=0)
    scores = conditions.score(arch, (PROXIES["jacov"], PROXIES["params"]), "cpu")
    assert [score.status for score in scores.values()] == ["not applicable", "ok"]
    assert "batch norm" in conditions.score(arch, (PROXIES["epe_nas"],), "cpu")["epe_nas"].reason
