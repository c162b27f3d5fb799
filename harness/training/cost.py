"""Measures what a classifier costs to use: its parameters, its FLOPs and its latency."""

import statistics
import time

import torch

from harness.proxies import PROXIES
from harness.proxies.engine import score_network
from harness.spaces.sizes import Sizes
from harness.training.classifier import Classifier

TIMED_BLOCKS = 5
MIN_BLOCK_SECONDS = 0.02
"""Calls are timed in blocks, because some systems count processor time only in ticks of 10 to 16 ms."""


def count_sizes(model: Classifier) -> Sizes:
    """Return the model's parameters and FLOPs for one image, as the proxies of those names count them."""
    proxies = [PROXIES["params"], PROXIES["flops"]]
    scores = score_network(model.network, _blank_image(model), torch.zeros(1).long(), proxies, seed=0)
    return Sizes(scores["params"].value, scores["flops"].value)


@torch.no_grad()
def latency_ms(model: Classifier) -> float:
    """Return the milliseconds of processor time that the model takes for one image, on one CPU thread.

    The clock is the calling thread's own. So it counts neither the time for which other programs hold the
    processor, nor the work of this process's other threads. The result is the median over blocks of calls.
    """
    image = _blank_image(model)
    threads_before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        _seconds_per_call(model, image)  # This block warms up, and ends just after a tick of the clock.
        seconds = [_seconds_per_call(model, image) for _ in range(TIMED_BLOCKS)]
    finally:
        torch.set_num_threads(threads_before)
    return 1000 * statistics.median(seconds)


def _seconds_per_call(model: Classifier, image: torch.Tensor) -> float:
    """Call the model for one block, and return this thread's mean processor time for a call."""
    started = time.thread_time()
    calls, elapsed = 0, 0.0
    while elapsed < MIN_BLOCK_SECONDS:
        model(image)
        calls += 1
        elapsed = time.thread_time() - started
    return elapsed / calls


def _blank_image(model: Classifier) -> torch.Tensor:
    """Return a batch of one black image of the model's input shape, as (1, C, H, W)."""
    return torch.zeros(1, *model.shape).movedim(-1, 1)
