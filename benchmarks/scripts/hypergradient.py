"""How well each rule's estimate points along the exact hypergradient, on OrganAMNIST.

python benchmarks/scripts/hypergradient.py

The exact one is the derivative of the validation loss through the weight steps, by autograd.
Every rule starts from the same weights, and sees the same batches. α stays where a search starts.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import cosine_similarity, cross_entropy

from harness.core.randomness import seeded
from harness.data.images.datasets import load_dataset
from harness.optimizers.base import SearchJob
from harness.optimizers.one_shot.bilevel import Problem, Sgd, State, Weights, alpha_gradient
from harness.optimizers.one_shot.darts import SecondOrder
from harness.optimizers.one_shot.supernet import Supernet
from harness.optimizers.one_shot.zeroth_order import Steady, ZerothOrder
from harness.spaces.nb201 import depth_and_stride
from harness.spaces.nb201.cell import CANDIDATES, EDGES, KERNEL_SIZES
from harness.stats.paired import student_interval
from harness.training.batches import Feed

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
from plain_supernet import plain_logits  # The supernet's own kernels have no second derivative.

ROUNDS, STEPS = 20, 4
RULES = {
    "zo-darts": ZerothOrder(STEPS),
    "zo-darts, twin: authors": ZerothOrder(STEPS, matched=False),
    "zo-darts with μ = 0.03": ZerothOrder(STEPS, radius=5.5),
    "steady with μ = 0.03": Steady(STEPS, 0.03, 1),
    "steady": Steady(STEPS, 1.5, 1),
    "steady with 3 directions": Steady(STEPS, 1.5, 3),
}


class Bench:
    """A supernet in training, with the same losses by our kernels and by plain ones."""

    def __init__(self, skeleton: str, batch_size: int, rate: float) -> None:
        data = load_dataset("organamnist")
        self.job = SearchJob(data.train, data.val, data.classes, False, 1, batch_size, rate, 0, recipe="fast")
        self.feeds = [Feed.of(half, self.job, "cpu") for half in self.job.halves()]
        with seeded(0):
            self.supernet = Supernet(self.job.channels, data.classes, *depth_and_stride(skeleton, data.shape))
            self.alpha = 0.001 * torch.randn(len(EDGES), len(CANDIDATES))
        self.weights, self.random = Weights.at_rest(self.supernet.initial_weights()), np.random.default_rng(0)

    def draw(self) -> tuple[Problem, Problem]:
        def plain(images, weights, probabilities):
            return plain_logits(images, self.supernet.layers(weights), probabilities)

        def loss(network, batch):
            return lambda w, alpha: cross_entropy(network(batch[0], w, alpha.softmax(1)), batch[1])

        batches = [feed.draw(self.job.batch_size, self.random) for feed in self.feeds]
        sgd = Sgd(self.job.learning_rate)
        return tuple(Problem(*(loss(its, batch) for batch in batches), sgd) for its in (self.supernet, plain))

    def exact(self, problems: list[Problem]) -> torch.Tensor:
        alpha, w = (tensor.clone().requires_grad_() for tensor in (self.alpha, self.weights.values))
        weights = Weights(w, self.weights.momentum)
        for problem in problems:
            loss = problem.train(weights.values, alpha)
            weights = problem.sgd.step(weights, *torch.autograd.grad(loss, weights.values, create_graph=True))
        return torch.autograd.grad(problems[-1].valid(weights.values, alpha), alpha)[0]


def cosine(first: torch.Tensor, second: torch.Tensor) -> float:
    return float(cosine_similarity(first.ravel(), second.ravel(), 0))


def show(title: str, records: list[dict[str, float]]) -> None:
    print(title)
    for name, values in pd.DataFrame(records).items():
        low, high = student_interval(values.to_numpy())
        print(f"  {name:40} {values.mean():+.3f} [{low:+.3f}, {high:+.3f}]", flush=True)


def zeroth_order() -> None:
    bench, records = Bench("compact", 32, 0.05), []
    for number in range(ROUNDS):
        own, plain = zip(*(bench.draw() for _ in range(STEPS)), strict=True)
        estimates = {}
        for name, rule in RULES.items():
            alpha = bench.alpha.clone()
            state = State(bench.weights, alpha, torch.optim.SGD([alpha], 0), steps=number * STEPS)
            for problem in own:
                state.advance(rule, problem)
            estimates[name] = alpha.grad
        estimates["∇_α L_val alone"] = alpha_gradient(own[-1].valid, state.weights.values, bench.alpha)
        exact = bench.exact(plain)
        records.append({name: cosine(exact, estimate) for name, estimate in estimates.items()})
        bench.weights = state.weights
    show(f"Cosine with the exact hypergradient, over {ROUNDS} rounds of {STEPS} steps", records)


def second_order(skeleton: str, batch_size: int) -> None:
    """The pull is how far a step of length one moves α towards the convolutions."""
    bench, records = Bench(skeleton, batch_size, 0.1), []
    convolutions = [CANDIDATES.index(name) for name in KERNEL_SIZES]
    for _ in range(ROUNDS):
        for _ in range(STEPS):
            bench.weights = bench.draw()[0].descend(bench.weights, bench.alpha)
        own, plain = bench.draw()
        estimates = {
            "exact": bench.exact([replace(plain, sgd=replace(plain.sgd, nesterov=False, clip=None))]),
            "darts2": SecondOrder().hypergradient(own, bench.weights, bench.alpha),
            "darts1": alpha_gradient(own.valid, bench.weights.values, bench.alpha),
        }
        pulls = {
            f"pull of {name}": -float(g[:, convolutions].sum() / g.norm()) for name, g in estimates.items()
        }
        records.append(
            {"cosine of darts2 with exact": cosine(estimates["exact"], estimates["darts2"])} | pulls
        )
    show(f"One trial step at rate 0.1, skeleton {skeleton}, batch {batch_size}", records)


if __name__ == "__main__":
    torch.set_num_threads(1)
    zeroth_order()
    second_order("paper", 16)
    second_order("compact", 32)
