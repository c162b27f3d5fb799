"""This module finds out which device this machine has, and how many workers it has room for."""

import os
import platform
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import loky
import psutil

from harness.core.errors import HarnessError, unknown_name_error

DEVICES = ("auto", "cpu", "cuda")
IDLE_WORKER_MEGABYTES = 500
CPU_INFO = Path("/proc/cpuinfo")
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
"""These files hold a container's memory limit, which does not show in the machine's own figures."""


class Gpu(NamedTuple):
    id: str
    """The id selects this GPU in CUDA_VISIBLE_DEVICES."""
    name: str


@dataclass(frozen=True)
class Device:
    """A Device is the hardware that tasks run on: the processor alone, or with one or more GPUs.

    Attributes:
        kind: The torch device, "cpu" or "cuda".
        hardware: The names of the GPUs and the processor, as results and reports give them.
        gpus: The GPUs that may be used.
    """

    kind: str
    hardware: str
    gpus: tuple[Gpu, ...] = ()

    def describe(self) -> str:
        return f"{self.hardware} ({self.kind}, torch {version('torch')})"

    def for_worker(self, worker_number: int) -> "Device":
        """Return the device of one worker. The GPUs are dealt out in turn, one to each worker."""
        if not self.gpus:
            return self
        return _cuda_device([self.gpus[worker_number % len(self.gpus)]])


def check_device_name(name: str) -> None:
    """Raise a HarnessError unless `name` is one of DEVICES."""
    if name == "mps":
        raise HarnessError("Apple's MPS has no float64, which the proxies need. Use --device cpu.")
    if name not in DEVICES:
        raise unknown_name_error("device", name, DEVICES)


def choose_device(name: str) -> Device:
    """Resolve the value of --device on this machine.

    Args:
        name: "cpu", "cuda", or "auto", which takes the GPUs if torch finds any.

    Returns:
        The processor, or all the visible GPUs.

    Example:
        >>> choose_device("cpu").kind
        'cpu'
    """
    check_device_name(name)
    gpus = [] if name == "cpu" else _visible_gpus()
    if gpus:
        return _cuda_device(gpus)
    if name == "cuda":
        raise HarnessError(
            f"torch {version('torch')} finds no GPU. Use --device cpu, or install a CUDA build of torch."
        )
    return Device("cpu", _processor_name())


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    return loky.cpu_count()


def count_workers(requested: int | None, device: Device, task_megabytes: int) -> int:
    """Decide how many workers to start.

    Args:
        requested: The number that the user asked for, if any. It is used as it is.
        device: The device that they will run on.
        task_megabytes: The memory that the largest task needs.

    Returns:
        By default, one worker for each GPU. Without GPUs, one for each core, as far as the free memory goes.

    Example:
        >>> count_workers(None, Device("cpu", "a processor"), task_megabytes=10**9)
        1
    """
    if requested is not None:
        if requested < 1:
            raise HarnessError(f"the number of workers must be at least 1, not {requested}.")
        return requested
    if device.gpus:
        return len(device.gpus)
    workers_that_fit = free_megabytes() // (IDLE_WORKER_MEGABYTES + task_megabytes)
    return max(1, min(count_cores(), workers_that_fit))


def busy_core_seconds() -> float:
    """Return the CPU seconds that all processes have used since boot. Their rate of growth is the load."""
    times = psutil.cpu_times()
    return times.user + times.system + getattr(times, "nice", 0)


def free_megabytes() -> int:
    """Return the memory that is still available, within the limit of the container if there is one."""
    free_bytes = psutil.virtual_memory().available
    for limit_file in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # The file is absent, or says "max".
            limit_bytes = int(Path(limit_file).read_text())
            free_bytes = min(free_bytes, limit_bytes - psutil.Process().memory_info().rss)
    return free_bytes // 2**20


def _cuda_device(gpus: list[Gpu]) -> Device:
    """Return the device made of these GPUs. Its hardware text names each model once, and the processor."""
    distinct_names = dict.fromkeys(gpu.name for gpu in gpus)
    return Device("cuda", f"{' and '.join(distinct_names)} with {_processor_name()}", tuple(gpus))


def _visible_gpus() -> list[Gpu]:
    """List the GPUs that torch finds, with the ids that they have in CUDA_VISIBLE_DEVICES if it is set."""
    names = _gpu_names()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    ids = visible.replace(" ", "").split(",") if visible else [str(index) for index in range(len(names))]
    return [Gpu(gpu_id, name) for gpu_id, name in zip(ids, names, strict=False)]


def _gpu_names() -> list[str]:
    # Importing torch takes seconds, which a run that finds all its results in the store can do without.
    if version("torch").endswith("+cpu"):
        return []
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [torch.cuda.get_device_name(index) for index in range(count)]


def _processor_name() -> str:
    """Return the name of the processor, with its generation, since generations round differently.

    A virtual machine leaves the generation out of the model name, so the family and model numbers are added.
    """
    if platform.system() == "Darwin":  # platform.processor() is "arm" on every Apple chip.
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    with suppress(OSError, KeyError):
        info = _read_cpu_info()
        if "CPU part" in info:
            return f"ARM, implementer {info['CPU implementer']} part {info['CPU part']}"
        return f"{info['model name']}, family {info['cpu family']} model {info['model']}"
    return platform.processor() or platform.machine()


def _read_cpu_info() -> dict[str, str]:
    """Return the fields that Linux lists for the first core."""
    first_core, _, _ = CPU_INFO.read_text().partition("\n\n")
    fields = {}
    for line in first_core.splitlines():
        name, _, value = line.partition(":")
        fields[name.strip()] = value.strip()
    return fields
