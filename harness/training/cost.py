"""Measures what a classifier costs to use: its parameters, its FLOPs and its latency."""

import statistics
import time

import torch

from harness.proxies import PROXIES
from harness.proxies.engine import score_network
from harness.spaces.sizes import Sizes
from harness.training.classifier import Classifier

TIMED_CALLS = 50


def count_sizes(model: Classifier) -> Sizes:
    """Return the model's parameters and FLOPs for one image, as the proxies of those names count them."""
    proxies = [PROXIES["params"], PROXIES["flops"]]
    scores = score_network(model.network, _blank_image(model), torch.zeros(1).long(), proxies, seed=0)
    return Sizes(scores["params"].value, scores["flops"].value)


@torch.no_grad()
def latency_ms(model: Classifier) -> float:
    """Return the median milliseconds that the model takes for one image, on one CPU thread."""
    image = _blank_image(model)
    seconds = []
    threads_before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for _ in range(TIMED_CALLS):
            started = time.perf_counter()
            model(image)
            seconds.append(time.perf_counter() - started)
    finally:
        torch.set_num_threads(threads_before)
    return 1000 * statistics.median(seconds)


def _blank_image(model: Classifier) -> torch.Tensor:
    """Return a batch of one black image of the model's input shape, as (1, C, H, W)."""
    return torch.zeros(1, *model.shape).movedim(-1, 1)
