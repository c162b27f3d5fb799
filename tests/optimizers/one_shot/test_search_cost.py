"""A one-shot search's cost in full trainings, against torch's counter and hand-worked values."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from plain_supernet import plain_logits
from small_images import context, retraining_job, search_job
from torch.utils.flop_counter import FlopCounterMode

from harness.optimizers import OPTIMIZERS
from harness.optimizers.base import Found
from harness.optimizers.one_shot.supernet import Supernet
from harness.training.flops import mean_flops

JOB = replace(search_job(epochs=2), skeleton="compact")
"""Each half has 10 images, which make three batches."""
TRAINING = replace(retraining_job(epochs=4), skeleton="compact")
TRAINING_FLOPS = 4 * 17 * mean_flops(TRAINING)
UNIFORM = np.full((6, 5), 0.2)


def supernet_flops():
    """Return the multiply-accumulates that torch counts for one image in the plain supernet."""
    supernet = Supernet(1, 2, cells_per_stage=1)
    with FlopCounterMode(display=False) as counter:
        plain_logits(torch.rand(2, 1, 8, 8), supernet.layers(supernet.initial_weights()), UNIFORM.tolist())
    return counter.get_total_flops() / 2 / 2  # A multiply-accumulate is two FLOPs, and there are two images.


def cost(name, passes, probabilities=(UNIFORM, UNIFORM), evaluation_passes=0, **options):
    found = Found(
        architecture="",
        passes=passes,
        evaluation_passes=evaluation_passes,
        probabilities=np.array(probabilities).tolist(),
    )
    return OPTIMIZERS[name](**options).cost_trainings(found, JOB, TRAINING)


def test_darts_runs_the_whole_supernet_on_each_half_in_each_epoch():
    found = OPTIMIZERS["darts1"]().find(JOB, context())
    expected = 2 * 20 * supernet_flops() / TRAINING_FLOPS
    assert OPTIMIZERS["darts1"]().cost_trainings(found, JOB, TRAINING) == pytest.approx(expected)


def test_gdas_under_uniform_probabilities_runs_the_mean_network():
    assert cost("gdas", passes=12) == pytest.approx(40 / (4 * 17))


def test_skipped_operations_cost_nothing_in_the_epochs_that_skip_them():
    sparse = np.array([[0.5, 0, 0, 0.5, 0]] * 2 + [[0, 0.9, 0.1, 0, 0]] * 4)
    # It skips four 3 × 3 and two 1 × 1 convolutions. Each of three stages has 8² × 16² products a position.
    skipped_flops = (4 * 9 + 2) * 3 * 8**2 * 16**2
    expected = 20 * (2 * supernet_flops() - skipped_flops) / TRAINING_FLOPS
    assert cost("zo-darts+", 12, [UNIFORM, sparse], skip_zeros=True) == pytest.approx(expected)
    assert cost("zo-darts+", 12, [UNIFORM, sparse]) == cost("darts1", 12)


def test_an_evaluation_costs_a_third_of_a_pass_and_a_control_nothing():
    assert cost("darts1", passes=12 + 9, evaluation_passes=9) == pytest.approx(cost("darts1", passes=12 + 3))
    assert cost("zo-darts", passes=0, random_sign=True) == 0
