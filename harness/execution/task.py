"""The unit of work, and what comes of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from harness.core.status import Status

if TYPE_CHECKING:
    from harness.execution.machine import Device
    from harness.execution.reads import Files

NODE_LEEWAY = 4
"""Rounding moves single node values more than their total, in which the moves cancel."""
Parameters = dict[str, Any]
"""All that a result depends on, as JSON values. Its digest is the result's key."""


class PluginCode(NamedTuple):
    """A user's proxy, ranker, space or rule."""

    name: str
    version: str
    """The digest of its plug-in's source."""


def plugin_code_among(*methods: Any) -> frozenset[PluginCode]:
    """Pick out the plug-ins, whose version is a digest where a built-in method's is a number."""
    return frozenset(PluginCode(m.name, m.version) for m in methods if isinstance(m.version, str))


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
    revision: int = 0
    """A result of users' code records here the `Store.revision` of the run that computed it."""
    reads: "dict[str, Files] | None" = None
    """The files that its task's plug-ins read, by their versions. These are stored apart from it."""

    @property
    def machine(self) -> str:
        return f"{self.hardware} ({self.device}, torch {self.torch})"


class Task(ABC):
    """Work that yields one or more results, which are cheaper to compute together than apart."""

    timeout_seconds: float | None
    uses_gpu: ClassVar[bool] = True
    is_cheap_to_repeat: ClassVar[bool] = False
    """Whether a few stored results may be computed again as a check, and should then come out the same."""

    @abstractmethod
    def parameters(self) -> list[Parameters]:
        """One entry for each result."""

    @abstractmethod
    def run(self, device: str) -> list[Result]:
        """Called in a worker."""

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        """The users' code that each result rests on. It may change in ways that the key does not show."""
        return [frozenset(part for task in self.rehearsals() for part in task.plugin_code()[0])]

    def rehearsals(self) -> Sequence["Task"]:
        """Short tasks that show whether its users' code has changed, if it is too dear to repeat itself."""
        return ()

    def since(self, revision: int) -> "Task":
        """The task as it runs if its users' code last changed at `revision`, for one that resumes."""
        return self

    def gap(self, own: Result, shipped: Result) -> float:
        """How far apart two results that both worked are, from 0 to about 1."""
        ours, theirs = (
            np.atleast_1d(its.value if its.values is None else its.values) for its in (own, shipped)
        )
        if ours.shape != theirs.shape:
            return 1
        # Node values may all but cancel, so their total too is held to their size, and not to its own.
        differences = abs(own.value - shipped.value), np.abs(ours - theirs).sum() / NODE_LEEWAY
        return float(np.max(differences) / max(np.abs(theirs).sum(), 1e-300))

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


KeyedResults = list[tuple[Parameters, Result]]
Compute = Callable[[list[Task]], Mapping[str, Result]]
"""From tasks to their results, by key."""
