"""Runs a test's function in the process that has the stand-in GPU of `stand_in_device`.

torch cannot unload a device, and behaves differently once it has one. So the stand-in lives in one
subprocess, which all the tests share.
"""

import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

GPU = "gpu"
"""Pass this as the device wherever the harness takes "cuda"."""


@dataclass
class Usage:
    """A Usage counts what some code asked of the stand-in GPU."""

    waits: Counter = field(default_factory=Counter)
    """This counts the host's waits by cause and source line, such as "read at harness/api/scoring.py:12"."""
    operations: Counter = field(default_factory=Counter)
    """This counts the operations by name. It leaves out views and allocations, which launch no kernel."""


OPEN_USAGES = []


@contextmanager
def counting():
    """Yield a Usage that counts what the stand-in GPU does within `with`."""
    OPEN_USAGES.append(Usage())
    try:
        yield OPEN_USAGES[-1]
    finally:
        OPEN_USAGES.pop()


def run_with_gpu(function, *arguments):
    """Return function(*arguments), computed in the process that has the stand-in GPU.

    The function must be defined at the top level of a module. Its exceptions are raised here.
    """
    return _process().submit(_call, sys.path, function.__module__, function.__name__, arguments).result()


@cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _call(import_path, module_name, function_name, arguments):
    """Call a function in the subprocess. pytest may have added its folder to the path since that started."""
    import importlib

    sys.path[:] = import_path
    importlib.import_module("stand_in_device")
    return getattr(importlib.import_module(module_name), function_name)(*arguments)
