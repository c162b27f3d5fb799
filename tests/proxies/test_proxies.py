"""These tests compare the engine with the reference implementations, and with values worked out by hand."""

import copy
import gc
import math
import weakref

import cells
import numpy as np
import plain_proxies
import pytest
import torch
from plain_proxies import assert_equals_plain
from score_checks import assert_no_value
from small_images import digits
from spellings import Call
from torch import nn
from torch.nn.utils import prune
from torch.utils.checkpoint import checkpoint

import harness
from harness.proxies import PROXIES
from harness.spaces.nb201 import training_network
from harness.spaces.nb201.cell import to_text

ALL_PROXIES = list(PROXIES)


def nb201_network(arch, cells_per_stage=1):
    """Build a NAS-Bench-201 network of the official width. The official depth is five cells per stage."""
    return training_network(arch, (32, 32, 3), 10, "paper", size=(16, cells_per_stage))


def score_one(model, inputs, targets, name):
    return harness.score_model(model, inputs, targets, name)[name]


@pytest.mark.parametrize(("cells_per_stage", "side"), [(1, 16), pytest.param(5, 32, marks=pytest.mark.slow)])
@pytest.mark.parametrize("arch", cells.NAMED.values(), ids=cells.NAMED)
def test_float32_equals_the_reference(arch, cells_per_stage, side):
    assert_equals_plain(nb201_network(arch, cells_per_stage), *digits(16, side=side), tolerance=1e-3)


def test_rounding_does_not_move_the_gradients_of_a_deep_network():
    """A difference in the last digit of the forward pass would flip ReLUs, and exceed this tolerance."""
    assert_equals_plain(harness.build("nb201", cells.DEEP), *digits(16), 1e-3, ["snip", "plain"])


@pytest.mark.parametrize("cells_per_stage", [1, pytest.param(5, marks=pytest.mark.slow)])
@pytest.mark.parametrize("arch", cells.NAMED.values(), ids=cells.NAMED)
def test_float64_equals_the_reference(arch, cells_per_stage):
    model = nb201_network(arch, cells_per_stage).double()
    # A shift brings unfed branches to life. A network whose output is cut off from its input gets none.
    shift_std = 0 if arch in (cells.CUT_OFF, cells.EMPTY) else 0.2
    for norm in plain_proxies.batch_norms(model):
        nn.init.normal_(norm.weight, 1, 0.2)
        nn.init.normal_(norm.bias, 0, shift_std)
    assert_equals_plain(model, *digits(5, torch.float64, side=16), tolerance=1e-8)


class IrregularNetwork(nn.Module):
    """This network has biases, groups, dilation, a layer that is used twice and one that is never used.

    With `in_place` it overwrites features, and with `view` it assumes that they are contiguous.
    """

    def __init__(self, in_place=False, view=False):
        super().__init__()
        self.in_place = in_place
        self.view = view
        self.first = nn.Conv2d(3, 6, (3, 5), stride=(2, 1), padding=(1, 2))
        self.used_twice = nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=3, bias=False)
        self.same_padding = nn.Conv2d(6, 6, 3, padding="same")
        self.unused = nn.Linear(2, 2)
        self.norm = nn.BatchNorm2d(6, affine=False)
        self.relu = nn.ReLU(inplace=in_place)
        self.pool = nn.AvgPool2d(5, 1, 2, count_include_pad=False)
        self.global_pool = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Linear(6, 10)

    def forward(self, images):
        stem = self.pool(self.relu(self.norm(self.first(images))))
        branch = self.used_twice(stem)
        features = self.relu(branch.add_(stem) if self.in_place else branch + stem)
        features = self.same_padding(torch.tanh(self.used_twice(features)))
        if self.view:
            features = features.view(len(features), -1).view(features.shape)
        return self.head(self.global_pool(features).flatten(1))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float64, 1e-9)])
@pytest.mark.parametrize("options", [{}, {"in_place": True}, {"view": True}], ids=str)
def test_an_irregular_network_equals_the_reference(options, dtype, tolerance):
    assert_equals_plain(IrregularNetwork(**options).to(dtype), *digits(12, dtype, side=10), tolerance)


class OverwritesPooling(nn.Module):
    """This network pools one tensor twice, and writes to the first result before or after the second call."""

    def __init__(self, writes_before):
        super().__init__()
        self.writes_before = writes_before
        self.convolution = nn.Conv2d(3, 4, 3)
        self.head = nn.Linear(4, 10)
        self.pool = nn.AvgPool2d(3, 1, 1, count_include_pad=False)

    def forward(self, images):
        features = self.convolution(images)
        first = self.pool(features)
        if self.writes_before:
            first.mul_(3)
        second = self.pool(features)
        if not self.writes_before:
            first.mul_(3)
        return self.head((first + second).mean((2, 3)))


@pytest.mark.parametrize("writes_before", [True, False])
def test_a_write_to_a_shared_output_is_noticed(writes_before):
    assert_equals_plain(OverwritesPooling(writes_before), *digits(4, side=8), 1e-3, ["snip", "grasp"])


