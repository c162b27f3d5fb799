"""Two ways to write one function must get the same score from every proxy, or a reason."""

import copy
import random
from unittest.mock import Mock

import plain_proxies
import pytest
import spellings
import torch
from score_checks import assert_no_value
from spellings import Call, plain_network, rewritten, spellings_of
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

import harness
from harness.kernels.convolution import Convolution
from harness.proxies import PROXIES

IMAGES = torch.randn(12, 3, 6, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
TARGETS = torch.arange(12) % 3
TOKENS = torch.randint(5, (4, 5), generator=torch.Generator().manual_seed(0))
APPLICABLE_PROXIES = [name for name in PROXIES if name not in ("dss", "swap_cell")]

REINITIALISING = {"zen", "az_expressivity", "az_progressivity", "az_trainability", "vkdnw"}
READING_LOGITS = {"synflow", "synflow_bn", "jacov", "epe_nas", "vkdnw"}
READING_ACTIVATIONS = {"nwot", "swap", "meco"}
READING_LOSS = {"plain", "grad_norm", "snip", "grasp", "fisher", "zico"}


def score_all(model, names=APPLICABLE_PROXIES, inputs=IMAGES, targets=TARGETS, **options):
    return harness.score_model(model, inputs, targets, names, **options)


def score_one(model, name, inputs=IMAGES, targets=TARGETS, **options):
    return harness.score_model(model, inputs, targets, name, **options)[name]


def refused_proxies(scores, expected_scores):
    """Return the names of the proxies that are not applicable, and assert that the others are as expected."""
    refused = set()
    for name, score in scores.items():
        if score.status == "ok":
            assert score.value == pytest.approx(expected_scores[name].value, rel=1e-6, abs=1e-10), name
        else:
            assert score.status == "not applicable", (name, score.reason)
            assert score.reason and "Error" not in score.reason, name
            refused.add(name)
    return refused


def snip_by_autograd(loss, model):
    pairs = plain_proxies.weight_gradients(loss, model)
    return sum((weight * gradient).abs().sum().item() for weight, gradient in pairs)


@pytest.fixture(scope="module")
def standard_scores():
    """Score the test network as it is written with torch's standard modules."""
    scores = score_all(plain_network())
    assert {score.status for score in scores.values()} == {"ok"}
    return scores


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture_of_spellings_gives_the_same_scores_or_reasons(seed):
    rng = random.Random(seed)
    activation = rng.choice(list(spellings.ACTIVATIONS))
    network = plain_network(activation, seed)
    spellings_by_part = spellings_of(activation)
    parts = rng.sample(list(spellings_by_part), 3)
    choices = {part: rng.choice(list(spellings_by_part[part])) for part in parts}
    names = list(APPLICABLE_PROXIES)
    if "weight_norm" in choices.values():
        names.remove("params")  # weight_norm really has more parameters.

    variant = rewritten(network, choices)
    state_before = copy.deepcopy(variant.state_dict())
    assert "flops" not in refused_proxies(score_all(variant, names), score_all(network, names)), choices
    torch.testing.assert_close(variant.state_dict(), state_before, rtol=0, atol=0)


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
        (
            {"blocks.0.convolution": "vmap"},
            {"fisher", "synflow", "synflow_bn", *READING_ACTIVATIONS, *REINITIALISING},
        ),
        ({"head": "einsum"}, {"fisher", "meco", *REINITIALISING}),
        ({"head": "broadcast"}, {"fisher", "meco", *REINITIALISING}),
        ({"blocks.0.norm": "by hand"}, {"synflow", "synflow_bn", "meco", *REINITIALISING}),
        ({"blocks.0.activation": "absolute", "pooling": "twice"}, {"nwot", "swap", "zen"}),
        ({"blocks.0.activation": "negated"}, {"nwot", "swap"}),
        ({"end": "sigmoid by exp"}, READING_LOGITS | READING_LOSS),
        ({"end": "sigmoid by tanh"}, READING_LOGITS | READING_LOSS),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_only_the_proxies_that_need_a_hidden_structure_give_a_reason(choices, refused, standard_scores):
    variant = rewritten(plain_network(), choices)
    assert refused_proxies(score_all(variant), standard_scores) == refused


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
    names = ["snip", "grasp", "nwot", "swap"]
    network = plain_network(activation)
    variant = rewritten(network, {"blocks.0.activation": spelling})
    assert refused_proxies(score_all(variant, names), score_all(network, names)) == refused


@pytest.mark.parametrize(
    ("previous_layer", "rectifier"),
    [
        (nn.Identity(), lambda x: torch.stack([x, torch.zeros_like(x)]).amax(0)),
        (nn.Identity(), lambda x: functional.elu(x, alpha=0.0)),
        (nn.ReLU(), lambda x: torch.max(x, torch.zeros_like(x))),
        (nn.ReLU(), lambda x: x * (x > 0).to(x.dtype)),
        (nn.Sigmoid(), lambda x: torch.where(x > 0, x, 0)),
        (nn.ReLU(), lambda x: x.clone().masked_fill_(x < 0, 0)),
    ],
)
def test_a_rectifier_that_cannot_be_counted_gives_a_reason(previous_layer, rectifier):
    body = [nn.Conv2d(3, 4, 1), nn.ReLU(), nn.Conv2d(4, 4, 1), previous_layer, Call(rectifier)]
    model = nn.Sequential(*body, nn.Flatten(), nn.Linear(144, 3))
    for score in score_all(model, ["nwot", "swap"]).values():
        assert_no_value(score, "not applicable", "written out")


def test_a_zero_operation_beside_a_relu_hides_no_rectifier(standard_scores):
    network = plain_network()
    network.stem[2] = Call(lambda x: x.relu() + x.mul(0.0))
    assert not refused_proxies(score_all(network, ["nwot", "swap"]), standard_scores)


def compile_whole(network):
    return torch.compile(network, backend="eager")


def compile_parts(network):
    network.blocks = torch.compile(network.blocks, backend="eager")
    network.stem.compile(backend="eager")
    return network


@pytest.mark.parametrize("wrap", [compile_whole, compile_parts, nn.DataParallel])
def test_a_wrapper_has_the_scores_of_the_module_inside(wrap, standard_scores):
    assert not refused_proxies(score_all(wrap(plain_network())), standard_scores)


class TwoHeads(nn.Module):
    """Like GoogLeNet, this network returns its auxiliary logits in training only."""

    def __init__(self, runs_auxiliary_first=False):
        super().__init__()
        self.runs_auxiliary_first = runs_auxiliary_first
        self.main = plain_network()
        self.auxiliary = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)).double()

    def forward(self, images):
        stem = self.main.stem(images)
        if self.runs_auxiliary_first:
            auxiliary_logits = self.auxiliary(stem)
        logits = self.main.head(self.main.pooling(self.main.blocks(stem)).flatten(1))
        if not self.training:
            return logits
        if not self.runs_auxiliary_first:
            auxiliary_logits = self.auxiliary(stem)
        return logits, auxiliary_logits


