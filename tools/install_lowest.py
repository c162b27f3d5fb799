"""This script installs the package with each dependency at the lower bound that pyproject.toml gives it.

`tox -e lowest` calls it. torch stays at the version that is installed.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXTRAS = ["cluster", "export", "llm"]


def lowest_versions() -> list[str]:
    """Return each requirement but torch, pinned to its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra in EXTRAS:
        requirements += project["optional-dependencies"][extra]
    return [line.replace(">=", "==") for line in requirements if not line.startswith("torch>")]


if __name__ == "__main__":
    package = f"{ROOT}[{','.join([*EXTRAS, 'dev'])}]"
    subprocess.run([sys.executable, "-m", "pip", "install", "-e", package, *lowest_versions()], check=True)
