"""The engine against the plain implementations, and against closed forms."""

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
from small_images import digits
from torch import nn
from torch.nn.utils import prune
from torch.utils.checkpoint import checkpoint

import harness
from harness.kernels import winograd
from harness.proxies import PROXIES
from harness.spaces.nb201.cell import to_text

EVERY = list(PROXIES)


@pytest.mark.parametrize("arch", cells.NAMED.values(), ids=cells.NAMED)
def test_float32_equals_plain(arch):
    assert_equals_plain(harness.build("nb201", arch), *digits(16), tolerance=1e-3)


@pytest.mark.parametrize("arch", cells.NAMED.values(), ids=cells.NAMED)
def test_float64_equals_plain(arch):
    model = harness.build("nb201", arch).double()
    torch.manual_seed(0)
    for norm in plain_proxies.batch_norms(model):  # A shift brings unfed branches to life.
        nn.init.normal_(norm.weight, 1, 0.2)
        nn.init.normal_(norm.bias, 0, 0.2 * (arch not in (cells.CUT_OFF, cells.EMPTY)))
    assert_equals_plain(model, *digits(5, torch.float64, side=16), tolerance=1e-8)


class Awkward(nn.Module):
    """Biases, groups, dilation, a layer used twice, one never used, and optionally two bad habits."""

    def __init__(self, in_place=False, view=False):
        super().__init__()
        self.in_place, self.view = in_place, view
        self.first = nn.Conv2d(3, 6, (3, 5), stride=(2, 1), padding=(1, 2))
        self.twice = nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=3, bias=False)
        self.same = nn.Conv2d(6, 6, 3, padding="same")
        self.unused = nn.Linear(2, 2)
        self.norm, self.relu = nn.BatchNorm2d(6, affine=False), nn.ReLU(inplace=in_place)
        self.pools = nn.ModuleList([nn.AvgPool2d(5, 1, 2, count_include_pad=False), nn.AdaptiveAvgPool2d(1)])
        self.head = nn.Linear(6, 10)

    def forward(self, x):
        x = self.pools[0](self.relu(self.norm(self.first(x))))
        y = self.twice(x)
        y = self.relu(y.add_(x) if self.in_place else y + x)
        y = self.same(torch.tanh(self.twice(y)))
        if self.view:
            y = y.view(len(y), -1).view(y.shape)
        return self.head(self.pools[1](y).flatten(1))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float64, 1e-9)])
@pytest.mark.parametrize("habits", [{}, {"in_place": True}, {"view": True}], ids=str)
def test_other_networks_equal_plain(habits, dtype, tolerance):
    torch.manual_seed(0)
    assert_equals_plain(Awkward(**habits).to(dtype), *digits(12, dtype, side=10), tolerance)


class Overwrites(nn.Module):
    """Pools one tensor twice, and writes to the first result before or after the second call."""

    def __init__(self, early):
        super().__init__()
        self.early, self.conv, self.head = early, nn.Conv2d(3, 4, 3), nn.Linear(4, 10)
        self.pool = nn.AvgPool2d(3, 1, 1, count_include_pad=False)

    def forward(self, x):
        x = self.conv(x)
        first = self.pool(x).mul_(3) if self.early else self.pool(x)
        second = self.pool(x)
        return self.head(((first if self.early else first.mul_(3)) + second).mean((2, 3)))


@pytest.mark.parametrize("early", [True, False])
def test_a_write_to_a_shared_output_is_noticed(early):
    assert_equals_plain(Overwrites(early), *digits(4, side=8), 1e-3, ["snip", "grasp"])


@pytest.mark.parametrize("shape", [(2, 64, 8, 8), (3, 70, 4, 12)])
def test_winograds_adjoints_equal_autograds(shape):
    torch.manual_seed(0)
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(66, shape[1], 3, 3, dtype=torch.float64, requires_grad=True)
    y = torch.conv2d(x, weight, padding=1)
    dy = torch.randn_like(y)
    wanted = torch.autograd.grad(y, (x, weight), dy)
    torch.testing.assert_close(winograd.backward(dy, x, weight, True, True), wanted, rtol=1e-10, atol=1e-10)


def test_epe_nas_past_a_hundred_classes():
    assert_equals_plain(harness.build("nb201", cells.CONV_FREE, 120), *digits(16), 1e-3, ["epe_nas"])