def test_the_order_of_the_heads_changes_no_score():
    names = ["zen", "snip", "nwot", "jacov"]
    auxiliary_last = score_all(TwoHeads(), names, output=0)
    auxiliary_first = score_all(TwoHeads(runs_auxiliary_first=True), names, output=0)
    assert not refused_proxies(auxiliary_last, auxiliary_first)
    assert score_one(TwoHeads(), "zen", output=1).value != auxiliary_last["zen"].value
    assert_no_value(score_one(TwoHeads(), "zen"), "not applicable", "`output`")


@pytest.mark.parametrize("output", [0, lambda parts: parts[0]])
def test_a_tuple_in_training_may_be_a_tensor_in_evaluation(output):
    scores = score_all(TwoHeads(), ["flops", "vkdnw"], output=output)
    assert scores["flops"].value == 36 * 4 * 9 * (3 + 4 + 4) + 12
    assert scores["vkdnw"].value == pytest.approx(plain_proxies.compute("vkdnw", TwoHeads(), IMAGES, TARGETS))


def test_the_main_head_is_never_scored_in_place_of_the_auxiliary_one():
    assert_no_value(score_one(TwoHeads(), "vkdnw", output=1), "not applicable", "evaluation mode")


def test_logits_are_found_inside_a_nested_output(standard_scores):
    network = plain_network()
    nested = Call(lambda x: (x * 2, [network(x)]))
    nested.network = network
    assert not refused_proxies(score_all(nested, ["snip", "jacov"]), standard_scores)


