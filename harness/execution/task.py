"""A Task is the unit of work that a worker runs, and a Result is what the store keeps of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from harness.core.hashing import digest
from harness.core.status import Status

if TYPE_CHECKING:
    from harness.execution.machine import Device
    from harness.execution.reads import Files

NODE_GAP_DIVISOR = 4
"""Node values may differ this many times more than their total, in which their rounding errors cancel."""
Parameters = dict[str, Any]
"""Parameters hold everything that a result depends on, as JSON values. Their digest is the result's key."""


class PluginCode(NamedTuple):
    """A PluginCode identifies a user's plug-in: a proxy, a ranker, a space or a rule."""

    name: str
    version: str
    """The version is the digest of the plug-in's source code."""


def plugin_code_among(*methods: Any) -> frozenset[PluginCode]:
    """Return the methods that are plug-ins. A plug-in's version is text, and a built-in one's a number."""
    plugins = [method for method in methods if isinstance(method.version, str)]
    return frozenset(PluginCode(plugin.name, plugin.version) for plugin in plugins)


@dataclass(frozen=True, eq=False, slots=True)
class Result:
    """A Result holds the outcome of one computation, such as one proxy's score on one architecture.

    Attributes:
        status: How the computation ended.
        value: The main number, such as a score's total or a fit's seconds.
        values: Any further numbers, such as a score's node values or a fit's predictions.
        reason: The cause of a status other than OK.
        details: JSON text, for a result that holds more than numbers.
        device: "cpu" or "cuda". The worker fills this in, unless the task has done so.
        hardware: The name of the processor and of any GPU. The worker fills this in.
        threads: The number of threads that torch used. The worker fills this in.
        torch: The version of torch. The worker fills this in.
        shipped: True if the result came with the package, and was not computed by this user.
        revision: The `Store.revision` of the run that computed it, if it depends on a plug-in. Otherwise 0.
        reads: The files that each plug-in read during the task, by the plug-in's version. The store keeps
            them in rows of their own.
    """

    status: Status
    value: float = math.nan
    values: np.ndarray | None = None
    reason: str = ""
    details: str | None = field(default=None, kw_only=True)
    device: str = ""
    hardware: str = ""
    threads: int = 0
    torch: str = ""
    shipped: bool = False
    revision: int = 0
    reads: "dict[str, Files] | None" = None

    @property
    def machine(self) -> str:
        """Describe the hardware, the device and the version of torch that computed the result."""
        return f"{self.hardware} ({self.device}, torch {self.torch})"

    @property
    def numbers(self) -> np.ndarray:
        """Return `values`, or else `value` as an array of one number."""
        return np.atleast_1d(self.value if self.values is None else self.values)