def test_epe_nas_past_a_hundred_classes():
    model = harness.build("nb201", cells.CONV_FREE, 120)
    assert_equals_plain(model, *digits(16, side=8), 1e-3, ["epe_nas"])


@pytest.mark.parametrize("arch", [cells.MIXED, cells.UNFED_BRANCH], ids=["mixed", "unfed-branch"])
def test_a_score_does_not_depend_on_the_other_proxies_in_the_call(arch):
    model = nb201_network(arch)
    batch = digits(4, side=16)
    together = harness.score_model(model, *batch, ALL_PROXIES)
    in_reverse = harness.score_model(model, *batch, ALL_PROXIES[::-1])
    for name in ALL_PROXIES:
        alone = score_one(model, *batch, name)
        np.testing.assert_equal(vars(together[name]), vars(alone), name)
        np.testing.assert_equal(vars(in_reverse[name]), vars(alone), name)
        assert alone.nodes is None or alone.nodes.sum() == alone.value


def test_the_gradient_proxies_share_one_forward_pass():
    model = nb201_network(cells.MIXED)
    batch_sizes = []
    model.register_forward_hook(lambda module, inputs, output: batch_sizes.append(len(output)))
    names = ["params", "l2_norm", "plain", "grad_norm", "snip", "grasp", "fisher", "jacov", "epe_nas", "nwot"]
    scores = harness.score_model(model, *digits(4, side=8), names)
    assert {score.status for score in scores.values()} == {"ok"}
    assert batch_sizes == [2, 4]  # The survey on two images comes first.


@pytest.mark.parametrize(
    ("operations", "multiply_accumulates"),
    [
        (["none"] * 6, 7_783_040),
        (["nor_conv_3x3"] * 4 + ["nor_conv_1x1", "none"], 153_272_960),
        (["nor_conv_3x3"] * 3 + ["nor_conv_1x1", "nor_conv_1x1", "none"], 121_815_680),
    ],
)
def test_flops_are_the_official_counts(operations, multiply_accumulates):
    model = harness.build("nb201", to_text(operations))
    assert score_one(model, *digits(2), "flops").value == multiply_accumulates


def test_synflow_of_two_linear_layers_by_hand():
    model = nn.Sequential(nn.Linear(2, 1, bias=False), nn.Linear(1, 2, bias=False))
    model[0].weight.data = torch.tensor([[1.0, -2.0]])
    model[1].weight.data = torch.tensor([[-3.0], [4.0]])
    score = score_one(model, torch.zeros(2, 2), torch.tensor([0, 1]), "synflow")
    assert list(score.nodes) == [(1 + 2) * (3 + 4)] * 2


def test_synflow_exceeds_the_range_of_float32():
    model = harness.build("nb201", to_text(["nor_conv_3x3"] * 6))
    assert 100 < math.log(score_one(model, *digits(2), "synflow").value) < 120


@pytest.mark.parametrize("model", [nn.ReLU(), Call(torch.relu)], ids=["module", "function"])
def test_nwot_by_hand(model):
    inputs = torch.tensor([[1.0, 1.0, -1.0], [1.0, -1.0, 1.0]])  # They agree on one unit of three.
    score = score_one(model, inputs, torch.tensor([0, 1]), "nwot")
    assert score.value == pytest.approx(math.log(3 * 3 - 1 * 1))


@pytest.mark.parametrize("batch_size", [3, 16, 64, 65, 130])
def test_swap_counts_patterns_that_differ_in_any_one_image(batch_size):
    on_for_one_image = torch.eye(batch_size)
    always_on = torch.ones(batch_size, 1)
    never_on = torch.zeros(batch_size, 1)
    is_on = torch.cat([on_for_one_image, on_for_one_image, always_on, never_on], 1)
    score = score_one(nn.ReLU(), is_on - 0.5, torch.zeros(batch_size, dtype=int), "swap")
    assert score.value == batch_size + 2


def test_meco_of_two_channels_is_one_minus_their_correlation():
    image = torch.tensor([[[[1.0, 1], [-1, -1]], [[1, 7], [-7, -1]]]])
    assert score_one(nn.Identity(), image, torch.zeros(1, dtype=int), "meco").value == pytest.approx(0.2)


def test_an_identity_block_has_no_trainability():
    only_skip_to_output = to_text(["none", "none", "none", "skip_connect", "none", "none"])
    score = score_one(nb201_network(only_skip_to_output), *digits(4, side=8), "az_trainability")
    assert_no_value(score, "degenerate", "identity")


def test_identical_images_make_nwot_degenerate():
    images, targets = digits(4, side=8)
    images[1] = images[0]
    assert score_one(nb201_network(cells.MIXED), images, targets, "nwot").status == "degenerate"


