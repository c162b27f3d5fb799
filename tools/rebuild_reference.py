"""This script rebuilds the reference report from its shipped records, and spot-checks them.

`tox -e reference` runs it, and harness/commands/reference/ has the checks.
"""

import argparse
import sys
from pathlib import Path

from harness.commands.reference.command import rebuild_and_check
from harness.core.errors import HarnessError

REPORTS = Path(__file__).resolve().parents[1] / "reports"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Rebuild the reference report, and spot-check its records.")
    parser.add_argument("--out", type=Path, default=REPORTS / "reference", help="the folder to write to")
    parser.add_argument("--workers", type=int, help="the number of worker processes")
    arguments = parser.parse_args()
    try:
        sys.exit(rebuild_and_check(REPORTS / "cpu", arguments.out, arguments.workers))
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
