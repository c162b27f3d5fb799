"""`score_model` on networks as users write them."""

import collections
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import harness

NAMES = ["snip", "grasp", "fisher", "synflow", "jacov", "nwot", "flops"]
GENERATOR = torch.Generator().manual_seed(0)
X, Y = torch.randn(8, 5, generator=GENERATOR, dtype=torch.float64), torch.arange(8) % 3


class Net(nn.Module):
    def __init__(self, rectify=torch.relu, pack=lambda features, logits, aside: logits):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second, self.head, self.aside = (
            nn.Linear(*s) for s in ((5, 30), (30, 30), (30, 3), (30, 3))
        )
        self.relu, self.rectify, self.pack = nn.ReLU(), rectify, pack
        self.double()

    def forward(self, x):
        early = self.relu(self.first(x))
        features = self.rectify(self.second(early))
        return self.pack(features, self.head(features), self.aside(early))


def values(model, names=NAMES, x=X, y=Y, **options):
    return {name: score.value for name, score in harness.score_model(model, x, y, names, **options).items()}


@pytest.mark.parametrize(
    "rectify",
    [
        functional.relu,
        functional.relu_,
        nn.ReLU(inplace=True),
        nn.ReLU6(),
        nn.LeakyReLU(inplace=True),
        nn.PReLU(),
        nn.RReLU(),
        torch.ops.aten.relu,
        lambda x: x.clamp(min=0),
        lambda x: x.clamp_min_(0),
        lambda x: functional.threshold(x, 0, 0),
        lambda x: torch.max(x, torch.zeros(())),
        lambda x: torch.where(x > 0, x, 0),
        lambda x: x * (x > 0),
        lambda x: x.masked_fill_(x < 0, 0),
        lambda x: x * x.relu(),
        torch.jit.CompilationUnit("def f(x):\n    return torch.relu(x)\n").f,
    ],
)
def test_nwot_counts_a_rectifier_however_it_is_spelt(rectify):
    model = Net(rectify)
    first = model.first(X)
    codes = (torch.cat([first, model.second(first.relu())], 1) > 0).double()
    kernel = codes @ codes.T + (1 - codes) @ (1 - codes).T
    assert values(model, "nwot")["nwot"] == pytest.approx(kernel.logdet().item())


@pytest.mark.parametrize(
    ("pack", "output"),
    [
        (lambda f, logits, a: (f, logits), None),
        (lambda f, logits, a: [logits, f.clone(), logits.argmax(1), None], None),
        (lambda f, logits, a: {"aux": a, "logits": logits}, None),
        (lambda f, logits, a: collections.namedtuple("Out", "logits aux")(logits, a), None),
        (lambda f, logits, a: (a, logits), 1),
        (lambda f, logits, a: {"a": a, "b": logits}, "b"),
        (lambda f, logits, a: {"a": [a, logits]}, lambda out: out["a"][1]),
    ],
)
def test_the_logits_are_found_in_any_output(pack, output):
    assert values(Net(pack=pack), output=output) == pytest.approx(values(Net()))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "name the logits with `output`"),
        ({"output": 2}, "no part of the network's output"),
        ({"loss": lambda out, y: out[0]}, "one number"),
        ({"loss": lambda out, y: out[0].sum().detach()}, "no gradient"),
    ],
)
def test_an_unclear_output_or_loss_gives_no_number(options, reason):
    score = harness.score_model(Net(pack=lambda f, logits, a: (logits, a)), X, Y, "snip", **options)["snip"]
    assert (math.isnan(score.value), reason in score.reason) == (True, True)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_shared_and_frozen_convolutions_under_a_custom_loss(dimensions):
    torch.manual_seed(0)
    shared, frozen = (getattr(nn, f"Conv{dimensions}d")(2, 2, 3, padding=1) for _ in range(2))
    layers = (
        shared,
        nn.ReLU(inplace=True),
        frozen,
        nn.Tanh(),
        shared,
        nn.Flatten(),
        nn.Linear(2 * 3**dimensions, 1),
    )
    model, x, y = nn.Sequential(*layers).double(), torch.randn(4, 2, *[3] * dimensions), torch.randn(4, 1)

    def loss(output, targets):
        return functional.mse_loss(output, targets) + shared.weight.square().sum()

    weights = [shared.weight, frozen.weight, model[-1].weight]
    gradients = torch.autograd.grad(loss(model(x.double()), y.double()), weights, create_graph=True)
    products = torch.autograd.grad(sum((g * g.detach()).sum() for g in gradients), weights)
    frozen.requires_grad_(False)
    scores = harness.score_model(model, x, y, ["snip", "grasp", "epe_nas"], loss=loss)
    for name, terms, sign in (("snip", gradients, torch.abs), ("grasp", products, torch.neg)):
        expected = [sign(w * term).sum().item() for w, term in zip(weights, terms, strict=True)]
        np.testing.assert_allclose(scores[name].nodes, expected, rtol=1e-9)
    assert scores["epe_nas"].status == "not applicable"
