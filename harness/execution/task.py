"""The unit of work, and what comes of it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from harness.core.status import Status

if TYPE_CHECKING:
    from harness.execution.machine import Device

Parameters = dict[str, Any]
"""All that a result depends on, as JSON values. Its digest is the result's key."""


@dataclass(frozen=True, eq=False, slots=True)
class Result:
    status: Status
    value: float = math.nan
    values: np.ndarray | None = None
    reason: str = ""
    details: str | None = field(default=None, kw_only=True)
    """JSON, for a result with more to it than numbers."""
    # Where it was computed. The worker fills these in.
    device: str = ""
    hardware: str = ""
    threads: int = 0
    torch: str = ""
    shipped: bool = False
    """Whether it came with the package."""

    @property
    def machine(self) -> str:
        return f"{self.hardware} ({self.device}, torch {self.torch})"


class Task(ABC):
    """Work that yields one or more results, which are cheaper to compute together than apart."""

    timeout_seconds: float | None
    uses_gpu: ClassVar[bool] = True

    @abstractmethod
    def parameters(self) -> list[Parameters]:
        """One entry for each result."""

    @abstractmethod
    def run(self, device: str) -> list[Result]:
        """Called in a worker."""

    def gap(self, own: Result, shipped: Result) -> float:
        """How far apart two results that both worked are, from 0 to about 1."""
        parts = shipped.value if shipped.values is None else shipped.values
        return abs(own.value - shipped.value) / max(float(np.abs(parts).sum()), abs(own.value), 1e-300)

    def on(self, device: "Device") -> "Task":
        """The task as it runs on `device`, for one that records its surroundings."""
        return self

    def elsewhere(self) -> "Task":
        """The task as it runs on a machine that cannot see the store."""
        return self

    def tidy(self) -> None:  # noqa: B027
        """Called once its results are in the store."""

    def only(self, positions: list[int]) -> "Task":
        """The task that yields only these of the results. A task with several results overrides it."""
        return self
