"""Accounts for every file of an image folder: it is in use, or it is left out for a stated reason."""

import filecmp
import os
from collections import defaultdict, deque
from collections.abc import Iterable
from pathlib import Path

from harness.core.console import readable
from harness.core.errors import HarnessError
from harness.data.images import image_files
from harness.data.images.masks import find_masks
from harness.data.images.splits import SPLIT_NAMES

SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
MAX_NAMES_SHOWN = 10
HIDDEN = "that are hidden or belong to the system"
NOT_IMAGES = "that are not images in a known format"
COPIES = "that are copies of files of the same name"


def some_of(names: Iterable[str]) -> str:
    names = list(names)
    shown = ", ".join(readable(name) for name in names[:MAX_NAMES_SHOWN])
    return f"{shown} and {len(names) - MAX_NAMES_SHOWN:,} more" if len(names) > MAX_NAMES_SHOWN else shown


class Inventory:
    """The files at any depth under a folder. Each is in `images`, in `others`, or in `left_out`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.images: list[Path] = []
        """The images still in use, sorted."""
        self.others: list[Path] = []
        """The files that are not images. A reader removes those that it uses, such as a table of labels."""
        self.left_out: dict[str, list[Path]] = defaultdict(list)
        """By reason. A reason completes the words "Files …"."""
        self.empty_folders: list[Path] = []
        self._walk()
        self.leave_out(self._nested_copies(), COPIES)
        self.leave_out(find_masks({path: self.parts(path) for path in self.images}), "that are masks")
        if not self.images:
            raise HarnessError(" ".join([f"{folder} has no image, such as a PNG or JPEG.", *self.notes()]))

    def parts(self, path: Path) -> tuple[str, ...]:
        """The path from within the folder."""
        return path.parts[len(self.folder.parts) :]

    def name(self, path: Path) -> str:
        return readable("/".join(self.parts(path)) if path.is_relative_to(self.folder) else path.name)

    def leave_out(self, paths: Iterable[Path], reason: str) -> None:
        if chosen := set(paths):
            self.left_out[reason] += chosen
            self.images = [path for path in self.images if path not in chosen]
            self.others = [path for path in self.others if path not in chosen]

    def notes(self) -> list[str]:
        """A sentence for each reason, which counts and names the files."""
        return [
            f"Files {reason} are left out: {len(paths):,}, such as {some_of(map(self.name, sorted(paths)))}."
            for reason, paths in (self.left_out | {NOT_IMAGES: self.others}).items()
            if paths
        ]

    def _walk(self) -> None:
        """Linked folders come last, so that a folder which is reached twice is read under its own name."""
        root, visited = self.folder.resolve(), set[Path]()
        waiting = deque([(self.folder, False)])
        while waiting:
            folder, in_hidden = waiting.popleft()
            target = folder.resolve()
            if target in visited or target in root.parents:
                self.left_out["that link to a folder which is read already, or above"].append(folder)
                continue
            visited.add(target)
            if not (entries := self._entries(folder, in_hidden)) and not in_hidden:
                self.empty_folders.append(folder)
            for entry in entries:
                path = folder / entry.name
                is_hidden = in_hidden or entry.name.startswith((".", "~$")) or entry.name in SYSTEM_FOLDERS
                if entry.is_dir(follow_symlinks=False):
                    waiting.appendleft((path, is_hidden))
                elif is_hidden:
                    self.left_out[HIDDEN].append(path)
                elif os.path.isdir(path):
                    waiting.append((path, False))
                elif not os.path.isfile(path):
                    self.left_out["that are broken links or special files"].append(path)
                else:
                    (self.images if image_files.is_image(path) else self.others).append(path)
            if len(self.images) > image_files.MAX_IMAGES:
                raise HarnessError(
                    f"{self.folder} goes over the limit of {image_files.MAX_IMAGES:,} images. Take a sample."
                )
        self.images.sort()
        self.others.sort()

    def _entries(self, folder: Path, is_hidden: bool) -> list[os.DirEntry[str]]:
        try:
            return sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if not is_hidden:
                raise HarnessError(f"cannot read {folder}: {error.strerror}.") from None
            self.left_out[HIDDEN].append(folder)
            return []

    def _nested_copies(self) -> list[Path]:
        """The files of each subfolder that only repeats what lies beside it, like a twice unpacked zip."""
        files = {self.parts(path): path for path in self.images + self.others}
        copies: dict[tuple[str, ...], list[tuple[Path, Path]]] = defaultdict(list)
        has_own_images = set()
        for position, (parts, path) in enumerate(files.items()):
            for depth in range(1, len(parts)):
                if original := files.get(parts[: depth - 1] + parts[depth:]):
                    copies[parts[:depth]].append((path, original))
                elif position < len(self.images):
                    has_own_images.add(parts[:depth])
        return [
            copy
            for subfolder, pairs in copies.items()
            if subfolder not in has_own_images
            and subfolder[-1].lower() not in SPLIT_NAMES
            and all(is_copy(*pair) for pair in pairs)
            for copy, _ in pairs
        ]


def is_copy(path: Path, original: Path) -> bool:
    try:
        return filecmp.cmp(path, original, shallow=False)
    except OSError as error:
        raise HarnessError(f"cannot read {error.filename}: {error.strerror}.") from None
