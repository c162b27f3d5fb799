"""This module recognises the pages and figures that any release wrote, by their content.

A command needs this in a folder that has no record of its files, to tell them from the user's.
"""

import re
from pathlib import Path

from harness.core.outputs import read_first_bytes

MAX_FIGURE_BYTES = 2**25


def is_page(path: Path, title: str) -> bool:
    """Return True for a Markdown or HTML page whose title begins with `title`, or for our LaTeX tables."""
    first_bytes = read_first_bytes(path)
    if path.suffix == ".html":
        return first_bytes.startswith(b"<!doctype html>") and f"<title>{title}".encode() in first_bytes
    if path.suffix == ".tex":
        return first_bytes.startswith(rb"% Needs \usepackage{booktabs")
    return first_bytes.startswith(f"# {title}".encode())


def is_figure(path: Path) -> bool:
    """Return True for a PDF or SVG that matplotlib saved without a date.

    Matplotlib adds a date unless it is asked not to, so a user's own figure almost always has one.
    """
    content = read_first_bytes(path, MAX_FIGURE_BYTES)
    if path.suffix == ".pdf":
        return b"/Creator (Matplotlib" in content and b"/CreationDate" not in content
    has_matplotlib_header = re.search(rb'<svg [^>]*width="[\d.]+pt"', content[:1024]) is not None
    return has_matplotlib_header and b"<dc:date>" not in content
