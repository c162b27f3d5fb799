"""These tests cover vkdnw and swap_cell, whose reference implementations are too slow for large networks."""

import cells
import pytest
import torch
from architectures import EXAMPLES
from plain_proxies import assert_equals_plain, compute
from score_checks import assert_no_value
from small_images import digits
from torch import nn

import harness
from harness.spaces.nb201 import training_network

DEAD_BRANCH = "|none~0|+|skip_connect~0|nor_conv_1x1~1|+|none~0|nor_conv_3x3~1|avg_pool_3x3~2|"


@pytest.mark.parametrize("arch", [cells.MIXED, cells.CONV_FREE, DEAD_BRANCH])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-9)])
def test_vkdnw_equals_the_definition(arch, dtype, tolerance):
    """MIXED has over 128 parameter tensors, and most of CONV_FREE's eigenvalues are zero."""
    model = training_network(arch, (8, 8, 3), 4, "paper", size=(4, 4)).to(dtype)
    assert_equals_plain(model, *digits(12, dtype, side=8), tolerance, ["vkdnw"])


def test_vkdnw_with_shared_layers_other_norms_and_changes_in_place():
    shared = nn.Conv2d(4, 4, 3, padding=1)
    body = nn.Conv2d(3, 4, 1), nn.ReLU(True), shared, nn.GroupNorm(2, 4), nn.ReLU(True), shared
    head = nn.Linear(6, 6), nn.ReLU(True), nn.LayerNorm([6, 6]), nn.Flatten(), nn.Linear(144, 3)
    model = nn.Sequential(*body, *head).double()
    assert_equals_plain(model, *digits(9, torch.float64, side=6), 1e-9, ["vkdnw"])


@pytest.mark.parametrize(
    ("layer", "classes", "reason"),
    [
        (nn.PReLU(), 3, "used outside"),
        (nn.BatchNorm1d(5, track_running_stats=False), 3, "no running statistics"),
        (nn.ReLU(), 1, "two or more logits"),
    ],
)
def test_vkdnw_gives_a_reason_where_it_has_no_meaning(layer, classes, reason):
    model = nn.Sequential(nn.Linear(4, 5), layer, nn.Linear(5, classes))
    score = harness.score_model(model, torch.randn(6, 4), torch.zeros(6).long(), "vkdnw")["vkdnw"]
    assert_no_value(score, "not applicable", reason)


def test_swap_cell_equals_its_reference_and_leaves_the_callers_generator_alone():
    model = harness.build("nds", EXAMPLES["nds"][0]).double()
    batch = digits(16, torch.float64, side=8)
    rng_state = torch.get_rng_state()
    score = harness.score_model(model, *batch, "swap_cell")["swap_cell"]
    assert torch.equal(rng_state, torch.get_rng_state())
    assert score.value == pytest.approx(compute("swap_cell", model, *batch), rel=1e-12)
