"""Measure how often `continuous.py` reports a slowdown in equal code, and if it finds a planted one of 30%.

    python benchmarks/scripts/false_alarms.py FOLDER [asv's options]

It clones HEAD into FOLDER, and resumes there. Without options, all the timed benchmarks run.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.commands.compare.findings import Verdict
from harness.commands.compare.speed import compare_speed
from harness.core.defaults import TOLERANCE

RUNS = 10
FUNCTIONS_TO_SLOW = {
    "harness/api/scoring.py": ["build", "score_model"],
    "harness/stats/bootstrap.py": ["correlate"],
}
AFFECTED_BENCHMARKS = ("proxies.Engine.time", "overheads.Bootstrap.time")
SLOWDOWN_SOURCE = """
def _slowed(function):
    from time import perf_counter, sleep

    def call(*arguments, **options):
        started = perf_counter()
        result = function(*arguments, **options)
        sleep(0.3 * (perf_counter() - started))
        return result

    return call
"""


class Timing(NamedTuple):
    """A Timing compares one benchmark between two commits."""

    ratio: float
    is_alarm: bool
    """This is True if the ratio was reported as a regression."""


def git(folder: Path, *arguments: str) -> None:
    """Run git in `folder` under a placeholder identity, so that it can commit where no user is configured."""
    subprocess.run(["git", "-c", "user.name=asv", "-c", "user.email=", *arguments], cwd=folder, check=True)


def prepare_clone(folder: Path) -> None:
    """Clone this repository and add two commits, so that HEAD~2 and HEAD~1 are equal, and HEAD is slower."""
    git(Path(), "clone", "--quiet", ".", str(folder))
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "The same")
    for file, function_names in FUNCTIONS_TO_SLOW.items():
        with (folder / file).open("a") as source:
            source.write(SLOWDOWN_SOURCE)
            for name in function_names:
                source.write(f"{name} = _slowed({name})\n")
    git(folder, "commit", "--quiet", "--all", "--message", "Slower")


def compare_commits(
    folder: Path, run_name: str, base: str, new: str, options: list[str]
) -> dict[str, Timing]:
    """Compare two commits of the clone, unless that run is saved, and return each benchmark's timing."""
    saved_run = folder / "reports" / run_name
    if not saved_run.exists():
        script = [sys.executable, "benchmarks/scripts/continuous.py", base, new, *options]
        subprocess.run(script, cwd=folder, stdout=subprocess.DEVNULL, check=False)
        shutil.move(folder / "reports/asv", saved_run)
    timings = {}
    for finding in compare_speed(saved_run / "base.json", saved_run / "new.json", TOLERANCE):
        ratio = float(finding.detail.removeprefix("× "))
        timings[finding.subject] = Timing(ratio, finding.verdict is Verdict.REGRESSION)
    return timings


def main(folder: Path, options: list[str]) -> int:
    """Print the rate of false alarms, and return the exit code: 1 if the planted slowdown is missed.

    An alarm is a reported slowdown. It is false if the two commits hold equal code. The clone in `folder` has
    such a pair, and a last commit that is slowed on purpose.
    """
    if not folder.exists():
        prepare_clone(folder)
    planted = compare_commits(folder, "planted", "HEAD~1", "HEAD", options)
    equal_runs = [compare_commits(folder, f"equal-{run}", "HEAD~2", "HEAD~1", options) for run in range(RUNS)]

    ratios = [timing.ratio for run in equal_runs for timing in run.values()]
    runs_with_alarm = [run for run in equal_runs if any(timing.is_alarm for timing in run.values())]
    print(
        f"Equal code: alarms in {len(runs_with_alarm)} of {RUNS} runs, each of {len(equal_runs[0])} timings"
    )
    print(f"The ratios' 50th, 95th, 99th and 100th percentiles: {np.percentile(ratios, [50, 95, 99, 100])}")

    is_caught = False
    for name, timing in planted.items():
        is_slowed = name.startswith(AFFECTED_BENCHMARKS)
        code = "slowed" if is_slowed else "equal"
        alarm = "alarm" if timing.is_alarm else ""
        print(f"{code:6} × {timing.ratio:.2f} {alarm:5} {name}")
        if is_slowed and timing.is_alarm:
            is_caught = True
    return 0 if is_caught else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:] or ["--bench=[.]time"]))
