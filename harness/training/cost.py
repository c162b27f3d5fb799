"""What a classifier costs."""

import statistics
import time

import torch

from harness.proxies import PROXIES
from harness.proxies.engine import score_network
from harness.spaces.base import Sizes
from harness.training.classifier import Classifier

TIMED_CALLS = 50


def count(model: Classifier) -> Sizes:
    """As the proxies of these names do."""
    proxies = [PROXIES[name] for name in Sizes._fields]
    scores = score_network(model.network, _one_image(model), torch.zeros(1).long(), proxies, seed=0)
    return Sizes(*(score.value for score in scores.values()))


@torch.no_grad()
def latency_ms(model: Classifier) -> float:
    """The median for one image, on one CPU thread."""
    image, threads, seconds = _one_image(model), torch.get_num_threads(), []
    torch.set_num_threads(1)
    try:
        for _ in range(TIMED_CALLS):
            started = time.perf_counter()
            model(image)
            seconds.append(time.perf_counter() - started)
    finally:
        torch.set_num_threads(threads)
    return 1000 * statistics.median(seconds)


def _one_image(model: Classifier) -> torch.Tensor:
    return torch.zeros(1, *model.shape).movedim(-1, 1)
