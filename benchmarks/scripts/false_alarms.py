"""How often `continuous.py` finds a slowdown in equal code, and whether it finds a planted one of 30%.

    python benchmarks/scripts/false_alarms.py FOLDER [asv's options]

It clones HEAD into FOLDER, and resumes there. Without options, all the timed benchmarks run.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from harness.commands.compare.findings import Verdict
from harness.commands.compare.speed import compare_speed
from harness.core.defaults import TOLERANCE

RUNS = 10
SLOWED = {"harness/api.py": ["build", "score_model"], "harness/stats/bootstrap.py": ["correlate"]}
AFFECTED = ("proxies.Engine.time", "overheads.Bootstrap.time")
SLOWDOWN = """
def _slowed(function):
    from time import perf_counter, sleep

    def call(*arguments, **options):
        started = perf_counter()
        result = function(*arguments, **options)
        sleep(0.3 * (perf_counter() - started))
        return result

    return call
"""


def git(folder: Path, *arguments: str) -> None:
    subprocess.run(["git", "-c", "user.name=asv", "-c", "user.email=", *arguments], cwd=folder, check=True)


def prepare(folder: Path) -> None:
    """Leaves HEAD~2 and HEAD~1 equal, and HEAD slower."""
    git(Path(), "clone", "--quiet", ".", str(folder))
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "The same")
    for file, names in SLOWED.items():
        with (folder / file).open("a") as source:
            source.write(SLOWDOWN + "".join(f"{name} = _slowed({name})\n" for name in names))
    git(folder, "commit", "--quiet", "--all", "--message", "Slower")


def measure(
    folder: Path, name: str, base: str, new: str, options: list[str]
) -> dict[str, tuple[float, bool]]:
    """By benchmark: its ratio, and whether that was called a regression."""
    if not (kept := folder / "reports" / name).exists():
        script = [sys.executable, "benchmarks/scripts/continuous.py", base, new, *options]
        subprocess.run(script, cwd=folder, stdout=subprocess.DEVNULL, check=False)
        shutil.move(folder / "reports/asv", kept)
    findings = compare_speed(kept / "base.json", kept / "new.json", TOLERANCE)
    return {
        f.subject: (float(f.detail.removeprefix("× ")), f.verdict is Verdict.REGRESSION) for f in findings
    }


def main(folder: Path, options: list[str]) -> int:
    if not folder.exists():
        prepare(folder)
    planted = measure(folder, "planted", "HEAD~1", "HEAD", options)
    equal = [measure(folder, f"equal-{run}", "HEAD~2", "HEAD~1", options) for run in range(RUNS)]
    ratios, alarms = np.array([list(run.values()) for run in equal]).transpose(2, 0, 1)
    print(f"Equal code: alarms in {alarms.any(1).sum()} of {RUNS} runs, each of {alarms.shape[1]} timings")
    print(f"The ratios' 50th, 95th, 99th and 100th percentiles: {np.percentile(ratios, [50, 95, 99, 100])}")
    for name, (ratio, alarm) in planted.items():
        print(
            f"{'slowed' if name.startswith(AFFECTED) else 'equal':6} × {ratio:.2f} {'alarm' * alarm:5} {name}"
        )
    return int(not any(alarm for name, (_, alarm) in planted.items() if name.startswith(AFFECTED)))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:] or ["--bench=[.]time"]))
