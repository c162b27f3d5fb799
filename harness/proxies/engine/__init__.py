"""Scores one network under several proxies, with as few passes as they allow."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from harness.core.randomness import repeatable_kernels
from harness.kernels.allocator import keep_freed_memory
from harness.proxies.base import Degenerate, Need, Nodes, Precision, Proxy, Score
from harness.proxies.engine.failures import status_and_reason
from harness.proxies.engine.objective import Objective
from harness.proxies.engine.probe import Probe
from harness.proxies.engine.traced_model import TracedModel


def score_network(
    model: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    proxies: Sequence[Proxy],
    seed: int,
    *,
    objective: Objective | None = None,
    ordinary: bool = False,
    precision: Precision = "float32",
) -> dict[str, Score]:
    """Each proxy's score, by name. A proxy that raises costs only its own score.

    `ordinary` spares the survey and the precautions that a user's network gets. It promises plain layers with
    the batch first, rectifiers that are ReLU calls, and logits at the end.
    """
    keep_freed_memory()
    needs = Need.NOTHING
    for proxy in proxies:
        needs |= proxy.needs
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(inputs.device.type, enabled=False),
        repeatable_kernels(inputs.device.type),
    ):
        subject = TracedModel(model, seed, objective, ordinary, inputs)
        probe = Probe(subject, inputs, targets.clone(), needs, precision)
        return {proxy.name: _score(proxy, probe) for proxy in proxies}


def _score(proxy: Proxy, probe: Probe) -> Score:
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(proxy.compute(probe), dtype=np.float64)
            total = float(values.sum())
        if not math.isfinite(total):
            raise Degenerate(f"the value is {total}")
    except Exception as error:
        return Score(math.nan, None, *status_and_reason(error))
    return Score(total, None if proxy.nodes is Nodes.NONE or not values.ndim else values)
