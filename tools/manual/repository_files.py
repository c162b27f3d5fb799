"""This MkDocs hook adds to the site every file outside docs/ that a page links to.

A page links to such a file by its relative path, so that the link works on GitHub. The site holds the file
under `repository/`, and the hook points the link there.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
OUTSIDE = "repository"
RELATIVE_LINK = re.compile(r"(?<=[^\\]\]\()(?!\w+:)[^)#\s]+")
"""This pattern matches the path in a link or an image, without its anchor."""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the files that the pages link to, and then those that the added pages link to."""
    unread = [Path(page.abs_src_path) for page in files.documentation_pages()]
    while unread:
        page = unread.pop()
        for link in RELATIVE_LINK.findall(page.read_text(encoding="utf-8")):
            target = _target(page, link)
            if target is None or files.get_file_from_path(_site_path(target)):
                continue
            files.append(
                File.generated(
                    config, _site_path(target), abs_src_path=str(target), inclusion=InclusionLevel.NOT_IN_NAV
                )
            )
            if target.suffix == ".md":
                unread.append(target)
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each of a page's links to the place of its file in the site."""
    source = Path(page.file.abs_src_path)

    def relink(link: re.Match[str]) -> str:
        target = _target(source, link[0])
        if target is None:
            return link[0]  # MkDocs reports the broken link.
        return posixpath.relpath(_site_path(target), posixpath.dirname(page.file.src_uri) or ".")

    if source.is_relative_to(ROOT / "reports"):
        # A report names every method many times, and would crowd the manual out of the search results.
        page.meta["search"] = {"exclude": True}
        page.meta["hide"] = ["navigation", "toc"]  # Its tables need the whole width.
    # Unlike GitHub, Python-Markdown reads the Markdown inside an HTML element only on request.
    return RELATIVE_LINK.sub(relink, markdown).replace("<details>", '<details markdown="1">')


def _target(page: Path, link: str) -> Path | None:
    """Return the file that a page's link leads to, or None if the repository has no such file."""
    target = (page.parent / link).resolve()
    return target if target.is_file() and target.is_relative_to(ROOT) else None


def _site_path(file: Path) -> str:
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    return f"{OUTSIDE}/{file.relative_to(ROOT).as_posix()}"
