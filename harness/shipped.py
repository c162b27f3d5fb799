"""Folders that sit at the top of a checkout, and inside the package once it is installed."""

from pathlib import Path


def shipped(folder: str) -> Path:
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
