"""Repeatable use of torch's global state: its generators, which layers read, and its choice of kernels."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


@contextmanager
def repeatable_kernels() -> Iterator[None]:
    """Have a GPU work repeatably and in full float32. TF32 would move scores in their third digit."""
    lowered = torch.backends.cuda.matmul.fp32_precision == "tf32"
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        try:
            if lowered:
                torch.backends.cuda.matmul.allow_tf32 = False
            yield
        finally:
            if lowered:
                torch.backends.cuda.matmul.allow_tf32 = True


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
