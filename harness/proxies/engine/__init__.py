"""Scores one network under several proxies, with as few passes as they allow."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from harness.core.errors import HarnessError, is_out_of_memory
from harness.core.randomness import repeatable_kernels
from harness.core.status import Status
from harness.kernels.allocator import keep_freed_memory
from harness.proxies.base import Degenerate, Need, Nodes, NotApplicable, Proxy, Score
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
    plain_relus: bool = False,
) -> dict[str, Score]:
    """Each proxy's score, by name. A proxy that raises costs only its own score.

    `plain_relus` promises that the network rectifies by ReLU calls alone, which are quicker to watch.
    """
    keep_freed_memory()
    needs = Need.NOTHING
    for proxy in proxies:
        needs |= proxy.needs
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(inputs.device.type, enabled=False),
        repeatable_kernels() if inputs.is_cuda else nullcontext(),
    ):
        probe = Probe(Subject(model, seed, objective, plain_relus), inputs, targets.clone(), needs)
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
        reason = str(error) if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"
        return Score(math.nan, None, _status_of(error.__cause__ or error), reason)
    return Score(total, None if proxy.nodes is Nodes.NONE or not values.ndim else values)


def _status_of(error: BaseException) -> Status:
    if is_out_of_memory(error):
        return Status.OUT_OF_MEMORY
    # A user's proxy may lack a file or a package today, and have it tomorrow.
    return (
        Status.CRASHED if isinstance(error, torch.AcceleratorError | OSError | ImportError) else Status.ERROR
    )