class Task(ABC):
    """A Task is work that yields one result, or several that are cheaper to compute together than apart.

    A subclass implements `parameters` and `run`, and sets `timeout_seconds`. If it yields several results,
    it also implements `only`, and `plugin_code` with one entry for each result. The other methods are hooks
    for tasks that keep a checkpoint, run plug-ins, or have shipped results.

    A task is pickled and sent to another process, perhaps on another machine, so it must carry its own data.
    It may be run more than once, and is not run at all if the store already has its results.

    Attributes:
        timeout_seconds: The time after which the worker is killed and the results get the status TIMEOUT.
            None means that there is no limit.
        uses_gpu: False for work that gains nothing from a GPU, and is better spread over all the CPU's cores.
        is_cheap_to_repeat: True if the task is quick and repeatable. A few of its stored results are then
            computed again in each run, to check that the plug-ins behind them have not changed.

    Example:
        >>> from dataclasses import dataclass
        >>> @dataclass
        ... class Powers(Task):
        ...     base: int
        ...     exponents: list[int]
        ...     timeout_seconds = 60
        ...
        ...     def parameters(self):
        ...         return [{"task": "power", "base": self.base, "exponent": n} for n in self.exponents]
        ...
        ...     def run(self, device):
        ...         return [Result(Status.OK, self.base**n) for n in self.exponents]
        ...
        ...     def only(self, positions):
        ...         return Powers(self.base, [self.exponents[position] for position in positions])
        ...
        ...     def plugin_code(self):
        ...         return [frozenset() for _ in self.exponents]
        >>> task = Powers(2, [1, 3, 5])
        >>> [result.value for result in task.run("cpu")]
        [2, 8, 32]
        >>> task.only([2]).parameters()
        [{'task': 'power', 'base': 2, 'exponent': 5}]
    """

    timeout_seconds: float | None
    uses_gpu: ClassVar[bool] = True
    is_cheap_to_repeat: ClassVar[bool] = False

    @abstractmethod
    def parameters(self) -> list[Parameters]:
        """Describe each result by everything that it depends on.

        The store finds a result by the digest of its parameters. So they must include the seed, the digest of
        the data and the version of each method, and nothing that leaves the result as it is, such as a path.

        Returns:
            One dictionary for each result, in the order in which `run` returns the results.
        """

    @abstractmethod
    def run(self, device: str) -> list[Result]:
        """Compute the results. This is called in a worker process.

        A failure that would recur belongs in a result's status, so that it is stored. An exception counts as
        a transient fault of all the task's results, which are tried again and are not stored. Only a
        WriteError stops the whole run.

        Args:
            device: The torch device to compute on, "cpu" or "cuda".

        Returns:
            One result for each entry of `parameters()`.
        """

    def only(self, positions: list[int]) -> "Task":
        """Narrow the task to some of its results, because the others are known or are to be tried apart.

        Args:
            positions: Indices into `parameters()`.

        Returns:
            A task that yields just those results, in that order. A task with one result returns itself.
        """
        return self

    def plugin_code(self) -> list[frozenset[PluginCode]]:
        """Name the plug-ins behind each result, since they may change in ways that the key does not show.

        Returns:
            One set for each result, which is empty if the result depends on no plug-in. By default there is
            one set, which holds the plug-ins of all the task's rehearsals.
        """
        plugins: set[PluginCode] = set()
        for rehearsal in self.rehearsals():
            plugins |= rehearsal.plugin_code()[0]
        return [frozenset(plugins)]

    def rehearsals(self) -> Sequence["Task"]:
        """List short tasks that call the same plug-ins, if this task is too costly to repeat as a check.

        Returns:
            Tasks with one result each. If one of them differs from its stored result, then the plug-in has
            changed, and this task's stored results are stale too.
        """
        return ()

    def at_revision(self, revision: int) -> "Task":
        """Keep the task from resuming a checkpoint that was written before its plug-ins changed.

        Args:
            revision: The `Store.revision` of the run that last found a change in the task's plug-ins.

        Returns:
            The task to run in place of this one. A task without checkpoints returns itself.
        """
        return self

    def on_device(self, device: "Device") -> "Task":
        """Tell the task on which hardware it is about to run. The worker calls this just before `run`.

        Args:
            device: The worker's device.

        Returns:
            The task to run in place of this one. A task that does not record its hardware returns itself.
        """
        return self

    def for_remote_worker(self) -> "Task":
        """Adapt the task to a cluster's machine, which cannot see the store. This is called on that machine.

        Returns:
            The task to run in place of this one. A task that writes no file returns itself.
        """
        return self

    def clean_up(self) -> None:  # noqa: B027
        """Delete the task's checkpoint, if it has one. This is called once its results are in the store."""

    def gap(self, local: Result, shipped: Result, /) -> float:
        """Measure how far a shipped result is from the same result as this machine computes it.

        By default this is the larger of two differences: that of the totals, and a quarter of the summed
        differences of the node values. It is divided by the summed magnitudes of the shipped node values.

        Args:
            local: The result that was computed on this machine. Its status is OK.
            shipped: The result that came with the package. Its status is OK.

        Returns:
            0 for equal results, and about 1 for unrelated ones.
        """
        if local.numbers.shape != shipped.numbers.shape:
            return 1
        total_difference = abs(local.value - shipped.value)
        node_difference = np.abs(local.numbers - shipped.numbers).sum() / NODE_GAP_DIVISOR
        # Node values of both signs may all but cancel, so the total itself would be too strict a scale.
        scale = max(np.abs(shipped.numbers).sum(), 1e-300)
        return float(np.max([total_difference, node_difference]) / scale)


def result_keys(task: Task) -> list[str]:
    """Return the key under which the store keeps each of the task's results."""
    return [digest(parameters) for parameters in task.parameters()]


KeyedResults = list[tuple[Parameters, Result]]
"""KeyedResults pair each result with the parameters that make its key, as `Store.save` takes them."""
Compute = Callable[[list[Task]], Mapping[str, Result]]
"""A Compute function runs tasks, and returns their results by key."""
