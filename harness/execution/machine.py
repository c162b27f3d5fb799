"""What this machine has: its device, and room for how many workers."""

import os
import platform
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import loky
import psutil

from harness.core.errors import HarnessError, unknown

DEVICES = ("auto", "cpu", "cuda")
IDLE_WORKER_MEGABYTES = 500
CPU_INFO = Path("/proc/cpuinfo")
# A container's memory limit does not show in the machine's own figures.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Device:
    kind: str
    """"cpu" or "cuda"."""
    hardware: str
    gpus: tuple[tuple[str, str], ...] = ()
    """Each one's entry for CUDA_VISIBLE_DEVICES, and its name."""

    def describe(self) -> str:
        return f"{self.hardware} ({self.kind}, torch {version('torch')})"

    def share(self, worker: int) -> "Device":
        """What one worker gets: the GPUs go round."""
        return _on_gpus([self.gpus[worker % len(self.gpus)]]) if self.gpus else self


def check_device_name(request: str) -> None:
    if request == "mps":
        raise HarnessError("Apple's MPS has no float64, which the proxies need. Use --device cpu.")
    if request not in DEVICES:
        raise unknown("device", request, DEVICES)


def choose_device(request: str) -> Device:
    check_device_name(request)
    if request != "cpu" and (names := _gpu_names()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        entries = visible.replace(" ", "").split(",") if visible else map(str, range(len(names)))
        return _on_gpus(list(zip(entries, names, strict=False)))
    if request == "cuda":
        raise HarnessError(
            f"torch {version('torch')} finds no GPU. Use --device cpu, or install a CUDA build of torch."
        )
    return Device("cpu", _processor())


def _on_gpus(gpus: list[tuple[str, str]]) -> Device:
    names = " and ".join(dict.fromkeys(name for _, name in gpus))
    return Device("cuda", f"{names} with {_processor()}", tuple(gpus))


def count_cores() -> int:
    """Those that this process may use."""
    return loky.cpu_count()


def count_workers(request: int | None, device: Device, task_megabytes: int) -> int:
    """One a core, as far as the free memory goes; or one a GPU. An explicit request stands."""
    if request is not None:
        if request < 1:
            raise HarnessError(f"the number of workers must be at least 1, not {request}.")
        return request
    if device.gpus:
        return len(device.gpus)
    return max(1, min(count_cores(), free_megabytes() // (IDLE_WORKER_MEGABYTES + task_megabytes)))


def busy_core_seconds() -> float:
    """Spent by all the machine's processes since it started. Its rate of growth is the load."""
    times = psutil.cpu_times()
    return times.user + times.system + getattr(times, "nice", 0)


def _gpu_names() -> list[str]:
    if version("torch").endswith("+cpu"):  # Spares a run from the store the seconds that importing takes.
        return []
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [torch.cuda.get_device_name(index) for index in range(count)]


def free_megabytes() -> int:
    free = psutil.virtual_memory().available
    for limit in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return free // 2**20


def _processor() -> str:
    """With its generation, which a virtual machine leaves out of the name. Generations round differently."""
    if platform.system() == "Darwin":  # platform.processor() is "arm" on every Apple chip.
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    with suppress(OSError, KeyError):
        first, _, _ = CPU_INFO.read_text().partition("\n\n")
        about = {
            key.strip(): value.strip() for key, _, value in (n.partition(":") for n in first.splitlines())
        }
        if "CPU part" in about:
            return f"ARM, implementer {about['CPU implementer']} part {about['CPU part']}"
        return f"{about['model name']}, family {about['cpu family']} model {about['model']}"
    return platform.processor() or platform.machine()
