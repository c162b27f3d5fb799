"""Measure how well each rule's estimate points along the exact hypergradient, on OrganAMNIST.

python benchmarks/scripts/hypergradient.py

The exact hypergradient is the derivative of the validation loss through the weight steps, by autograd.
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
from harness.training.batches import BatchLoader

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
from plain_supernet import plain_logits  # The supernet's own kernels have no second derivative.

ROUNDS = 20
STEPS = 4
RULES = {
    "zo-darts": ZerothOrder(STEPS),
    "zo-darts, twin: authors": ZerothOrder(STEPS, matched=False),
    "zo-darts with μ = 0.03": ZerothOrder(STEPS, radius=5.5),
    "steady with μ = 0.03": Steady(STEPS, 0.03, 1),
    "steady": Steady(STEPS, 1.5, 1),
    "steady with 3 directions": Steady(STEPS, 1.5, 3),
}


class SupernetInTraining:
    """This supernet gives each loss in two forms: by the fast kernels, and by twice differentiable ones."""

    def __init__(self, skeleton: str, batch_size: int, learning_rate: float) -> None:
        """Build an untrained supernet for OrganAMNIST, with α near zero, as at the start of a search.

        `feeds` gives batches from the two halves of the search's images: one for the weights, and one for α.
        """
        data = load_dataset("organamnist")
        # The bare values stand for no flips, one epoch and the seed 0.
        self.job = SearchJob(
            data.train, data.val, data.classes, False, 1, batch_size, learning_rate, 0, recipe="fast"
        )
        self.feeds = [BatchLoader.from_split(half, self.job, "cpu") for half in self.job.halves()]
        with seeded(0):
            self.supernet = Supernet(self.job.channels, data.classes, *depth_and_stride(skeleton, data.shape))
            self.alpha = 0.001 * torch.randn(len(EDGES), len(CANDIDATES))
        self.weights = Weights.at_rest(self.supernet.initial_weights())
        self.rng = np.random.default_rng(0)

    def next_problems(self) -> tuple[Problem, Problem]:
        """Sample a training and a validation batch, and return their losses in fast and in reference form.

        The fast form runs on our kernels. The reference form runs on torch's, which have second derivatives.
        """
        train_batch, valid_batch = [feed.draw(self.job.batch_size, self.rng) for feed in self.feeds]
        sgd = Sgd(self.job.learning_rate)

        def reference_network(images, weights, probabilities):
            return plain_logits(images, self.supernet.layers(weights), probabilities)

        def loss_on(batch, network):
            images, targets = batch
            return lambda weights, alpha: cross_entropy(network(images, weights, alpha.softmax(1)), targets)

        def problem_for(network):
            return Problem(loss_on(train_batch, network), loss_on(valid_batch, network), sgd)

        return problem_for(self.supernet), problem_for(reference_network)

    def exact_hypergradient(self, problems: list[Problem]) -> torch.Tensor:
        """Differentiate the last validation loss with respect to α, through one weight step per problem.

        A problem holds one step's training loss, validation loss and SGD settings.
        """
        alpha = self.alpha.clone().requires_grad_()
        weights = Weights(self.weights.values.clone().requires_grad_(), self.weights.momentum)
        for problem in problems:
            loss = problem.train(weights.values, alpha)
            (gradient,) = torch.autograd.grad(loss, weights.values, create_graph=True)
            weights = problem.sgd.step(weights, gradient)
        return torch.autograd.grad(problems[-1].valid(weights.values, alpha), alpha)[0]


def cosine(first: torch.Tensor, second: torch.Tensor) -> float:
    return float(cosine_similarity(first.ravel(), second.ravel(), 0))


def print_means(title: str, records: list[dict[str, float]]) -> None:
    """Print each figure's mean over the records, with its 95% Student interval."""
    print(title)
    for name, values in pd.DataFrame(records).items():
        low, high = student_interval(values.to_numpy())
        print(f"  {name:40} {values.mean():+.3f} [{low:+.3f}, {high:+.3f}]", flush=True)


def compare_zeroth_order_rules() -> None:
    """Print the mean cosine between each zeroth-order rule's estimate and the exact hypergradient."""
    training = SupernetInTraining("compact", batch_size=32, learning_rate=0.05)
    records = []
    for round_number in range(ROUNDS):
        fast_problems, reference_problems = zip(
            *(training.next_problems() for _ in range(STEPS)), strict=True
        )
        estimates = {}
        for name, rule in RULES.items():
            # With a learning rate of zero α stays put, and the rule's estimate is left in its gradient.
            alpha = training.alpha.clone()
            state = State(training.weights, alpha, torch.optim.SGD([alpha], 0), steps=round_number * STEPS)
            for problem in fast_problems:
                state.advance(rule, problem)
            estimates[name] = alpha.grad
        last_valid_loss = fast_problems[-1].valid
        estimates["∇_α L_val alone"] = alpha_gradient(last_valid_loss, state.weights.values, training.alpha)
        exact = training.exact_hypergradient(reference_problems)
        records.append({name: cosine(exact, estimate) for name, estimate in estimates.items()})
        training.weights = state.weights
    print_means(f"Cosine with the exact hypergradient, over {ROUNDS} rounds of {STEPS} steps", records)


def compare_darts_orders(skeleton: str, batch_size: int) -> None:
    """Compare first- and second-order DARTS with the exact hypergradient through one weight step.

    A hypergradient's "pull" is how far a step of length one moves α towards the convolutions.
    """
    training = SupernetInTraining(skeleton, batch_size, learning_rate=0.1)
    convolution_columns = [CANDIDATES.index(name) for name in KERNEL_SIZES]
    records = []
    for _ in range(ROUNDS):
        for _ in range(STEPS):
            fast, _ = training.next_problems()
            training.weights = fast.descend(training.weights, training.alpha)
        fast, reference = training.next_problems()
        darts_sgd = replace(reference.sgd, nesterov=False, clip=None)  # DARTS's look-ahead step has neither.
        estimates = {
            "exact": training.exact_hypergradient([replace(reference, sgd=darts_sgd)]),
            "darts2": SecondOrder().hypergradient(fast, training.weights, training.alpha),
            "darts1": alpha_gradient(fast.valid, training.weights.values, training.alpha),
        }
        record = {"cosine of darts2 with exact": cosine(estimates["exact"], estimates["darts2"])}
        for name, gradient in estimates.items():
            record[f"pull of {name}"] = -float(gradient[:, convolution_columns].sum() / gradient.norm())
        records.append(record)
    print_means(f"One look-ahead step at rate 0.1, skeleton {skeleton}, batch {batch_size}", records)


if __name__ == "__main__":
    torch.set_num_threads(1)
    compare_zeroth_order_rules()
    compare_darts_orders("paper", batch_size=16)
    compare_darts_orders("compact", batch_size=32)