def test_proxies_without_meaning_are_not_applicable():
    model = nn.Sequential(nn.Flatten(), nn.Linear(48, 10), nn.Tanh())
    scores = harness.score_model(model, *digits(4, side=4), ["nwot", "zen", "snip"])
    assert_no_value(scores["nwot"], "not applicable", "no ReLU")
    assert_no_value(scores["zen"], "not applicable", "pooling")
    assert scores["snip"].status == "ok"


def test_the_layers_inside_multihead_attention_give_no_wrong_number():
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model = nn.Sequential(encoder, nn.Flatten(), nn.Linear(12, 2))
    scores = harness.score_model(model, torch.randn(2, 3, 4), torch.tensor([0, 1]), ["fisher", "flops"])
    assert {score.status for score in scores.values()} == {"not applicable"}


class HalvedLinear(nn.Linear):
    def forward(self, inputs):
        return nn.functional.linear(inputs, self.weight * 0.5)


def test_flops_counts_a_layer_that_alters_its_weight():
    assert score_one(HalvedLinear(4, 2), torch.ones(2, 4), torch.arange(2), "flops").value == 8


@pytest.mark.parametrize(
    ("last_layer", "batch_size", "name", "status", "reason"),
    [
        (nn.Linear(4, 1), 4, "snip", "not applicable", "two classes"),
        (nn.Identity(), 1, "jacov", "degenerate", "only one"),
        (nn.Identity(), 1, "nwot", "degenerate", "only one"),
    ],
)
def test_a_meaningless_value_is_never_ok(last_layer, batch_size, name, status, reason):
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), last_layer)
    score = score_one(model, torch.ones(batch_size, 4), torch.zeros(batch_size, dtype=int), name)
    assert_no_value(score, status, reason)


class Checkpointed(nn.Sequential):
    def forward(self, inputs):
        return checkpoint(super().forward, inputs, use_reentrant=False)


@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.parametrizations.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        lambda layer: Checkpointed(layer, nn.BatchNorm1d(4)),
    ],
    ids=["spectral-norm", "pruned", "checkpointed"],
)
def test_layers_with_side_effects_are_left_as_they_were(wrap):
    layer = wrap(nn.Linear(4, 4))
    model = nn.Sequential(layer, nn.ReLU(), nn.Linear(4, 2))
    state_before = copy.deepcopy(model.state_dict())
    attributes_before = dict(vars(layer))
    scores = harness.score_model(model, torch.randn(6, 4), torch.arange(6) % 2, ALL_PROXIES)
    assert scores["jacov"].status == "ok"
    torch.testing.assert_close(model.state_dict(), state_before, rtol=0, atol=0)
    assert all(vars(layer)[name] is value for name, value in attributes_before.items())


def test_a_bad_target_fails_only_the_proxies_that_read_the_loss():
    images, targets = digits(4, side=8)
    scores = harness.score_model(nb201_network(cells.CONV_FREE), images, targets + 10, ["snip", "jacov"])
    assert_no_value(scores["snip"], "error", "out of bounds")
    assert scores["jacov"].status == "ok"


def test_the_model_the_batch_and_the_random_state_are_left_as_they_were():
    model = nn.Sequential(nn.ReLU(inplace=True), IrregularNetwork(), nn.Dropout()).eval()
    frozen_head = model[1].head.requires_grad_(False)
    images, targets = digits(4, side=8)
    parameters = list(model.parameters())
    before = copy.deepcopy((model.state_dict(), images, torch.get_rng_state()))

    scores = harness.score_model(model, images, targets, ALL_PROXIES)
    torch.testing.assert_close((model.state_dict(), images, torch.get_rng_state()), before, rtol=0, atol=0)
    for original, current in zip(parameters, model.parameters(), strict=True):
        assert current is original
        assert current.grad is None
    assert not any(module.training for module in model.modules())
    assert not frozen_head.weight.requires_grad
    assert not images.requires_grad

    # Neither inference mode nor MedMNIST's form of the targets changes a score.
    with torch.inference_mode():
        again = harness.score_model(model, images.clone(), targets[:, None].to(torch.uint8), ALL_PROXIES)
    assert [score.value for score in again.values()] == [score.value for score in scores.values()]


def test_nothing_outlives_the_call_even_without_the_garbage_collector():
    model = nb201_network(cells.MIXED)
    references = [weakref.ref(model)]
    model.stem[0].register_forward_hook(lambda module, inputs, output: references.append(weakref.ref(output)))
    batch = digits(2, side=16)
    gc.disable()
    try:
        harness.score_model(model, *batch, ALL_PROXIES)
        del model
        assert len(references) == 14  # These are the model, and one output for each forward pass.
        assert all(reference() is None for reference in references)
    finally:
        gc.enable()


def test_mistakes_in_the_call_are_refused():
    model = nn.Linear(2, 2)
    images, targets = digits(4)
    with pytest.raises(harness.HarnessError, match="'synflow'"):
        harness.score_model(model, images, targets, ["sinflow"])
    with pytest.raises(harness.HarnessError, match="first axis"):
        harness.score_model(model, images, targets[:3], ["snip"])
