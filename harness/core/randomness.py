"""These context managers make torch repeatable, by fixing its seeds, its kernels and its settings."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

CPU = torch.device("cpu")


@contextmanager
def repeatable_kernels(device: str = "cpu") -> Iterator[None]:
    """Make torch use deterministic, full-float32 kernels on `device`, and restore its settings afterwards.

    Kernels in TF32 or bfloat16 would move scores in their third digit.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    mkldnn = backends.mkldnn
    kernels = [backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    with ExitStack() as restore:
        for kernel in kernels:
            restore.callback(_restore_precision, kernel, kernel.fp32_precision)
        # torch's older switches must agree with these. It refuses to read them once the caller has used both.
        with suppress(RuntimeError):
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for switch, value in (("allow_tf32", False), ("benchmark", False), ("deterministic", True)):
            with suppress(RuntimeError):
                restore.callback(setattr, cudnn, switch, getattr(cudnn, switch))
                setattr(cudnn, switch, value)
        for kernel in kernels:
            kernel.fp32_precision = "ieee"
        if device != "cpu":
            # A GPU's fused attention adds up its gradients in no fixed order. The CPU's is repeatable.
            restore.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


def _restore_precision(kernel: Any, precision: str) -> None:
    """Give a kernel its earlier precision back, by inheriting torch's global setting if that gives it."""
    kernel.fp32_precision = "none"  # This makes the kernel inherit.
    if kernel.fp32_precision != precision:
        kernel.fp32_precision = precision


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch's generators for the CPU and for `device`, and restore their states afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def seeded_everywhere(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the global generators of torch, Python and NumPy, and restore their states afterwards.

    A user's code may draw from any of them.
    """
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    try:
        with seeded(seed, device):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def default_torch_settings() -> Iterator[None]:
    """Work in float32, with gradients and without autocast, and then restore the caller's settings.

    A plug-in may change these process-wide settings, and that must not change any other method's numbers.
    """
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), ExitStack() as contexts:
            for device in ("cpu", "cuda"):
                if torch.is_autocast_enabled(device):
                    contexts.enter_context(torch.autocast(device, enabled=False))
            yield
    finally:
        torch.set_default_dtype(dtype)
