"""Repeatable use of torch's global state: its generators, which layers read, and its choice of kernels."""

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
    """Work repeatably and in full float32 on this kind of device.

    TF32 or bfloat16 would move scores in their third digit.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    kernels = [backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    with ExitStack() as restore:
        for kernel in kernels:
            restore.callback(_set_precision, kernel, kernel.fp32_precision)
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


def _set_precision(kernel: Any, precision: str) -> None:
    """One that it inherited stays inherited."""
    kernel.fp32_precision = "none"
    if kernel.fp32_precision != precision:
        kernel.fp32_precision = precision


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the generators of the CPU and of `device`, then give the caller's streams back untouched."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def seeded_everywhere(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """The same with Python's and NumPy's global generators too, for code that we did not write."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    try:
        with seeded(seed, device):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
