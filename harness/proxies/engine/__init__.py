"""Scores one network under several proxies, with as few passes as they allow."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from harness.core.errors import HarnessError, is_device_fault, is_out_of_memory
from harness.core.randomness import repeatable_kernels
from harness.core.status import Status
from harness.kernels.allocator import keep_freed_memory
from harness.proxies.base import Degenerate, Need, Nodes, NotApplicable, Precision, Proxy, Score
from harness.proxies.engine.objective import Objective
from harness.proxies.engine.probe import Probe
from harness.proxies.engine.subject import Subject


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

    `ordinary` spares the precautions for a stranger's network. It promises plain layers with the batch first,
    rectifiers that are ReLU calls, and logits at the end.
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
        probe = Probe(Subject(model, seed, objective, ordinary), inputs, targets.clone(), needs, precision)
        return {proxy.name: _score(proxy, probe) for proxy in proxies}


def _score(proxy: Proxy, probe: Probe) -> Score:
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(proxy.compute(probe), dtype=np.float64)
            total = float(values.sum())
        if not math.isfinite(total):
            raise Degenerate(f"the value is {total}")
    except Degenerate as error:
        return Score(math.nan, None, Status.DEGENERATE, str(error))
    except NotApplicable as error:
        return Score(math.nan, None, Status.NOT_APPLICABLE, str(error))
    except Exception as error:
        if isinstance(error, ValueError) and "more than 1 value per channel" in str(error):
            return Score(
                math.nan, None, Status.DEGENERATE, "a batch norm sees one value; raise the batch size"
            )
        reason = str(error) if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"
        return Score(math.nan, None, _status_of(error.__cause__ or error), reason)
    return Score(total, None if proxy.nodes is Nodes.NONE or not values.ndim else values)


def _status_of(error: BaseException) -> Status:
    if is_out_of_memory(error):
        return Status.OUT_OF_MEMORY
    # A user's proxy may lack a file or a package today, and have it tomorrow.
    passing = isinstance(error, torch.AcceleratorError | OSError | ImportError) or is_device_fault(error)
    return Status.CRASHED if passing else Status.ERROR
