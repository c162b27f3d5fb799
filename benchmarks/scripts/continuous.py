"""Runs `asv continuous` between two commits, and tells slower from broken from not measured.

    python benchmarks/scripts/continuous.py [BASE [NEW]] [asv's options]

The defaults are HEAD~1 and HEAD. It exits like `nas-harness compare`, and writes to reports/asv/.
asv's own exit code will not do: 1 also stands for a mistake in its settings.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from harness.commands.compare import speed
from harness.commands.compare.findings import Verdict, write_comparison
from harness.core.defaults import TOLERANCE

OUT, RESULTS = Path("reports/asv"), Path(".asv/results")
MORE_ROUNDS = 6


def asv(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "asv", *arguments], check=False, stdout=sys.stderr)


def result_files(commit: str) -> list[Path]:
    return list(RESULTS.glob(f"*/{commit[:8]}-*.json"))


def slower(commits: Iterable[str]) -> list[str]:
    """The timed benchmarks that look slower at the second of two commits."""
    base, new = map(result_files, commits)
    findings = speed.compare_speed(base[0], new[0], TOLERANCE) if base and new else []
    return [f.subject for f in findings if f.verdict is Verdict.REGRESSION and ".time" in f.subject]


def main(arguments: list[str]) -> int:
    given = list(takewhile(lambda word: not word.startswith("-"), arguments[:2]))
    names = [f"{name}^{{commit}}" for name in given + ["HEAD~1", "HEAD"][len(given) :]]
    parsed = subprocess.run(["git", "rev-parse", *names], stdout=subprocess.PIPE, text=True, check=False)
    if parsed.returncode:
        return 2
    commits = dict(zip(("base", "new"), parsed.stdout.split(), strict=True))
    for side in commits:
        (OUT / f"{side}.json").unlink(missing_ok=True)
    earlier = {path: path.read_bytes() for commit in commits.values() for path in result_files(commit)}
    for path in earlier:  # asv would mix them with this run's.
        path.unlink()

    if not Path.home().joinpath(".asv-machine.json").exists():
        asv("machine", "--yes")
    own = arguments[len(given) :]
    options = ["--interleave-rounds", "--append-samples", "--factor", str(speed.FACTOR), "--show-stderr"]
    asv("continuous", *options, *own, *commits.values())
    # Among a dozen short timings, noise alone often lifts one past the factor. More samples tell which it is.
    if suspects := slower(commits.values()):
        again = [f"--bench=^{re.escape(name)}$" for name in suspects]
        # Without the caller's choice of benchmarks, to which asv would add these.
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("-b", "--bench")
        options += parser.parse_known_args(own)[1]
        asv("continuous", *options, *again, f"--attribute=rounds={MORE_ROUNDS}", *commits.values())

    measured = {side: result_files(commit) for side, commit in commits.items()}
    for path, data in earlier.items():
        if not path.exists():
            path.write_bytes(data)
    OUT.mkdir(parents=True, exist_ok=True)
    findings, rule = [], "Not measured: asv gave no results for one of the commits. Its log says why."
    if all(measured.values()):
        base, new = (shutil.copyfile(files[0], OUT / f"{side}.json") for side, files in measured.items())
        findings, rule = speed.compare_speed(base, new, TOLERANCE), speed.rule(TOLERANCE)
    code, markdown = write_comparison({"Speed": (findings, rule)}, OUT)
    print(markdown)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
