"""Measure the time and peak memory of `nas-harness evaluate` on wide and on long tables of scores.

    python benchmarks/scripts/evaluate_at_scale.py

The architectures are only names, because NAS-Bench-201 has too few. It needs a POSIX system.
"""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

ROWS = 15_625
TARGET_SECONDS = 60


def measure(rows: int, columns: int) -> float:
    """Evaluate a random table of scores in a new process, print its time and memory, and return the time."""
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"accuracy": rng.uniform(10, 95, rows), "params": rng.integers(100, size=rows)})
    truth.index = pd.Index([f"net-{number}" for number in range(rows)], name="arch")
    scores = pd.DataFrame(
        {f"m{number}": truth.accuracy + rng.normal(0, 5 * number, rows) for number in range(1, columns + 1)}
    )
    with tempfile.TemporaryDirectory() as folder:
        truth.to_csv(f"{folder}/truth.csv")
        scores.to_csv(f"{folder}/scores.csv")
        started = time.perf_counter()
        command = [sys.executable, "-m", "harness", "evaluate", "scores.csv", "--truth", "truth.csv"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10  # macOS counts bytes, Linux kilobytes.
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / units_per_megabyte
    print(f"{rows:,} rows, {columns} columns: {seconds:.0f} s, {megabytes:,.0f} MB")
    return seconds


if __name__ == "__main__":
    # They run in order of size, because the system keeps only the highest peak of memory.
    measure(ROWS, columns=2)
    ten_column_seconds = measure(ROWS, columns=10)
    measure(10 * ROWS, columns=2)
    sys.exit(1 if ten_column_seconds > TARGET_SECONDS else 0)
