"""Rehearsals: short calls of a plug-in, which stand in for searches and trainings too costly to repeat.

A rehearsal's numbers are stored. If a later run gets other numbers, the plug-in's behaviour has changed, and
the stored searches and trainings that used it are stale.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import cloudpickle
import numpy as np

from harness.core.errors import is_device_fault
from harness.core.status import Status
from harness.execution.task import Parameters, PluginCode, Result, Task
from harness.proxies import Proxy
from harness.spaces import SPACES, Space
from harness.spaces.nb201.cell import CANDIDATES, to_text

if TYPE_CHECKING:
    from torch import Tensor

VERSION = 1
"""Raise it when a rehearsal's numbers change, or users' searches and trainings will be taken for stale."""
BATCH_SIZE = 4
CLASSES = 10


class Rehearsal(Task):
    """A Rehearsal calls a plug-in on fixed inputs, and gives the numbers as its one result.

    Example:
        >>> class Doubling(Rehearsal):
        ...     code = PluginCode("the searches by mine", version="3f9a")
        ...     def numbers(self):
        ...         return 2 * np.arange(3)
        >>> (result,) = Doubling().run("cpu")
        >>> result.values
        array([0., 2., 4.])
    """

    timeout_seconds = None
    uses_gpu = False

    @property
    @abstractmethod
    def code(self) -> PluginCode:
        """Return the name and version of the work that is stale if the numbers change.

        The name differs from the plug-in's, because a change in its scores says little about a training.
        """

    @abstractmethod
    def numbers(self) -> np.ndarray:
        """Call the plug-in on fixed inputs.

        Returns:
            A flat array that is the same on every machine, up to rounding, while the plug-in is unchanged.
        """

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        """Return the plug-in code on which this task's one result rests."""
        return [frozenset([self.code])]

    def parameters(self) -> list[Parameters]:
        """Return what the key of this task's one result is hashed from. `VERSION` is the rehearsals' own."""
        return [{"task": "rehearsal", "code": self.code, "version": VERSION}]

    def run(self, device: str) -> list[Result]:
        """Compute the numbers twice, and return them if they agree. Otherwise the status says why not."""
        try:
            first = self._fresh_copy().numbers()
            second = self._fresh_copy().numbers()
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

    def _fresh_copy(self) -> Self:
        """Return a copy with its own copy of the plug-in's global variables, which a call may change."""
        return cloudpickle.loads(cloudpickle.dumps(self))


@dataclass(frozen=True)
class NetworkRehearsal(Rehearsal):
    """This rehearsal's numbers are the logits and mean weight magnitudes of a plug-in space's network."""

    space: Space
    architecture: str

    @property
    def code(self) -> PluginCode:
        """Identify the stored work that goes stale if the numbers change. Messages quote its name."""
        return PluginCode(f"the trainings in {self.space.name}", str(self.space.version))

    def parameters(self) -> list[Parameters]:
        """Add the architecture to what the result's key is hashed from."""
        return [parameters | {"arch": self.architecture} for parameters in super().parameters()]

    def numbers(self) -> np.ndarray:
        """Return a fingerprint of a plug-in's network: its logits on fixed noise, and its weights' sizes.

        If a later run gets other numbers, the stored trainings in that space are stale.
        """
        import torch

        from harness.core.randomness import seeded_everywhere

        network = self.space.build(self.architecture, CLASSES, seed=0).train()
        with seeded_everywhere(0), torch.no_grad():
            logits = network(_fixed_images(self.space))
            magnitudes = [float(weight.abs().mean()) for weight in network.parameters()]
            return np.concatenate([logits.float().flatten().numpy(), magnitudes])


@dataclass(frozen=True)
class ProxyRehearsal(Rehearsal):
    """This rehearsal's number is a plug-in proxy's score of a cell that has every operation."""

    proxy: Proxy

    @property
    def code(self) -> PluginCode:
        """Identify the stored work that goes stale if the numbers change. Messages quote its name."""
        return PluginCode(f"the searches by {self.proxy.name}", str(self.proxy.version))

    def numbers(self) -> np.ndarray:
        """Return a fingerprint of a plug-in proxy: its score of one fixed network on fixed noise.

        The cell has each of the five operations, and the last once more to fill its six edges. If a later run
        gets another number, the stored searches by that proxy are stale.
        """
        import torch

        from harness.proxies.engine import score_network

        space = SPACES["nb201"]
        network = space.build(to_text([CANDIDATES[-1], *CANDIDATES]), CLASSES, seed=0)
        images, targets = _fixed_images(space), torch.arange(BATCH_SIZE)
        (score,) = score_network(network, images, targets, [self.proxy], seed=0, is_builtin=True).values()
        if score.status.is_transient:
            raise OSError(score.reason)  # `run` reports an OSError as a transient fault.
        return np.array([score.value])


def _fixed_images(space: Space) -> Tensor:
    """Return a small batch of noise at the space's image size, which is the same in every call."""
    import torch

    shape = BATCH_SIZE, 3, space.image_size, space.image_size
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))
