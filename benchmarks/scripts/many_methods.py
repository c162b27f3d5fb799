"""Time `nas-harness evaluate` as it writes a report of 100 methods on 300 architectures.

    python benchmarks/scripts/many_methods.py

It exits 1 if the target is missed, so run it on a quiet machine.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

METHODS = 100
ARCHITECTURES = 300
TARGET_SECONDS = 30


def measure(folder: Path) -> float:
    """Write random scores and accuracies to `folder`, and return the seconds that their report takes."""
    rng = np.random.default_rng(0)
    names = pd.Index([f"network {number}" for number in range(ARCHITECTURES)], name="arch")
    accuracies = rng.uniform(10, 95, ARCHITECTURES)
    scores = {f"method {number}": rng.normal(accuracies, 5 + number) for number in range(METHODS)}
    pd.DataFrame({"accuracy": accuracies}, names).to_csv(folder / "truth.csv")
    pd.DataFrame(scores, names).to_csv(folder / "scores.csv")
    arguments = [
        "evaluate",
        folder / "scores.csv",
        "--truth",
        folder / "truth.csv",
        "--out",
        folder / "report",
    ]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "harness", *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        seconds = measure(Path(scratch))
    print(f"{METHODS} methods on {ARCHITECTURES} architectures: {seconds:.1f} s, of {TARGET_SECONDS} allowed")
    sys.exit(1 if seconds > TARGET_SECONDS else 0)
