"""Proxies that misbehave on networks with a chosen number of nodes. Each call leaves a line in a log."""

import os
import time
from pathlib import Path

import pandas as pd

from harness.proxies import Need, Nodes, Proxy


def faulty_proxy(fault, nodes, log):
    def compute(probe):
        count = len(probe.subject.weights)
        if count != nodes:
            return float(count)
        with Path(log).open("a") as file:
            file.write(f"{fault}\n")
        if fault == "hang":
            time.sleep(600)
        if fault == "die" or (fault == "die-once" and Path(log).read_text().count("\n") == 1):
            os._exit(9)
        if fault == "memory":
            raise MemoryError
        if fault == "raise":
            raise ZeroDivisionError("planted")
        return float(count)

    return Proxy("faulty", compute, Need.NOTHING, Nodes.NONE, "a test")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stored_keys(store):
    return [key for path in Path(store).glob("*.parquet") for key in pd.read_parquet(path).key]
