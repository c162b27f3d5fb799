"""This module helps tests to plant faults in a run, and to watch the run from outside."""

import os
import time
from pathlib import Path

import pandas as pd

from harness.proxies import Need, Nodes, Proxy


def faulty_proxy(fault, faulty_node_count, log):
    """Make a proxy that counts a network's nodes, and misbehaves on networks with `faulty_node_count`.

    Each call on such a network adds a line to the file `log`. "die" and "hang" need a real worker process.
    "exit" is reported as a crash too, and also works in the test's own process.
    """

    def compute(probe):
        node_count = len(probe.network.weights)
        if node_count != faulty_node_count:
            return float(node_count)
        is_first_call = not Path(log).exists()
        with Path(log).open("a") as file:
            file.write(f"{fault}\n")
        if fault == "hang":
            time.sleep(600)
        if fault == "die":
            os._exit(9)
        if fault == "exit" or (fault == "exit-once" and is_first_call):
            raise SystemExit(9)
        if fault == "memory":
            raise MemoryError
        if fault == "raise":
            raise ZeroDivisionError("planted")
        return float(node_count)

    return Proxy("faulty", compute, Need.NOTHING, Nodes.NONE, "a test")


def wait_until(condition):
    """Poll until the function `condition` returns True, and fail after two minutes."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stored_keys(store):
    """List the key of every row in a store. A result that was saved twice is listed twice."""
    return [key for path in Path(store).glob("*.parquet") for key in pd.read_parquet(path).key]
