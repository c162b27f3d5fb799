"""Run `asv continuous` between two commits, and tell apart what is slower, broken or not measured.

    python benchmarks/scripts/continuous.py [BASE [NEW]] [asv's options]

The defaults are HEAD~1 and HEAD. It exits like `nas-harness compare`, and writes to reports/asv/.
asv's exit code will not do, because 1 also stands for a mistake in its settings.
"""

import argparse
import re
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

from harness.commands.compare import speed
from harness.commands.compare.findings import Verdict, write_comparison
from harness.core.defaults import TOLERANCE

REPORT_FOLDER = Path("reports/asv")
RESULTS_FOLDER = Path(".asv/results")
DEFAULT_COMMITS = ["HEAD~1", "HEAD"]
RECHECK_ROUNDS = 6


def asv(*arguments: str) -> None:
    """Run an asv command, with its output on standard error. Its exit code is ignored."""
    subprocess.run([sys.executable, "-m", "asv", *arguments], check=False, stdout=sys.stderr)


def result_files(commit: str) -> list[Path]:
    """Return the files in which asv has saved its measurements of this commit, on any machine."""
    return list(RESULTS_FOLDER.glob(f"*/{commit[:8]}-*.json"))


def slower_benchmarks(base: str, new: str) -> list[str]:
    """Return the names of the timed benchmarks that look slower at the commit `new` than at `base`."""
    base_files = result_files(base)
    new_files = result_files(new)
    if not base_files or not new_files:
        return []
    findings = speed.compare_speed(base_files[0], new_files[0], TOLERANCE)
    regressions = [finding.subject for finding in findings if finding.verdict is Verdict.REGRESSION]
    return [name for name in regressions if ".time" in name]


def measure(base: str, new: str, user_options: list[str]) -> None:
    """Benchmark both commits, and then take more samples of whatever looks slower.

    Among a dozen short timings, noise alone often lifts one past the threshold.
    """
    if not Path.home().joinpath(".asv-machine.json").exists():
        asv("machine", "--yes")
    options = ["--interleave-rounds", "--append-samples", "--factor", str(speed.FACTOR), "--show-stderr"]
    asv("continuous", *options, *user_options, base, new)

    suspects = slower_benchmarks(base, new)
    if suspects:
        # The user's choice of benchmarks is dropped, since asv would run those again as well.
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("-b", "--bench")
        _, other_options = parser.parse_known_args(user_options)
        only_suspects = [f"--bench=^{re.escape(name)}$" for name in suspects]
        more_rounds = f"--attribute=rounds={RECHECK_ROUNDS}"
        asv("continuous", *options, *other_options, *only_suspects, more_rounds, base, new)


def write_report(base_files: list[Path], new_files: list[Path]) -> int:
    """Compare asv's result files of two commits, write and print the report, and return the exit code."""
    REPORT_FOLDER.mkdir(parents=True, exist_ok=True)
    if base_files and new_files:
        base_copy = shutil.copyfile(base_files[0], REPORT_FOLDER / "base.json")
        new_copy = shutil.copyfile(new_files[0], REPORT_FOLDER / "new.json")
        findings = speed.compare_speed(base_copy, new_copy, TOLERANCE)
        explanation = speed.rule(TOLERANCE)
    else:
        findings = []
        explanation = "Not measured: asv gave no results for one of the commits. Its log says why."
    exit_code, markdown = write_comparison({"Speed": (findings, explanation)}, REPORT_FOLDER)
    print(markdown)
    return exit_code


def main(arguments: list[str]) -> int:
    """Compare the speed of the two commits that the command line names, and return the exit code."""
    given_commits = list(takewhile(lambda word: not word.startswith("-"), arguments[:2]))
    user_options = arguments[len(given_commits) :]
    revisions = [f"{name}^{{commit}}" for name in given_commits + DEFAULT_COMMITS[len(given_commits) :]]
    resolved = subprocess.run(
        ["git", "rev-parse", *revisions], stdout=subprocess.PIPE, text=True, check=False
    )
    if resolved.returncode:
        return 2
    base, new = resolved.stdout.split()
    for name in ("base.json", "new.json"):
        (REPORT_FOLDER / name).unlink(missing_ok=True)

    # Earlier results are set aside, since asv would mix them with this run's.
    earlier_results = {path: path.read_bytes() for path in result_files(base) + result_files(new)}
    for path in earlier_results:
        path.unlink()
    measure(base, new, user_options)
    base_files = result_files(base)
    new_files = result_files(new)
    for path, content in earlier_results.items():
        if not path.exists():
            path.write_bytes(content)
    return write_report(base_files, new_files)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