@pytest.mark.parametrize("arch", [cells.MIXED, cells.UNFED_BRANCH])
def test_a_score_is_the_same_alone_and_in_any_company(arch):
    model, (x, y) = harness.build("nb201", arch), digits(4)
    together, backwards = (harness.score_model(model, x, y, names) for names in (EVERY, EVERY[::-1]))
    for name in EVERY:
        alone = harness.score_model(model, x, y, name)[name]
        np.testing.assert_equal([vars(alone)] * 2, [vars(together[name]), vars(backwards[name])], name)
        assert alone.nodes is None or alone.nodes.sum() == alone.value


def test_the_gradient_proxies_share_one_forward_pass():
    model, calls = harness.build("nb201", cells.MIXED), []
    model.register_forward_hook(lambda _, inputs, output: calls.append(len(output)))
    names = ["params", "l2_norm", "plain", "grad_norm", "snip", "grasp", "fisher", "jacov", "epe_nas", "nwot"]
    assert {score.status for score in harness.score_model(model, *digits(4), names).values()} == {"ok"}
    assert calls == [2, 4]  # The survey comes first.


@pytest.mark.parametrize(
    ("threes", "ones", "macs"), [(0, 0, 7_783_040), (4, 1, 153_272_960), (3, 2, 121_815_680)]
)
def test_flops_are_the_official_counts(threes, ones, macs):
    arch = to_text((["nor_conv_3x3"] * threes + ["nor_conv_1x1"] * ones + ["none"] * 6)[:6])
    assert harness.score_model(harness.build("nb201", arch), *digits(2), "flops")["flops"].value == macs


def test_synflow_of_two_linear_layers_by_hand():
    model = nn.Sequential(nn.Linear(2, 1, bias=False), nn.Linear(1, 2, bias=False))
    model[0].weight.data, model[1].weight.data = torch.tensor([[1.0, -2.0]]), torch.tensor([[-3.0], [4.0]])
    score = harness.score_model(model, torch.zeros(2, 2), torch.tensor([0, 1]), "synflow")["synflow"]
    assert list(score.nodes) == [(1 + 2) * (3 + 4)] * 2


def test_synflow_passes_the_range_of_float32():
    model = harness.build("nb201", to_text(["nor_conv_3x3"] * 6))
    assert 100 < math.log(harness.score_model(model, *digits(2), "synflow")["synflow"].value) < 120


def test_nwot_by_hand_and_with_a_functional_relu():
    class Functional(nn.Module):
        def forward(self, x):
            return torch.relu(x)

    x = torch.tensor([[1.0, 1.0, -1.0], [1.0, -1.0, 1.0]])  # They agree on one unit of three.
    for model in (nn.ReLU(), Functional()):
        score = harness.score_model(model, x, torch.tensor([0, 1]), "nwot")["nwot"]
        assert score.value == pytest.approx(math.log(3 * 3 - 1 * 1))


@pytest.mark.parametrize("images", [3, 16, 64, 65, 130])
def test_swap_counts_patterns_that_differ_in_any_one_image(images):
    units = torch.cat(
        [torch.eye(images), torch.eye(images), torch.ones(images, 1), torch.zeros(images, 1)], 1
    )
    score = harness.score_model(nn.ReLU(), units - 0.5, torch.zeros(images, dtype=int), "swap")["swap"]
    assert score.value == images + 2


def test_meco_of_two_channels_is_one_minus_their_correlation():
    x = torch.tensor([[[[1.0, 1], [-1, -1]], [[1, 7], [-7, -1]]]])
    assert harness.score_model(nn.Identity(), x, torch.zeros(1, dtype=int), "meco")[
        "meco"
    ].value == pytest.approx(0.2)


def test_an_identity_block_has_no_trainability():
    model = harness.build("nb201", to_text(["none"] * 3 + ["skip_connect", "none", "none"]))
    assert (
        harness.score_model(model, *digits(4), "az_trainability")["az_trainability"].reason
        == "a block is the identity"
    )


def test_identical_images_make_nwot_degenerate():
    x, y = digits(4)
    x[1] = x[0]
    assert (
        harness.score_model(harness.build("nb201", cells.MIXED), x, y, "nwot")["nwot"].status == "degenerate"
    )


