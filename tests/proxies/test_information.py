"""vkdnw and swap_cell."""

import cells
import pytest
import torch
from architectures import EXAMPLES
from plain_proxies import assert_equals_plain
from small_images import digits
from torch import nn

import harness
from harness.spaces.nb201 import sized_network

DEAD_BRANCH = "|none~0|+|skip_connect~0|nor_conv_1x1~1|+|none~0|nor_conv_3x3~1|avg_pool_3x3~2|"


@pytest.mark.parametrize("cell", [cells.MIXED, cells.CONV_FREE, DEAD_BRANCH])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_vkdnw_equals_the_definition(cell, dtype):
    """The first has over 128 parameters, and the second's spectrum is mostly zeros."""
    model = sized_network(cell, (8, 8, 3), 4, "paper", size=(4, 4)).to(dtype)
    tolerance = 1e-9 if dtype is torch.float64 else 1e-5
    assert_equals_plain(model, *digits(12, dtype, side=8), tolerance, ["vkdnw"])


def test_vkdnw_with_shared_layers_other_norms_and_changes_in_place():
    shared = nn.Conv2d(4, 4, 3, padding=1)
    body = nn.Conv2d(3, 4, 1), nn.ReLU(True), shared, nn.GroupNorm(2, 4), nn.ReLU(True), shared
    head = nn.Linear(6, 6), nn.ReLU(True), nn.LayerNorm([6, 6]), nn.Flatten(), nn.Linear(144, 3)
    assert_equals_plain(
        nn.Sequential(*body, *head).double(), *digits(9, torch.float64, side=6), 1e-9, ["vkdnw"]
    )


@pytest.mark.parametrize(
    ("layer", "outputs", "reason"),
    [
        (nn.PReLU(), 3, "used outside"),
        (nn.BatchNorm1d(5, track_running_stats=False), 3, "no running statistics"),
        (nn.ReLU(), 1, "two or more logits"),
    ],
)
def test_vkdnw_says_where_it_would_be_hollow(layer, outputs, reason):
    model = nn.Sequential(nn.Linear(4, 5), layer, nn.Linear(5, outputs))
    score = harness.score_model(model, torch.randn(6, 4), torch.zeros(6).long(), "vkdnw")["vkdnw"]
    assert (score.status, reason in score.reason) == ("not applicable", True)


def test_swap_cell_equals_its_twin_and_leaves_the_callers_generator_alone():
    model, batch = harness.build("nds", EXAMPLES["nds"][0]).double(), digits(16, torch.float64, side=8)
    before = torch.get_rng_state()
    assert harness.score_model(model, *batch, "swap_cell")["swap_cell"].status == "ok"
    assert torch.equal(before, torch.get_rng_state())
    assert_equals_plain(model, *batch, tolerance=1e-12, names=["swap_cell"])
