"""This setting of the C library's allocator keeps one network's memory for the next."""

import ctypes
import os
import platform
from functools import cache

# These are the numbers of two options in glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
DASK_TRIM_THRESHOLD = "65536"
"""Dask's nanny sets this for every worker, whose memory it watches. It does not watch our processes."""


@cache
def keep_freed_memory() -> None:
    """Let glibc hold up to 2 GB of freed memory, for the rest of the process.

    By default it hands a network's activations back to the system and faults them in again, page by page,
    for the next network. That takes a tenth of the time, and more with grasp. A user's setting is left alone.
    """
    if platform.libc_ver()[0] == "glibc" and not _user_has_set_trimming():
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def _user_has_set_trimming() -> bool:
    """Return whether the environment sets glibc's trim threshold, other than to the value that Dask sets."""
    threshold = os.environ.get("MALLOC_TRIM_THRESHOLD_", DASK_TRIM_THRESHOLD)
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    return threshold != DASK_TRIM_THRESHOLD or "glibc.malloc.trim_threshold" in tunables
