"""An Inventory accounts for every file of an image folder: it is in use, or left out for a stated reason."""

import filecmp
import os
from collections import defaultdict, deque
from collections.abc import Iterable
from pathlib import Path

from harness.core.console import displayable_path
from harness.core.errors import HarnessError
from harness.data.images import image_files
from harness.data.images.masks import find_masks
from harness.data.images.splits import SPLIT_SPELLINGS

SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
MAX_NAMES_SHOWN = 10
# A reason for leaving files out completes the sentence "Files … are left out".
HIDDEN_REASON = "that are hidden or belong to the system"
NOT_IMAGE_REASON = "that are not images in a known format"
COPY_REASON = "that are copies of files of the same name"


def list_examples(names: Iterable[str]) -> str:
    """Join the first ten names with commas for a message, and say how many more there are."""
    names = list(names)
    shown = ", ".join(displayable_path(name) for name in names[:MAX_NAMES_SHOWN])
    if len(names) <= MAX_NAMES_SHOWN:
        return shown
    return f"{shown} and {len(names) - MAX_NAMES_SHOWN:,} more"


class Inventory:
    """An Inventory lists the files at any depth under a folder, in `images`, `other_files` or `left_out`.

    Hidden files, segmentation masks and nested copies of the set are left out from the start.

    Attributes:
        images: The images that are still in use, sorted.
        other_files: The files that are not images, sorted. A reader removes those that it uses, such as a
            table of classes, and the rest are reported as left out.
        left_out: The files that are not used, by reason.
        empty_folders: The folders that hold nothing at all, and are not hidden.
    """

    def __init__(self, folder: Path) -> None:
        """List every file under a user's image folder as an image, another file, or left out for a reason.

        Segmentation masks are left out, and so are subfolders that only repeat the set, as unpacking it twice
        leaves them. A folder with no image left is refused.
        """
        self.folder = folder
        self.images: list[Path] = []
        self.other_files: list[Path] = []
        self.left_out: dict[str, list[Path]] = defaultdict(list)
        self.empty_folders: list[Path] = []
        self._walk()
        self.leave_out(self._find_nested_copies(), COPY_REASON)
        masks = find_masks({path: self.relative_parts(path) for path in self.images})
        self.leave_out(masks, "that are masks")
        if not self.images:
            raise HarnessError(" ".join([f"{folder} has no image, such as a PNG or JPEG.", *self.notes()]))

    def relative_parts(self, path: Path) -> tuple[str, ...]:
        """Return the names that lead from the inventory's folder to a file, ending in the file's own."""
        return path.parts[len(self.folder.parts) :]

    def display_name(self, path: Path) -> str:
        """Return a file's path from the inventory's folder, or its bare name if it lies outside."""
        if path.is_relative_to(self.folder):
            return displayable_path("/".join(self.relative_parts(path)))
        return displayable_path(path.name)

    def leave_out(self, paths: Iterable[Path], reason: str) -> None:
        """Move files from `images` or `other_files` to `left_out`. The reason follows the word "Files"."""
        removed = set(paths)
        if removed:
            self.left_out[reason] += removed
            self.images = [path for path in self.images if path not in removed]
            self.other_files = [path for path in self.other_files if path not in removed]

    def notes(self) -> list[str]:
        """Return a sentence for each reason why files are left out, which counts them and names a few."""
        notes = []
        for reason, paths in (self.left_out | {NOT_IMAGE_REASON: self.other_files}).items():
            if paths:
                examples = list_examples(self.display_name(path) for path in sorted(paths))
                notes.append(f"Files {reason} are left out: {len(paths):,}, such as {examples}.")
        return notes

    def _walk(self) -> None:
        """Visit every folder once, following links, and sort the files into the inventory's lists.

        Linked folders are visited last, so a folder that can be reached twice is read under its own name.
        """
        folders_above = self.folder.resolve().parents
        visited: set[Path] = set()
        waiting = deque([(self.folder, False)])
        while waiting:
            folder, is_folder_hidden = waiting.popleft()
            real_folder = folder.resolve()
            if real_folder in visited or real_folder in folders_above:
                self.left_out["that link to a folder which is read already, or above"].append(folder)
                continue
            visited.add(real_folder)
            entries = self._list_entries(folder, is_folder_hidden)
            if not entries and not is_folder_hidden:
                self.empty_folders.append(folder)
            for entry in entries:
                path = folder / entry.name
                is_hidden = is_folder_hidden or _is_hidden_name(entry.name)
                if entry.is_dir(follow_symlinks=False):
                    waiting.appendleft((path, is_hidden))
                elif is_hidden:
                    self.left_out[HIDDEN_REASON].append(path)
                elif os.path.isdir(path):  # It is a link to a folder.
                    waiting.append((path, False))
                elif not os.path.isfile(path):
                    self.left_out["that are broken links or special files"].append(path)
                elif image_files.is_image(path):
                    self.images.append(path)
                else:
                    self.other_files.append(path)
            if len(self.images) > image_files.MAX_IMAGES:
                raise HarnessError(
                    f"{self.folder} goes over the limit of {image_files.MAX_IMAGES:,} images. Take a sample."
                )
        self.images.sort()
        self.other_files.sort()

    def _list_entries(self, folder: Path, is_hidden: bool) -> list[os.DirEntry[str]]:
        """List a folder in the order of names. One that cannot be read is an error, unless it is hidden."""
        try:
            return sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if not is_hidden:
                raise HarnessError(f"cannot read {folder}: {error.strerror}.") from None
            self.left_out[HIDDEN_REASON].append(folder)
            return []

    def _find_nested_copies(self) -> list[Path]:
        """Return the files of each subfolder that only repeats what lies beside it.

        A zip file that is unpacked twice gives such a subfolder: set/set/cat/1.png repeats set/cat/1.png.
        """
        images = set(self.images)
        files = {self.relative_parts(path): path for path in self.images + self.other_files}
        # A file's original has the same path, but for the name of the subfolder.
        pairs_by_subfolder: dict[tuple[str, ...], list[tuple[Path, Path]]] = defaultdict(list)
        subfolders_with_new_images = set()
        for parts, path in files.items():
            for depth in range(1, len(parts)):
                subfolder = parts[:depth]
                original = files.get(subfolder[:-1] + parts[depth:])
                if original:
                    pairs_by_subfolder[subfolder].append((path, original))
                elif path in images:
                    subfolders_with_new_images.add(subfolder)

        copies = []
        for subfolder, pairs in pairs_by_subfolder.items():
            if subfolder in subfolders_with_new_images or subfolder[-1].lower() in SPLIT_SPELLINGS:
                continue
            if all(have_same_bytes(path, original) for path, original in pairs):
                copies += [path for path, _ in pairs]
        return copies


def have_same_bytes(first: Path, second: Path) -> bool:
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError as error:
        raise HarnessError(f"cannot read {error.filename}: {error.strerror}.") from None


def _is_hidden_name(name: str) -> bool:
    """Tell whether a name is that of a dot file, a lock file of Microsoft Office, or a system's folder."""
    return name.startswith((".", "~$")) or name in SYSTEM_FOLDERS