def test_proxies_without_meaning_are_not_applicable():
    model = nn.Sequential(nn.Flatten(), nn.Linear(48, 10), nn.Tanh())
    scores = harness.score_model(model, *digits(4, side=4), ["nwot", "zen", "snip"])
    assert [score.status for score in scores.values()] == ["not applicable", "not applicable", "ok"]
    assert "no ReLU" in scores["nwot"].reason


def test_hidden_layers_give_no_wrong_number():
    model = nn.Sequential(
        nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), nn.Flatten(), nn.Linear(12, 2)
    )
    scores = harness.score_model(model, torch.randn(2, 3, 4), torch.tensor([0, 1]), ["fisher", "flops"])
    assert {score.status for score in scores.values()} == {"not applicable"}


class Masked(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(x, self.weight * 0.5)


def test_flops_counts_a_layer_that_alters_its_weight():
    assert harness.score_model(Masked(4, 2), torch.ones(2, 4), torch.arange(2), "flops")["flops"].value == 8


@pytest.mark.parametrize(
    ("last", "size", "name", "reason"),
    [
        (nn.Linear(4, 1), 4, "snip", "two classes"),
        (nn.Identity(), 1, "jacov", "only one"),
        (nn.Identity(), 1, "nwot", "only one"),
    ],
)
def test_a_meaningless_value_is_never_ok(last, size, name, reason):
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), last)
    score = harness.score_model(model, torch.ones(size, 4), torch.zeros(size, dtype=int), name)[name]
    assert math.isnan(score.value)
    assert reason in score.reason


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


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
    model = nn.Sequential(wrap(nn.Linear(4, 4)), nn.ReLU(), nn.Linear(4, 2))
    state, attributes = copy.deepcopy(model.state_dict()), dict(vars(model[0]))
    assert harness.score_model(model, torch.randn(6, 4), torch.arange(6) % 2, EVERY)["jacov"].status == "ok"
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert all(vars(model[0])[name] is value for name, value in attributes.items())


def test_a_bad_target_costs_only_the_proxies_that_read_the_loss():
    x, y = digits(4)
    scores = harness.score_model(harness.build("nb201", cells.CONV_FREE), x, y + 10, ["snip", "jacov"])
    assert [score.status for score in scores.values()] == ["error", "ok"]
    assert "out of bounds" in scores["snip"].reason


def test_the_model_the_batch_and_the_random_stream_are_left_as_they_were():
    model = nn.Sequential(nn.ReLU(inplace=True), Awkward(), nn.Dropout()).eval()
    model[1].head.requires_grad_(False)
    x, y = digits(4, side=8)
    parameters, before = (
        list(model.parameters()),
        copy.deepcopy((model.state_dict(), x, torch.get_rng_state())),
    )
    first = harness.score_model(model, x, y, EVERY)
    torch.testing.assert_close((model.state_dict(), x, torch.get_rng_state()), before, rtol=0, atol=0)
    assert all(p is q and p.grad is None for p, q in zip(parameters, model.parameters(), strict=True))
    assert not any(module.training for module in model.modules())
    assert not (model[1].head.weight.requires_grad or x.requires_grad)
    with torch.inference_mode():
        again = harness.score_model(model, x.clone(), y[:, None].to(torch.uint8), EVERY)
    assert [score.value for score in again.values()] == [score.value for score in first.values()]


def test_nothing_outlives_the_call_even_without_the_garbage_collector():
    model, tensors = harness.build("nb201", cells.MIXED), []
    model.stem[0].register_forward_hook(lambda _, __, output: tensors.append(weakref.ref(output)))
    batch = digits(2)
    gc.disable()
    try:
        harness.score_model(model, *batch, EVERY)
        tensors.append(weakref.ref(model))
        del model
        assert [tensor() is None for tensor in tensors] == [True] * 14
    finally:
        gc.enable()


def test_mistakes_in_the_call_are_refused():
    model, (x, y) = nn.Linear(2, 2), digits(4)
    with pytest.raises(harness.HarnessError, match="Did you mean 'synflow'"):
        harness.score_model(model, x, y, ["sinflow"])
    with pytest.raises(harness.HarnessError, match="first axis"):
        harness.score_model(model, x, y[:3], ["snip"])
