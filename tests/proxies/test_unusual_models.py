"""Networks on which a careless pass gives a wrong number, each beside a twin that is written plainly."""

import copy

import plain_proxies
import pytest
import torch
from spellings import Call
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.nn.utils import parametrizations, prune

import harness
from harness.proxies import PROXIES

X = torch.randn(8, 3, 8, 8, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
Y = torch.arange(8) % 3
SIGNAL = [
    "plain",
    "grad_norm",
    "snip",
    "grasp",
    "fisher",
    "synflow",
    "synflow_bn",
    "zico",
    "jacov",
    "epe_nas",
]


def network(*middle, convolution=nn.Conv2d, head=(), end=()):
    torch.manual_seed(0)
    body = (
        convolution(3, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        *middle,
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    return nn.Sequential(*body, *head, nn.Linear(4, 3), *end).double()


def scores(model, names=tuple(PROXIES), **options):
    return harness.score_model(model, X, Y, names, **options)


def values(model, names=tuple(PROXIES), **options):
    return {
        name: its.value if its.status == "ok" else its.status
        for name, its in scores(model, names, **options).items()
    }


class Standardised(nn.Conv2d):
    def forward(self, x):
        mean, variance = self.weight.mean((1, 2, 3), True), self.weight.var((1, 2, 3), False, True)
        return self._conv_forward(x, (self.weight - mean) / (variance + 1e-5).sqrt(), self.bias)


class ByBatchNorm(nn.Conv2d):
    def forward(self, x):
        weight = functional.batch_norm(self.weight.reshape(1, 4, -1), None, None, training=True, momentum=0.0)
        return self._conv_forward(x, weight.reshape_as(self.weight), self.bias)


def test_batch_norm_on_a_weight_is_no_layer():
    assert values(network(convolution=ByBatchNorm)) == pytest.approx(
        values(network(convolution=Standardised))
    )
    plain_proxies.assert_equals_plain(
        network(convolution=ByBatchNorm), X, Y, 1e-6, ["synflow", "fisher", "flops"]
    )


@pytest.mark.parametrize(
    "norm",
    [
        lambda x: functional.batch_norm(x, None, None, training=True),
        lambda x: torch.batch_norm(x, None, None, None, None, True, 0.1, 1e-5, False),
    ],
)
def test_batch_norm_on_features_is_one_however_it_is_called(norm):
    assert values(network(Call(norm)), "synflow") == values(network(), "synflow")


@pytest.mark.parametrize("rectify", [torch.relu, lambda w: w.clamp(min=0)])
@pytest.mark.parametrize("shape", [(2,), (8, 5)])
def test_a_rectifier_on_a_weight_has_no_units(rectify, shape):
    gate = Call(lambda x: x * rectify(gate.mix).sum())
    gate.mix = nn.Parameter(torch.linspace(-1, 1, torch.Size(shape).numel()).view(shape))
    assert values(network(gate), ["nwot", "swap"]) == values(network(), ["nwot", "swap"])


@pytest.mark.parametrize(
    "end", [nn.Softmax(1), nn.LogSoftmax(1), nn.Sigmoid(), Call(lambda x: x.log_softmax(-1))]
)
def test_a_last_softmax_is_looked_through(end):
    assert values(network(end=[end])) == pytest.approx(values(network()))


@pytest.mark.parametrize(
    "end",
    [
        lambda x: x.sigmoid().view(-1, 3),
        torch.sigmoid_,
        torch.special.expit,
        functional.logsigmoid,
        lambda x: x.t().softmax(0).t()[:, :],
    ],
)
def test_so_is_one_that_is_rearranged_or_spelt_otherwise(end):
    assert values(network(end=[Call(end)]), SIGNAL) == pytest.approx(values(network(), SIGNAL))


def test_a_loss_of_ones_own_still_gets_the_output():
    logs = values(network(end=[nn.LogSoftmax(1)]), loss=nn.NLLLoss())
    assert logs == pytest.approx(values(network()))


@pytest.mark.parametrize(
    "end",
    [
        lambda x: x - x.logsumexp(1, True),
        lambda x: x.exp() / x.exp().sum(1, True),
        lambda x: (x.softmax(1) + 1e-3).log(),
    ],
)
def test_a_softmax_written_out_gives_a_reason(end):
    for score in scores(network(end=[Call(end)]), ["jacov", "synflow"]).values():
        assert (score.status, "softmax" in score.reason) == ("not applicable", True)


@pytest.mark.parametrize("layer", [0, 1, 5])
def test_a_layer_of_zeros_is_named(layer):
    model = network()
    nn.init.zeros_(model[layer].weight)
    for score in scores(model, SIGNAL).values():
        assert (score.status, f"layer {layer} starts at zero" in score.reason) == ("degenerate", True)


def test_a_zero_head_is_named_beside_other_outputs_and_zeros():
    body, model = network(), Call(lambda x: (body[-1](features := body[:-1](x)), features))
    model.body, model.unused = body, nn.Linear(2, 2)
    for layer in (body[-1], model.unused):
        nn.init.zeros_(layer.weight)
    assert "layer body.5 starts at zero" in scores(model, "snip")["snip"].reason


def test_an_output_without_a_gradient_gives_a_reason():
    for score in scores(network(end=[Call(torch.detach)]), ["snip", "synflow"]).values():
        assert "detach()" in score.reason


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_jacobian_that_is_only_rounding_is_no_score(dtype):
    for score in scores(network(head=[nn.BatchNorm1d(4)]).to(dtype), ["jacov", "epe_nas"]).values():
        assert (score.status, "fixes the sum" in score.reason) == ("degenerate", True)


def test_synflow_leaves_a_mask_its_sign():
    masked = Call(lambda x: x * masked.mask.exp())
    masked.register_buffer("mask", torch.tensor(-2.0), persistent=False)
    assert values(network(masked), "synflow") == values(
        network(Call(lambda x: x * torch.tensor(-2.0).double().exp())), "synflow"
    )


def test_a_residual_branch_of_zeros_is_scored():
    class Residual(nn.Conv2d):
        def forward(self, x):
            return x + super().forward(x)

    nn.init.zeros_((block := Residual(4, 4, 1)).weight)
    plain_proxies.assert_equals_plain(network(block), X, Y, 1e-6, ["snip", "synflow", "jacov"])


def tokenwise(arrange, restore):
    """Its middle is the same function of each of the 64 positions, however they are arranged."""
    torch.manual_seed(1)
    inner = nn.Linear(4, 4), nn.ReLU()
    return network(
        Call(lambda x: arrange(x.flatten(2).mT)), *inner, Call(lambda x: restore(x).mT.unflatten(2, (8, 8)))
    )


BY_IMAGE = ["fisher", "nwot", "swap"]


@pytest.mark.parametrize("shape", [(-1, 16, 4), (-1, 8, 4), (-1, 4)])
def test_windows_in_the_batch_are_summed_by_image(shape):
    folded = tokenwise(lambda x: x.reshape(shape), lambda x: x.reshape(-1, 64, 4))
    assert values(folded, BY_IMAGE) == pytest.approx(values(tokenwise(torch.clone, torch.clone), BY_IMAGE))


@pytest.mark.parametrize("tokens", [64, 8])
def test_tokens_before_the_batch_give_a_reason(tokens):
    model = tokenwise(
        lambda x: x[:, :tokens].transpose(0, 1), lambda x: x.transpose(0, 1).repeat(1, 64 // tokens, 1)
    )
    for score in scores(model, BY_IMAGE).values():
        assert (score.status, "layer 4 does not have the batch" in score.reason) == ("not applicable", True)


@pytest.mark.parametrize(
    ("parts", "position"),
    [
        ({"head": [nn.BatchNorm1d(4)]}, 5),
        ({"head": [nn.Unflatten(1, (4, 1, 1)), nn.BatchNorm2d(4), nn.Flatten()]}, 6),
    ],
)
def test_a_batch_norm_that_sees_one_value_uses_its_running_statistics(parts, position):
    model = network(**parts)
    twin = copy.deepcopy(model)
    twin[position] = Call(lambda x: x / (1 + 1e-5) ** 0.5)
    assert values(model, ["meco", "synflow_bn"]) == pytest.approx(values(twin, ["meco", "synflow_bn"]))
    assert "raise the batch size" in harness.score_model(model, X[:2], Y[:2], "zico")["zico"].reason


def test_a_flow_that_dies_on_a_tiny_map_is_no_score():
    corner = Call(lambda x: x[..., :1, :1])  # Padding leaves it below the mean, and the ReLU cuts it off.
    assert "larger images" in scores(network(corner, nn.BatchNorm2d(4)), "synflow_bn")["synflow_bn"].reason


def test_nor_is_a_flow_that_a_last_batch_norm_cancels():
    assert "use synflow" in scores(network(nn.BatchNorm2d(4)), "synflow_bn")["synflow_bn"].reason


@pytest.mark.parametrize("inplace", [False, True])
def test_grasp_passes_through_hardsigmoid(inplace):
    twin = network(Call(lambda x: 3 * x - 2), Call(lambda x: (x.clamp(-3, 3) + 3) / 6))
    model = network(Call(lambda x: 3 * x - 2), nn.Hardsigmoid(inplace))
    assert values(model) | {"meco": 0} == pytest.approx(values(twin) | {"meco": 0})
    plain_proxies.assert_equals_plain(twin, X, Y, 1e-6, ["grasp"])


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        return 3 * ctx.saved_tensors[0] ** 2 * dy


@pytest.mark.parametrize("function", [Cube.apply, torch.ops.aten.hardsigmoid])
def test_grasp_says_where_there_is_no_second_derivative(function):
    snip, grasp = scores(network(Call(function)), ["snip", "grasp"]).values()
    assert (snip.status, grasp.status, "second derivative" in grasp.reason) == ("ok", "not applicable", True)


@pytest.mark.parametrize(
    ("change", "more"),
    [
        (parametrizations.weight_norm, 4),
        (parametrizations.spectral_norm, 0),
        (lambda layer: prune.l1_unstructured(layer, "weight", 0.5), 0),
    ],
)
def test_reparametrised_weights_are_counted(change, more):
    change((model := network())[0])
    assert values(model, ["params", "flops"]) == {"params": 112 + 8 + 15 + more, "flops": 27 * 4 * 64 + 12}
    assert "remove_parametrizations" in scores(model, "snip")["snip"].reason


def test_a_computed_weight_is_no_feature_map_and_a_computed_bias_no_crash():
    parametrizations.weight_norm((model := network())[0])
    assert values(model, "meco") == pytest.approx(values(network(), "meco"))
    prune.identity((model := network())[0], "bias")
    assert "prune.remove" in scores(model, "zen")["zen"].reason


def test_the_default_type_changes_no_score(request):
    usual = values(model := network().float())
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    assert values(model) == usual


@pytest.mark.parametrize("product", [lambda x: x @ x.mT, lambda x: torch.einsum("bchw,bcgw->bchg", x, x)])
def test_flops_counts_attention_that_is_written_out(product):
    assert values(network(Call(product)), "flops")["flops"] == 27 * 4 * 64 + 12 + 4 * 8**3


def test_zen_takes_no_inner_pooling_for_the_last():
    excite = Call(lambda x: x * x.mean((2, 3), True).sigmoid())
    model = nn.Sequential(nn.Conv2d(3, 4, 1), excite, nn.Conv2d(4, 1, 1), nn.Flatten(), nn.Linear(64, 3))
    assert values(model, "zen") == {"zen": "not applicable"}
