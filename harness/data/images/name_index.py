"""A NameIndex finds the images that an entry of a table names, however the entry spells their path."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness.core.console import displayable_path
from harness.data.images.inventory import Inventory
from harness.data.images.layout import split_named_by

_WHOLE_NUMBER = re.compile(r"0*(\d+?)(\.0)?")
_PATH_SEPARATOR = re.compile(r"[\\/]+")


def normalize_name(name: str) -> str:
    """Undo what file systems and spreadsheets change in a name: case, the form of accents, and zeros.

    Example:
        >>> normalize_name(" Scan.PNG"), normalize_name("007"), normalize_name("7.0")
        ('scan.png', '7', '7')
    """
    text = unicodedata.normalize("NFKC", displayable_path(name).strip()).casefold()
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


class NameIndex:
    """A NameIndex looks up a folder's images by the end of their path, or by a patient's id."""

    def __init__(self, inventory: Inventory) -> None:
        """Index a folder's images, so that the entries of a user's table can be matched to them.

        An image is found by any ending of its path, such as cat/1.png, and by any name that could be its
        patient's id: a subfolder, or the start of its file name.
        """
        self._inventory = inventory
        self._by_path_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_patient_id: dict[str, list[Path]] = defaultdict(list)
        self._subfolder_names: set[str] = set()
        self._folders_above_images: set[Path] = set()
        for folder in {path.parent for path in inventory.images}:
            self._folders_above_images.update([folder, *folder.parents])
        for path in inventory.images:
            self._add_image(path)

    def images_named(self, entry: str) -> list[Path]:
        """Return the images whose path ends as the entry does, with or without the file's suffix.

        The entry may start with folders of another machine, such as C:/scans. These are dropped one by one
        until an image matches. A subfolder of this set is never dropped: test/a.png is not train/a.png.
        """
        parts = tuple(normalize_name(part) for part in _PATH_SEPARATOR.split(entry))
        subfolder_positions = [
            position for position, part in enumerate(parts[:-1]) if part in self._subfolder_names
        ]
        max_dropped = max(subfolder_positions, default=len(parts) - 1)
        for dropped in range(max_dropped + 1):
            if parts[dropped:] in self._by_path_ending:
                return self._by_path_ending[parts[dropped:]]
        return []

    def images_of_patient(self, patient_id: str) -> list[Path]:
        """Return the images in a folder that is named after the id, and those whose name begins with it."""
        return self._by_patient_id.get(normalize_name(patient_id), [])

    def best_matches(self, entry: str, row: Sequence[str], table_file: Path) -> list[Path]:
        """Return the images that the entry names. If there are several, keep those that fit best.

        Args:
            entry: The name or path of an image, as the table has it.
            row: All entries of that row, which may name the image's class or split, and so its folder.
            table_file: The table's path. Its folder and its name, such as train.csv, are clues too.
        """
        paths = self.images_named(entry)
        parts = _PATH_SEPARATOR.split(entry)
        table_folder = table_file.parent
        is_in_image_subfolder = (
            table_folder != self._inventory.folder and table_folder in self._folders_above_images
        )
        if len(parts) == 1 and is_in_image_subfolder:  # A bare name then means an image of that subfolder.
            paths = [path for path in paths if path.parts[: len(table_folder.parts)] == table_folder.parts]
        if len(paths) < 2:
            return paths

        row_names = {normalize_name(text) for text in row}
        row_splits = {split_named_by(text) for text in (table_file.stem, *row)} - {None}
        literal_path = table_folder.joinpath(*parts)

        def evidence_for(path: Path) -> tuple[int, ...]:
            """Return the signs that the row means this image, with the strongest first.

            The row is from a user's table, and its file name fits several images. `literal_path` is that name
            taken from the table's folder, and `parts` are its components. The row's other entries may name
            the image's class folder or split.
            """
            is_literal_path = literal_path in (path, path.with_suffix(""))
            folders_named_in_row = sum(
                name in row_names or split_named_by(name) in row_splits for name in self._folder_names(path)
            )
            has_same_spelling = parts[-1] in (path.name, path.stem)
            return is_literal_path, folders_named_in_row, has_same_spelling

        best_evidence = max(map(evidence_for, paths))
        return [path for path in paths if evidence_for(path) == best_evidence]

    def _add_image(self, path: Path) -> None:
        """Index an image under every ending of its path, and under every name that could be its patient's."""
        folder_names = self._folder_names(path)
        self._subfolder_names.update(folder_names)
        for file_name in {normalize_name(path.name), normalize_name(path.stem)}:
            for start in range(len(folder_names) + 1):
                self._by_path_ending[(*folder_names[start:], file_name)].append(path)

        possible_ids = {*folder_names, normalize_name(path.stem)}
        for separator in re.finditer("[-_. ]", path.stem):
            possible_ids.add(normalize_name(path.stem[: separator.start()]))
        for patient_id in possible_ids:
            self._by_patient_id[patient_id].append(path)

    def _folder_names(self, path: Path) -> tuple[str, ...]:
        """Return the normalized names of the subfolders that lead to an image."""
        return tuple(map(normalize_name, self._inventory.relative_parts(path)[:-1]))
