"""Finds the image that a cell of a table names, however the cell spells its path."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness.core.console import readable
from harness.data.images.inventory import Inventory
from harness.data.images.layout import split_of

_NUMBER = re.compile(r"0*(\d+?)(\.0)?")


def folded(name: str) -> str:
    """A name without what file systems and spreadsheets change: case, composed accents and leading zeros."""
    plain = unicodedata.normalize("NFKC", readable(name).strip()).casefold()
    return number[1] if (number := _NUMBER.fullmatch(plain)) else plain


class Finder:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_owner: dict[str, list[Path]] = defaultdict(list)
        self._subfolders: set[str] = set()
        self._holders = {
            parent
            for folder in {path.parent for path in inventory.images}
            for parent in (folder, *folder.parents)
        }
        for path in inventory.images:
            folders = self._folders(path)
            self._subfolders.update(folders)
            for name in {folded(path.name), folded(path.stem)}:
                for start in range(len(folders) + 1):
                    self._by_ending[(*folders[start:], name)].append(path)
            prefixes = (folded(path.stem[: gap.start()]) for gap in re.finditer("[-_. ]", path.stem))
            for owner in {*folders, *prefixes, folded(path.stem)}:
                self._by_owner[owner].append(path)

    def named(self, cell: str) -> list[Path]:
        """The images whose path ends as the cell does, with or without the suffix."""
        parts = tuple(folded(part) for part in re.split(r"[\\/]+", cell))
        # Only folders that the set lacks may be dropped from the front: test/a.png is not train/a.png.
        last = max(
            (n for n, part in enumerate(parts[:-1]) if part in self._subfolders), default=len(parts) - 1
        )
        return next(filter(None, (self._by_ending.get(parts[start:]) for start in range(last + 1))), [])

    def owned(self, cell: str) -> list[Path]:
        """The images in a folder of that name, and those whose own name begins with it."""
        return self._by_owner.get(folded(cell), [])

    def meant(self, cell: str, row: Sequence[str], table: Path) -> list[Path]:
        """The images that the cell names, narrowed by where the table lies and by the rest of its row."""
        paths, parts = self.named(cell), re.split(r"[\\/]+", cell)
        if len(parts) == 1 and table.parent != self._inventory.folder and table.parent in self._holders:
            paths = [path for path in paths if path.parts[: len(table.parts) - 1] == table.parts[:-1]]
        if len(paths) < 2:
            return paths
        words, splits = set(map(folded, row)), {split_of(text) for text in (table.stem, *row)} - {None}
        exact = table.parent.joinpath(*parts)

        def fit(path: Path) -> tuple[int, ...]:
            in_row = sum(name in words or split_of(name) in splits for name in self._folders(path))
            return exact in (path, path.with_suffix("")), in_row, parts[-1] in (path.name, path.stem)

        best = max(map(fit, paths))
        return [path for path in paths if fit(path) == best]

    def _folders(self, path: Path) -> tuple[str, ...]:
        return tuple(map(folded, self._inventory.parts(path)[:-1]))
