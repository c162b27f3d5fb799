"""The formula for multiply-accumulates, against torch's counter on real networks."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from small_images import make_split, retraining_job
from torch.utils.flop_counter import FlopCounterMode

from harness.spaces.nb201.cell import CANDIDATES, to_text
from harness.training.classifier import Classifier
from harness.training.cost import count_sizes
from harness.training.flops import cell_flops, mean_flops

EVERY_OPERATION = to_text(["nor_conv_3x3", *CANDIDATES])
DEAD_CONVOLUTION = to_text(["nor_conv_1x1", "none", "none", "skip_connect", "none", "none"])


@pytest.mark.parametrize(
    ("arch", "shape", "settings"),
    [
        (EVERY_OPERATION, (8, 8, 1), {}),
        (EVERY_OPERATION, (17, 21, 3), {"skeleton": "compact", "classes": 7}),
        (DEAD_CONVOLUTION, (7, 9, 3), {"skeleton": "compact"}),
        (EVERY_OPERATION, (28, 28, 1), {"skeleton": "compact", "size": (5, 2)}),
    ],
    ids=["paper", "strided stem and odd sides", "a dead edge", "shrunk"],
)
def test_a_cells_flops_are_those_of_the_network_that_is_trained(arch, shape, settings):
    job = replace(retraining_job(), train=make_split(2, shape), **settings)
    model = Classifier.for_job(arch, job).eval()
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, *shape).movedim(-1, 1))
    assert cell_flops(arch, job) == counter.get_total_flops() / 2 == count_sizes(model).flops


def test_the_mean_is_over_all_cells():
    job = retraining_job()
    # The order of a cell's operations does not change its FLOPs, so each multiset is counted once.
    multisets = Counter(tuple(sorted(operations)) for operations in product(CANDIDATES, repeat=6))
    flops = [cell_flops(to_text(operations), job) for operations in multisets]
    assert mean_flops(job) == pytest.approx(np.average(flops, weights=list(multisets.values())))
