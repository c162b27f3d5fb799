"""Recognises the pages and figures that any release wrote, in a folder that has no record of them."""

import re
from pathlib import Path

from harness.core.outputs import head

MAX_FIGURE_BYTES = 2**25


def is_page(path: Path, title: str) -> bool:
    """Whether it is a Markdown or HTML page whose title begins with `title`, or our LaTeX tables."""
    start = head(path)
    if path.suffix == ".html":
        return start.startswith(b"<!doctype html>") and f"<title>{title}".encode() in start
    if path.suffix == ".tex":
        return start.startswith(rb"% Needs \usepackage{booktabs")
    return start.startswith(f"# {title}".encode())


def is_figure(path: Path) -> bool:
    """Whether matplotlib drew it without a date, which it leaves out only when asked."""
    data = head(path, MAX_FIGURE_BYTES)
    if path.suffix == ".pdf":
        return b"/Creator (Matplotlib" in data and b"/CreationDate" not in data
    return bool(re.search(rb'<svg [^>]*width="[\d.]+pt"', data[:1024])) and b"<dc:date>" not in data
