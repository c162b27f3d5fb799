"""Times a peer and us in one run, each in a process of its own on one thread.

They take turns, so that a change in the machine's load strikes all alike. The peer runs twice: as it ships,
and with the setting of the C library's allocator that we apply to our own processes.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from harness.kernels.allocator import keep_freed_memory

Work = Callable[[Any], object]


def take_turns(theirs: Work, ours: Sequence[Work], items: Iterable[Any]) -> np.ndarray:
    """Seconds (items, sides): the peer, the peer with our allocator, and ours. The first item warms up."""
    sides = [(theirs, False), (theirs, True), *((work, True) for work in ours)]
    with ExitStack() as stack:
        pools = [
            stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for _ in sides
        ]
        turns = [
            [pool.submit(_seconds, *side, item).result() for pool, side in zip(pools, sides, strict=True)]
            for item in items
        ]
    return np.array(turns[1:])


def report(case: str, seconds: np.ndarray, target: float, multiply_adds: float = 0) -> bool:
    """Prints one line, and returns whether the target is met against the peer as it ships."""
    shipped, helped, own = seconds
    share = f"; {multiply_adds / own / _best_rate():.0%} of the arithmetic limit" if multiply_adds else ""
    print(
        f"{case}: ours {own:.3f} s; theirs {shipped:.3f} s, {shipped / own:.2f}× (target {target:g}×); "
        f"with our allocator {helped:.3f} s, {helped / own:.2f}×{share}"
    )
    return shipped / own >= target


@cache
def _best_rate() -> float:
    """Multiply-adds a second on one thread, in the best of 50 large matrix products or convolutions."""
    matrix = torch.randn(1024, 1024)
    images, kernel = (
        torch.randn(shape).to(memory_format=torch.channels_last)
        for shape in ((16, 128, 18, 18), (128, 128, 3, 3))
    )
    cases = [
        (1024**3, matrix.matmul, matrix),
        (16**3 * kernel.numel(), partial(torch.conv2d, images), kernel),
    ]
    return max(count / _seconds(work, True, item) for count, work, item in cases * 50)


def _seconds(work: Work, keep_memory: bool, item: Any) -> float:
    torch.set_num_threads(1)
    if keep_memory:
        keep_freed_memory()
    started = time.perf_counter()
    work(item)
    return time.perf_counter() - started
