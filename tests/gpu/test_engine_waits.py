"""On the stand-in GPU, the proxy engine gives the CPU's scores, and waits at most three times a network."""

from unittest import mock

import numpy as np
import pytest
import torch
from architectures import EXAMPLES, MAX, SKIP, SPACES_WITH_SLOW_MARKS, TRANSNAS, nb101, nds, pairs
from small_images import batch, digits
from stand_in_gpu import GPU, counting, run_with_gpu
from torch import nn

import harness
from harness.core.status import Status
from harness.data.images.pool import Batch
from harness.experiments.sample.tasks import ScoringConditions
from harness.plugins.function import PluginFunction
from harness.plugins.proxies import as_proxy
from harness.proxies import PROXIES, Need, Nodes, Proxy
from harness.proxies.base import read
from harness.proxies.engine import score_network, transfers
from harness.spaces import SPACES

MAX_WAITS = 3
NDS_CELL = pairs(["dil_conv_3x3", SKIP, MAX, SKIP], "0121")
ARCHITECTURES = {space: examples[0] for space, examples in EXAMPLES.items()} | {
    "nb201": "|nor_conv_1x1~0|+|none~0|none~1|+|skip_connect~0|none~1|none~2|",  # The convolution is dead.
    "nb101": nb101("01", []),
    "nds": nds(NDS_CELL, [2, 3], NDS_CELL, [2, 3], width=4, depth=3),
}


def assert_same_scores(on_gpu, on_cpu):
    for name, expected in on_cpu.items():
        score = on_gpu[name]
        assert (score.status, score.reason) == (expected.status, expected.reason), name
        assert score.status is not Status.ERROR, score.reason
        assert score.value == pytest.approx(expected.value, rel=1e-6, abs=1e-9, nan_ok=True), name
        if expected.nodes is not None:
            assert score.nodes == pytest.approx(expected.nodes, rel=1e-6, abs=1e-9), name


@mock.patch("harness.proxies.whole_network.SWAP_INITIALISATIONS", 2)
def score_space(space, device):
    """Build and score a network in float64, in which the two devices' kernels agree closely."""
    # swap_cell, which only nds has, finds every possible pattern in a smaller batch.
    # TransNAS's logits are constant for a single image, so zico needs two in each half of the batch.
    sizes = {"nds": 16} | dict.fromkeys(TRANSNAS, 4)
    inputs, targets = batch(space, torch.float64, size=sizes.get(space, 2))
    conditions = ScoringConditions(SPACES[space], Batch(inputs.numpy(), targets.numpy() % 2, 2), "", seed=0)
    torch.set_default_dtype(torch.float64)
    try:
        with counting() as usage:
            return conditions.score(ARCHITECTURES[space], tuple(PROXIES.values()), device), usage
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("space", SPACES_WITH_SLOW_MARKS)
def test_a_built_in_network_is_built_and_scored_with_few_waits(space):
    on_gpu, usage = run_with_gpu(score_space, space, GPU)
    on_cpu, _ = score_space(space, "cpu")
    assert 0 < usage.waits.total() <= MAX_WAITS, usage.waits
    assert_same_scores(on_gpu, on_cpu)


class OwnNetwork(nn.Module):
    """Every proxy for convolutional networks applies to this one. No output depends on two of its layers."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(
            *(nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU()) for _ in range(2))
        )
        self.unused = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))

    def forward(self, images):
        return self.head(self.blocks(images))


def own_network_and_batch(device):
    torch.manual_seed(0)
    inputs, targets = digits(20, torch.float64, side=8)
    return OwnNetwork().double().to(device), inputs.to(device), (targets % 2).to(device)


def score_own_network(device):
    network_and_batch = own_network_and_batch(device)
    with counting() as usage:
        return harness.score_model(*network_and_batch, list(PROXIES)), usage


def test_a_users_network_is_checked_and_scored_with_few_waits():
    on_gpu, usage = run_with_gpu(score_own_network, GPU)
    on_cpu, _ = score_own_network("cpu")
    assert 0 < usage.waits.total() <= MAX_WAITS, usage.waits
    assert {name for name, score in on_cpu.items() if score.status is not Status.OK} == {"dss", "swap_cell"}
    assert_same_scores(on_gpu, on_cpu)


def fails_before_reading(probe):
    yield from read(probe.inputs[99])


def fails_after_reading(probe):
    (targets,) = yield from read(probe.targets)
    return targets[99]


def reads_twice(probe):
    """Return 2 + 1 + 3 + 4, from tensors of three widths whose bytes do not fill whole words."""
    ones = probe.targets.new_ones(3)
    flags, half, whole = yield from read(ones[:2].bool(), ones[0].half(), ones)
    (last,) = yield from read(ones.sum() + 1)
    return np.array([flags.sum(), half, whole.sum(), last])


def score_with_faults(transfer_fails):
    formulas = (fails_before_reading, fails_after_reading, reads_twice)
    proxies = [
        Proxy(formula.__name__, formula, Need.NOTHING, Nodes.IF_GIVEN, "a test") for formula in formulas
    ]
    network_and_batch = own_network_and_batch(GPU)
    copy = torch.OutOfMemoryError if transfer_fails else transfers._copy_together
    with mock.patch.object(transfers, "_copy_together", side_effect=copy), counting() as usage:
        return score_network(*network_and_batch, proxies, seed=0, is_builtin=True), usage


@pytest.mark.parametrize(("transfer_fails", "waits"), [(False, 2), (True, 5)])
def test_a_proxy_that_fails_loses_only_its_own_score(transfer_fails, waits):
    scores, usage = run_with_gpu(score_with_faults, transfer_fails)
    assert [score.status for score in scores.values()] == [Status.ERROR, Status.ERROR, Status.OK]
    assert scores["reads_twice"].nodes.tolist() == [2, 1, 3, 4]
    assert usage.waits.total() == waits


def weight_norms(model, inputs, targets):
    model(inputs)
    return {
        layer: layer.weight.norm() for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)
    }


def score_with_plug_in():
    inputs, targets = batch("macro", size=2)
    conditions = ScoringConditions(SPACES["macro"], Batch(inputs.numpy(), targets.numpy(), 10), "", seed=0)
    proxies = (as_proxy(PluginFunction(weight_norms)), PROXIES["l2_norm"])
    return conditions.score(ARCHITECTURES["macro"], proxies, GPU)


def test_a_plug_in_gets_the_network_and_the_batch_on_the_device():
    own, built_in = run_with_gpu(score_with_plug_in).values()
    assert own.nodes == pytest.approx(built_in.nodes, rel=1e-5)
