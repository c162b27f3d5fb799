"""Two ways to write one function get the same score from every proxy, or a reason."""

import copy
import random

import plain_proxies
import pytest
import spellings
import torch
from spellings import Call, plain_network, rewritten, spellings_of
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

import harness
from harness.kernels.convolution import Convolution
from harness.proxies import PROXIES

X = torch.randn(12, 3, 6, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
Y = torch.arange(12) % 3
EVERY = [name for name in PROXIES if name not in ("dss", "swap_cell")]


def score(model, names=EVERY, x=X, y=Y, **options):
    return harness.score_model(model, x, y, names, **options)


def refusals(scores, wanted):
    """The names of the proxies that gave a reason. Each of the others must have the wanted value."""
    for name, found in scores.items():
        if found.status == "ok":
            assert found.value == pytest.approx(wanted[name].value, rel=1e-6, abs=1e-10), name
        else:
            assert (found.status, bool(found.reason)) == ("not applicable", True), (name, found.reason)
            assert "Error" not in found.reason, name
    return {name for name, found in scores.items() if found.status != "ok"}


@pytest.fixture(scope="module")
def plain_scores():
    scores = score(plain_network())
    assert {found.status for found in scores.values()} == {"ok"}
    return scores


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture_of_spellings_gives_the_same_scores_or_reasons(seed):
    draw = random.Random(seed)
    activation = draw.choice(list(spellings.ACTIVATIONS))
    network, ways = plain_network(activation, seed), spellings_of(activation)
    choices = {part: draw.choice(list(ways[part])) for part in draw.sample(list(ways), 3)}
    # weight_norm really has more parameters.
    names = [name for name in EVERY if name != "params" or "weight_norm" not in choices.values()]
    other = rewritten(network, choices)
    before = copy.deepcopy(other.state_dict())
    assert "flops" not in refusals(score(other, names), score(network, names)), choices
    torch.testing.assert_close(other.state_dict(), before, rtol=0, atol=0)


REDRAWING = {"zen", "az_expressivity", "az_progressivity", "az_trainability", "vkdnw"}
OF_LOGITS = {"synflow", "synflow_bn", "jacov", "epe_nas", "vkdnw"}
OF_ACTIVATIONS = {"nwot", "swap", "meco"}
OF_LOSS = {"plain", "grad_norm", "snip", "grasp", "fisher", "zico"}


@pytest.mark.parametrize(
    ("choices", "refused"),
    [
        ({"blocks.0.convolution": "loose", "blocks.0.norm": "loose", "head": "loose"}, {"meco"}),
        ({"blocks.0.convolution": "functional", "blocks.0.norm": "torch"}, {"meco"}),
        ({"blocks.0.convolution": "closure", "blocks.0.activation": "custom", "pooling": "window"}, set()),
        ({"blocks.0.convolution": "hook", "blocks.0.activation": "assigned", "end": "sigmoid"}, set()),
        ({"blocks.0.convolution": "parallel", "blocks.1": "checkpoint"}, set()),
        ({"blocks.1": "reentrant checkpoint", "blocks.0.activation": "in place"}, set()),
        ({"blocks.0.convolution": "separate bias"}, {"fisher", "meco", "vkdnw"}),
        ({"blocks.0.convolution": "vmap"}, {"fisher", "synflow", "synflow_bn", *OF_ACTIVATIONS, *REDRAWING}),
        ({"head": "einsum"}, {"fisher", "meco", *REDRAWING}),
        ({"head": "broadcast"}, {"fisher", "meco", *REDRAWING}),
        ({"blocks.0.norm": "by hand"}, {"synflow", "synflow_bn", "meco", *REDRAWING}),
        ({"blocks.0.activation": "absolute", "pooling": "twice"}, {"nwot", "swap", "zen"}),
        ({"blocks.0.activation": "negated"}, {"nwot", "swap"}),
        ({"end": "sigmoid by exp"}, OF_LOGITS | OF_LOSS),
        ({"end": "sigmoid by tanh"}, OF_LOGITS | OF_LOSS),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_only_the_proxies_that_need_a_hidden_structure_give_a_reason(choices, refused, plain_scores):
    assert refusals(score(rewritten(plain_network(), choices)), plain_scores) == refused


@pytest.mark.parametrize(
    ("activation", "spelling", "refused"),
    [
        (nn.SiLU, "custom", {"grasp", "swap"}),
        (nn.GELU, "erf", {"swap"}),
        (nn.LeakyReLU, "maximum", {"nwot", "swap"}),
        (nn.Hardswish, "relu6", {"nwot", "swap"}),
    ],
)
def test_an_activation_written_by_hand_is_never_miscounted(activation, spelling, refused):
    network, names = plain_network(activation), ["snip", "grasp", "nwot", "swap"]
    other = rewritten(network, {"blocks.0.activation": spelling})
    assert refusals(score(other, names), score(network, names)) == refused


@pytest.mark.parametrize(
    ("before", "rectify"),
    [
        (nn.Identity(), lambda x: torch.stack([x, torch.zeros_like(x)]).amax(0)),
        (nn.Identity(), lambda x: functional.elu(x, alpha=0.0)),
        (nn.ReLU(), lambda x: torch.max(x, torch.zeros_like(x))),
        (nn.ReLU(), lambda x: x * (x > 0).to(x.dtype)),
        (nn.Sigmoid(), lambda x: torch.where(x > 0, x, 0)),
        (nn.ReLU(), lambda x: x.clone().masked_fill_(x < 0, 0)),
    ],
)
def test_a_rectifier_that_cannot_be_counted_gives_a_reason(before, rectify):
    layers = [nn.Conv2d(3, 4, 1), nn.ReLU(), nn.Conv2d(4, 4, 1), before, Call(rectify), nn.Flatten()]
    for found in score(nn.Sequential(*layers, nn.Linear(144, 3)), ["nwot", "swap"]).values():
        assert (found.status, "written out" in found.reason) == ("not applicable", True)


def test_a_zero_operation_beside_a_relu_hides_no_rectifier(plain_scores):
    network = plain_network()
    network.stem[2] = Call(lambda x: x.relu() + x.mul(0.0))
    assert refusals(score(network, ["nwot", "swap"]), plain_scores) == set()


def compile_parts(network):
    network.blocks = torch.compile(network.blocks, backend="eager")
    network.stem.compile(backend="eager")
    return network


@pytest.mark.parametrize(
    "wrap", [lambda network: torch.compile(network, backend="eager"), compile_parts, nn.DataParallel]
)
def test_a_wrapper_has_the_scores_of_the_module_inside(wrap, plain_scores):
    assert refusals(score(wrap(plain_network())), plain_scores) == set()


class TwoHeads(nn.Module):
    """Like GoogLeNet, it returns its auxiliary logits in training only."""

    def __init__(self, auxiliary_first=False):
        super().__init__()
        self.main, self.auxiliary_first = plain_network(), auxiliary_first
        self.auxiliary = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)).double()

    def forward(self, x):
        early = self.main.stem(x)
        auxiliary = self.auxiliary(early) if self.auxiliary_first else None
        logits = self.main.head(self.main.pooling(self.main.blocks(early)).flatten(1))
        if not self.training:
            return logits
        return logits, self.auxiliary(early) if auxiliary is None else auxiliary


def test_the_order_of_the_heads_changes_no_score():
    names = ["zen", "snip", "nwot", "jacov"]
    last, first = (score(TwoHeads(order), names, output=0) for order in (False, True))
    assert refusals(last, first) == set()
    assert score(TwoHeads(), "zen", output=1)["zen"].value != last["zen"].value
    assert "`output`" in score(TwoHeads(), "zen")["zen"].reason


@pytest.mark.parametrize("output", [0, lambda parts: parts[0]])
def test_a_tuple_in_training_may_be_a_tensor_in_evaluation(output):
    scores = score(TwoHeads(), ["flops", "vkdnw"], output=output)
    assert scores["flops"].value == 36 * 4 * 9 * (3 + 4 + 4) + 12
    assert scores["vkdnw"].value == pytest.approx(plain_proxies.compute("vkdnw", TwoHeads(), X, Y))


def test_the_main_head_never_stands_in_for_the_auxiliary_one():
    assert "evaluation mode" in score(TwoHeads(), "vkdnw", output=1)["vkdnw"].reason


def test_logits_are_found_inside_a_nested_output(plain_scores):
    network = plain_network()
    nested = Call(lambda x: (x * 2, [network(x)]))
    nested.network = network
    assert refusals(score(nested, ["snip", "jacov"]), plain_scores) == set()


def test_a_stage_that_train_freezes_is_scored():
    class Frozen(spellings.Network):
        def train(self, mode=True):
            super().train(mode)
            self.stem.requires_grad_(False)
            return self

    torch.manual_seed(0)
    model = Frozen(nn.ReLU).double().eval().requires_grad_()
    assert refusals(score(model), score(plain_network())) == set()
    assert all(parameter.requires_grad for parameter in model.parameters())


def language_model(vocabulary):
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(vocabulary, 4), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, vocabulary))