def test_a_stage_that_train_freezes_is_scored(standard_scores):
    class FreezesStem(spellings.Network):
        def train(self, mode=True):
            super().train(mode)
            self.stem.requires_grad_(False)
            return self

    torch.manual_seed(0)
    model = FreezesStem(nn.ReLU).double().eval().requires_grad_()
    assert not refused_proxies(score_all(model), standard_scores)
    assert all(parameter.requires_grad for parameter in model.parameters())


def language_model(vocabulary_size):
    embedding = nn.Embedding(vocabulary_size, 4)
    return nn.Sequential(embedding, nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, vocabulary_size))


@pytest.mark.parametrize("vocabulary_size", [5, 7])
def test_logits_with_tokens_before_classes_ask_for_a_loss(vocabulary_size):
    """With five words, the vocabulary is as long as a sentence, so the shapes alone would not tell."""
    model = language_model(vocabulary_size)
    assert_no_value(score_one(model, "snip", TOKENS, TOKENS), "not applicable", "`loss`")

    def loss(logits, targets):
        return functional.cross_entropy(logits.mT, targets)

    expected = pytest.approx(snip_by_autograd(loss(model(TOKENS), TOKENS), model), rel=1e-5)
    assert score_one(model, "snip", TOKENS, TOKENS, loss=loss).value == expected
    assert score_one(model, "snip", TOKENS, TOKENS, output=lambda logits: logits.mT).value == expected


def test_a_segmentation_with_as_many_classes_as_rows_needs_no_loss():
    model = nn.Conv2d(3, 6, 1).double()
    masks = torch.randint(6, (12, 6, 6))
    plain_proxies.assert_equals_plain(model, IMAGES, masks, 1e-9, ["snip"])


def test_token_ids_are_not_treated_as_images():
    model = nn.Sequential(*language_model(5), nn.Flatten(), nn.Linear(25, 3))
    scores = score_all(model, list(PROXIES), TOKENS, TARGETS[:4])
    assert [name for name, score in scores.items() if score.status.breakdown] == []
    for name in ("synflow", "synflow_bn", "zen", "vkdnw"):
        assert_no_value(scores[name], "not applicable", "token ids")
    assert {scores[name].status for name in ("flops", "snip", "fisher", "nwot")} == {"ok"}


@pytest.mark.parametrize("merges_axes", [False, True])
def test_windows_before_the_batch_give_a_reason(merges_axes):
    """There are as many windows as images, so the shapes alone would not tell."""

    def split_into_windows(images):
        windows_first = images.view(len(images), 12, 3, 3).transpose(0, 1)
        return windows_first.flatten(0, 1) if merges_axes else windows_first

    def join_windows(windows):
        return windows.view(12, -1, 9).transpose(0, 1).flatten(1)

    model = nn.Sequential(
        Call(split_into_windows), nn.Linear(3, 3), nn.ReLU(), Call(join_windows), nn.Linear(108, 3)
    )
    for score in score_all(model, ["fisher", "nwot", "swap", "vkdnw"]).values():
        assert_no_value(score, "not applicable", "first axis")


def test_a_rectifier_across_the_batch_gives_a_reason_though_the_layers_keep_it_first():
    transposed_relu = Call(lambda x: x.transpose(0, 1).relu().transpose(0, 1))
    model = nn.Sequential(nn.Conv2d(3, 12, 1), transposed_relu, nn.Flatten(), nn.Linear(432, 3))
    scores = score_all(model, ["nwot", "fisher"])
    assert_no_value(scores["nwot"], "not applicable", "first axis")
    assert scores["fisher"].status == "ok"


def test_blocks_with_channels_last_give_a_reason():
    network = plain_network()
    network.blocks.append(Call(lambda x: x.permute(0, 2, 3, 1)))
    network.pooling = Call(lambda x: x.mean((1, 2)))
    assert_no_value(score_one(network, "az_expressivity"), "not applicable", "(B, channels, positions)")


def test_zen_looks_past_a_normalisation_of_the_pooled_features(standard_scores):
    network = plain_network()
    channels_to_end = Call(lambda x: x.movedim(1, 3))
    network.pooling = nn.Sequential(network.pooling, channels_to_end, nn.LayerNorm(4).double())
    assert not refused_proxies(score_all(network, "zen"), standard_scores)


