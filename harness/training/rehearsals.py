"""Short calls of users' code, which stand in for the searches and trainings that are too dear to repeat.

A rehearsal's numbers are stored. When they change, the searches or trainings that rest on the code are stale.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import cloudpickle
import numpy as np

from harness.core.errors import is_device_fault
from harness.core.status import Status
from harness.execution.task import Parameters, PluginCode, Result, Task
from harness.proxies import Proxy
from harness.spaces import SPACES, Space
from harness.spaces.nb201.cell import CANDIDATES, EDGES, to_text

if TYPE_CHECKING:
    from torch import Tensor

VERSION = 1
"""Raise it when a rehearsal's numbers change, or users' searches and trainings will be taken for stale."""
BATCH_SIZE, CLASSES = 4, 10


class Rehearsal(Task):
    timeout_seconds = None
    uses_gpu = False

    @property
    @abstractmethod
    def code(self) -> PluginCode:
        """It is named apart from the same code's scores, whose changes say little about a training."""

    @abstractmethod
    def numbers(self) -> np.ndarray:
        """Call the code on fixed inputs."""

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        return [frozenset([self.code])]

    def parameters(self) -> list[Parameters]:
        return [{"task": "rehearsal", "code": self.code, "version": VERSION}]

    def run(self, device: str) -> list[Result]:
        try:
            first, second = self._copy().numbers(), self._copy().numbers()
        except Exception as error:
            cause = error.__cause__ or error
            is_transient = isinstance(cause, OSError | ImportError) or is_device_fault(cause)
            # Code that fails only on a rehearsal's inputs is sound, and its files still show a change.
            status = Status.CRASHED if is_transient else Status.NOT_APPLICABLE
            return [Result(status, reason=str(error), device="cpu")]
        if not np.array_equal(first, second, equal_nan=True):
            # Such code would look changed in every run, and its long work could never be resumed.
            return [Result(Status.NOT_APPLICABLE, reason="it gives other numbers each time", device="cpu")]
        return [Result(Status.OK, values=first.astype(float), device="cpu")]

    def _copy(self) -> Self:
        """A plug-in's global variables are copied too, so the state that it keeps there is left as it was."""
        return cloudpickle.loads(cloudpickle.dumps(self))


@dataclass(frozen=True)
class NetworkRehearsal(Rehearsal):
    """The logits of one untrained network of a user's space, and the sizes of its weights."""

    space: Space
    architecture: str

    @property
    def code(self) -> PluginCode:
        return PluginCode(f"the trainings in {self.space.name}", str(self.space.version))

    def parameters(self) -> list[Parameters]:
        return [parameters | {"arch": self.architecture} for parameters in super().parameters()]

    def numbers(self) -> np.ndarray:
        import torch

        from harness.core.randomness import seeded_everywhere

        network = self.space.build(self.architecture, CLASSES, seed=0).train()
        with seeded_everywhere(0), torch.no_grad():
            logits = network(_images(self.space))
            sizes = [weight.abs().mean() for weight in network.parameters()]
            return np.concatenate([logits.float().flatten().numpy(), [float(size) for size in sizes]])


@dataclass(frozen=True)
class ProxyRehearsal(Rehearsal):
    """A user's proxy on a cell that has every operation."""

    proxy: Proxy

    @property
    def code(self) -> PluginCode:
        return PluginCode(f"the searches by {self.proxy.name}", str(self.proxy.version))

    def numbers(self) -> np.ndarray:
        import torch

        from harness.proxies.engine import score_network

        space = SPACES["nb201"]
        network = space.build(to_text([CANDIDATES[-1], *CANDIDATES]), CLASSES, seed=0)
        batch = _images(space), torch.arange(BATCH_SIZE)
        (score,) = score_network(network, *batch, [self.proxy], seed=0, ordinary=True).values()
        if score.status.is_transient:
            raise OSError(score.reason)
        return np.array([score.value])


@dataclass(frozen=True)
class RuleRehearsal(Rehearsal):
    """A user's hypergradient on two small losses, which are smooth, so that all machines agree on it."""

    name: str
    version: str
    rule: Callable[..., Tensor]

    @property
    def code(self) -> PluginCode:
        return PluginCode(f"the searches by {self.name}", self.version)

    def numbers(self) -> np.ndarray:
        import torch

        from harness.core.randomness import seeded_everywhere

        def loss(target: float) -> Callable[[Tensor, Tensor], Tensor]:
            def of(weights: Tensor, alpha: Tensor) -> Tensor:
                outputs = (weights.view_as(alpha).tanh() * alpha.softmax(1)).sum(1)
                return (outputs - target).square().mean()

            return of

        grid = torch.arange(len(EDGES) * len(CANDIDATES), dtype=torch.float32)
        weights, alpha = grid.sin().requires_grad_(), grid.cos().view(len(EDGES), -1).requires_grad_()
        with seeded_everywhere(0):
            return self.rule(loss(1), loss(-0.5), weights, alpha, rate=0.025).detach().flatten().numpy()


def _images(space: Space) -> Tensor:
    import torch

    shape = BATCH_SIZE, 3, space.image_size, space.image_size
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))
