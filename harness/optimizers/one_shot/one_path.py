"""GDAS (Dong and Yang, 2019): each pass draws one operation an edge, and runs only those."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from harness.core.randomness import seeded

FIRST_TEMPERATURE, LAST_TEMPERATURE = 10, 0.1


@dataclass(frozen=True)
class OnePath:
    rotates: bool = False

    def __call__(self, probabilities: Tensor, progress: float, seed: int) -> Tensor:
        """One-hot rows q, drawn by Gumbel-softmax, whose gradient goes to the soft rows e.

        `progress` runs from 0 to 1 over the search.
        """
        temperature = FIRST_TEMPERATURE + progress * (LAST_TEMPERATURE - FIRST_TEMPERATURE)
        logits = probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log().cpu()
        with seeded(seed):
            e = functional.gumbel_softmax(logits, temperature).to(probabilities.device)
        q = functional.one_hot(e.argmax(-1), e.shape[-1]).to(e)
        carrier = rotate(e, q) if self.rotates else e
        return q + (carrier - carrier.detach())  # Exact zeros, which the supernet skips.


def rotate(e: Tensor, q: Tensor) -> Tensor:
    """The rotation trick (Fifty et al., 2025): (‖q‖/‖e‖)·R·e for each row, with all but e held constant.

    R = I − 2rrᵀ + 2q̂êᵀ with r = (ê + q̂)/‖ê + q̂‖ turns ê into q̂, so the value is q.
    """
    e_unit, q_unit = (functional.normalize(its.detach(), dim=-1) for its in (e, q))
    r = functional.normalize(e_unit + q_unit, dim=-1)
    turned = e - 2 * r * (r * e).sum(-1, True) + 2 * q_unit * (e_unit * e).sum(-1, True)
    return turned * (q.norm(dim=-1, keepdim=True) / e.norm(dim=-1, keepdim=True)).detach()