TOKENS = torch.randint(5, (4, 5), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("vocabulary", [5, 7])
def test_logits_with_tokens_before_classes_ask_for_a_loss(vocabulary):
    model = language_model(vocabulary)
    found = score(model, "snip", TOKENS, TOKENS)["snip"]
    assert (found.status, "`loss`" in found.reason) == ("not applicable", True)

    loss = functional.cross_entropy(model(TOKENS).mT, TOKENS)
    wanted = sum((w * g).abs().sum().item() for w, g in plain_proxies.weight_gradients(loss, model))
    by_loss = score(model, "snip", TOKENS, TOKENS, loss=lambda out, y: functional.cross_entropy(out.mT, y))
    by_output = score(model, "snip", TOKENS, TOKENS, output=lambda out: out.mT)
    assert [by_loss["snip"].value, by_output["snip"].value] == pytest.approx([wanted, wanted], rel=1e-5)


def test_a_segmentation_with_as_many_classes_as_rows_needs_no_loss():
    torch.manual_seed(0)
    model, masks = nn.Conv2d(3, 6, 1).double(), torch.randint(6, (12, 6, 6))
    plain_proxies.assert_equals_plain(model, X, masks, 1e-9, ["snip"])


def test_token_ids_are_no_images():
    model = nn.Sequential(*language_model(5), nn.Flatten(), nn.Linear(25, 3))
    scores = score(model, list(PROXIES), TOKENS, Y[:4])
    assert [name for name, found in scores.items() if found.status.breakdown] == []
    assert all("token ids" in scores[name].reason for name in ("synflow", "synflow_bn", "zen", "vkdnw"))
    assert {scores[name].status for name in ("flops", "snip", "fisher", "nwot")} == {"ok"}


@pytest.mark.parametrize("folded", [False, True])
def test_windows_before_the_batch_give_a_reason(folded):
    """There are as many windows as images."""
    split = Call(lambda x: x.view(len(x), 12, 3, 3).transpose(0, 1).flatten(0, int(folded)))
    join = Call(lambda x: x.view(12, -1, 9).transpose(0, 1).flatten(1))
    model = nn.Sequential(split, nn.Linear(3, 3), nn.ReLU(), join, nn.Linear(108, 3))
    for found in score(model, ["fisher", "nwot", "swap", "vkdnw"]).values():
        assert (found.status, "first axis" in found.reason) == ("not applicable", True)


def test_a_rectifier_across_the_batch_gives_a_reason_though_the_layers_keep_it_first():
    rectify = Call(lambda x: x.transpose(0, 1).relu().transpose(0, 1))
    model = nn.Sequential(nn.Conv2d(3, 12, 1), rectify, nn.Flatten(), nn.Linear(432, 3))
    assert [found.status for found in score(model, ["nwot", "fisher"]).values()] == ["not applicable", "ok"]


def test_blocks_with_channels_last_give_a_reason():
    network = plain_network()
    network.blocks.append(Call(lambda x: x.permute(0, 2, 3, 1)))
    network.pooling = Call(lambda x: x.mean((1, 2)))
    assert "(B, channels, positions)" in score(network, "az_expressivity")["az_expressivity"].reason


def test_zen_looks_past_a_normalisation_of_the_pooled_features(plain_scores):
    network = plain_network()
    network.pooling = nn.Sequential(
        network.pooling, Call(lambda x: x.movedim(1, 3)), nn.LayerNorm(4).double()
    )
    assert refusals(score(network, "zen"), plain_scores) == set()


def test_a_network_that_takes_one_batch_size_is_scored_where_it_can_be(plain_scores):
    network = plain_network()
    network.end = Call(lambda x: x.view(12, 3))
    scores = score(network, ["snip", "fisher", "nwot", "zen", "synflow"])
    assert "runs on your batch" in scores.pop("synflow").reason
    assert refusals(scores, plain_scores) == set()


def test_synflow_passes_casts_and_constants_in_float32(plain_scores):
    network, identity = plain_network().float(), torch.eye(3)
    network.end = Call(lambda x: x.float() @ identity)
    assert refusals(score(network, "synflow"), plain_scores) == set()


def test_a_loss_may_read_what_the_pass_left_and_parameters_kept_earlier():
    network = plain_network()
    network.head.register_forward_pre_hook(lambda head, inputs: setattr(head, "features", inputs[0]))
    network.dropout, weights = nn.Identity(), [network.head.weight]

    def loss(output, targets):
        penalty = network.head.features.square().sum() + sum(weight.square().sum() for weight in weights)
        return functional.cross_entropy(output, targets) + penalty

    found = score(network, "snip", loss=loss)["snip"].value
    assert not hasattr(network.head, "features")
    gradients = plain_proxies.weight_gradients(loss(network(X), Y), network)
    assert found == pytest.approx(sum((w * g).abs().sum().item() for w, g in gradients))


def test_whatever_a_pass_changes_in_the_module_is_put_back():
    class Counter:
        calls = 0

    class Recorder(nn.Linear):
        def forward(self, x):
            self.history["inputs"].append(x)
            self.counter.calls += 1
            self.total += 1
            return super().forward(x) * self.total + torch.rand(3, generator=self.generator)

    model, generator = Recorder(4, 3), torch.Generator()
    model.history, model.counter, model.total = {"inputs": []}, Counter(), torch.zeros(())
    model.generator, before = generator, generator.get_state()
    alone, last = (score(model, names, X[:, 0, 0, :4])["snip"] for names in ("snip", ["synflow", "snip"]))
    assert (alone.value, model.history, model.counter.calls, model.total) == (
        last.value,
        {"inputs": []},
        0,
        0,
    )
    assert torch.equal(model.generator.get_state(), before)


@pytest.mark.parametrize(
    ("step", "is_fast"),
    [
        (nn.ReLU(inplace=True), True),
        (nn.Hardswish(inplace=True), True),
        (Call(lambda x: x * x.mean((2, 3), keepdim=True).sigmoid()), True),
        (Call(lambda x: x.as_strided(x.shape, x.contiguous().stride())), False),
        (Call(spellings.CustomRelu.apply), False),
        (Call(lambda x: x + torch.randn_like(x)), False),
    ],
)
def test_only_known_operations_take_the_fast_path(step, is_fast, monkeypatch):
    network, calls, apply = plain_network(), [], Convolution.apply
    network.stem[2] = step
    monkeypatch.setattr(Convolution, "apply", lambda *arguments: calls.append(1) or apply(*arguments))
    assert (score(network, "snip")["snip"].status, bool(calls)) == ("ok", is_fast)


def test_a_network_that_fails_on_the_batch_is_an_error_of_its_own():
    for found in score(nn.Linear(5, 3), ["flops", "snip", "synflow", "nwot"]).values():
        assert (found.status, "the network fails on this batch" in found.reason) == ("error", True)


class NoFloat64(TorchFunctionMode):
    """Raises as Apple's MPS does."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        output = func(*args, **kwargs or {})
        if isinstance(output, torch.Tensor) and output.dtype is torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return output


def test_a_device_without_float64_gets_one_message():
    model, x = plain_network().float(), X.float()
    with NoFloat64(), pytest.raises(harness.HarnessError, match=r"float64.*model\.cpu"):
        score(model, x=x)