def test_a_network_that_takes_one_batch_size_is_scored_where_it_can_be(standard_scores):
    network = plain_network()
    network.end = Call(lambda x: x.view(12, 3))
    scores = score_all(network, ["snip", "fisher", "nwot", "zen", "synflow"])
    assert_no_value(scores.pop("synflow"), "not applicable", "runs on your batch")
    assert not refused_proxies(scores, standard_scores)


def test_synflow_stays_in_float64_through_casts_and_float32_constants(standard_scores):
    network = plain_network().float()
    identity = torch.eye(3)
    network.end = Call(lambda x: x.float() @ identity)
    assert not refused_proxies(score_all(network, "synflow"), standard_scores)


def test_a_loss_may_read_what_the_pass_left_and_parameters_kept_earlier():
    network = plain_network()
    network.dropout = nn.Identity()
    network.head.register_forward_pre_hook(lambda head, inputs: setattr(head, "features", inputs[0]))
    penalised_weights = [network.head.weight]

    def loss(output, targets):
        feature_penalty = network.head.features.square().sum()
        weight_penalty = sum(weight.square().sum() for weight in penalised_weights)
        return functional.cross_entropy(output, targets) + feature_penalty + weight_penalty

    score = score_one(network, "snip", loss=loss)
    assert not hasattr(network.head, "features")
    assert score.value == pytest.approx(snip_by_autograd(loss(network(IMAGES), TARGETS), network))


def test_whatever_a_pass_changes_in_the_module_is_put_back():
    class CallCounter:
        calls = 0

    class StatefulLinear(nn.Linear):
        def __init__(self):
            super().__init__(4, 3)
            self.history = {"inputs": []}
            self.counter = CallCounter()
            self.total = torch.zeros(())
            self.rng = torch.Generator()

        def forward(self, inputs):
            self.history["inputs"].append(inputs)
            self.counter.calls += 1
            self.total += 1
            return super().forward(inputs) * self.total + torch.rand(3, generator=self.rng)

    model = StatefulLinear()
    rng_state = model.rng.get_state()
    inputs = IMAGES[:, 0, 0, :4]
    alone = score_one(model, "snip", inputs)
    after_synflow = score_all(model, ["synflow", "snip"], inputs)["snip"]
    assert alone.value == after_synflow.value
    assert model.history == {"inputs": []}
    assert model.counter.calls == 0
    assert model.total == 0
    assert torch.equal(model.rng.get_state(), rng_state)


@pytest.mark.parametrize(
    ("module", "takes_fast_path"),
    [
        (nn.ReLU(inplace=True), True),
        (nn.Hardswish(inplace=True), True),
        (Call(lambda x: x * x.mean((2, 3), keepdim=True).sigmoid()), True),
        (Call(lambda x: x.as_strided(x.shape, x.contiguous().stride())), False),
        (Call(spellings.CustomRelu.apply), False),
        (Call(lambda x: x + torch.randn_like(x)), False),
    ],
)
def test_only_known_operations_take_the_fast_path(module, takes_fast_path, monkeypatch):
    fast_convolution = Mock(wraps=Convolution.apply)
    monkeypatch.setattr(Convolution, "apply", fast_convolution)
    network = plain_network()
    network.stem[2] = module
    assert score_one(network, "snip").status == "ok"
    assert fast_convolution.called == takes_fast_path


def test_a_network_that_fails_on_the_batch_is_named_as_the_cause():
    for score in score_all(nn.Linear(5, 3), ["flops", "snip", "synflow", "nwot"]).values():
        assert_no_value(score, "error", "the network fails")


class NoFloat64(TorchFunctionMode):
    """Within `with`, making a float64 tensor raises the error that Apple's MPS gives."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        output = func(*args, **kwargs or {})
        if isinstance(output, torch.Tensor) and output.dtype is torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return output


def test_a_device_without_float64_gets_one_message():
    model = plain_network().float()
    images = IMAGES.float()
    with NoFloat64(), pytest.raises(harness.HarnessError, match=r"float64.*model\.cpu"):
        score_all(model, inputs=images)
