"""This module tells segmentation masks from the scans that they outline.

A name alone does not settle it, since a class may be called `mask` or `with_mask`. So a file that is named
like a mask must also belong to a scan, or look like a mask among images that do not.
"""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from harness.data.images.image_files import READ_ERRORS

_WORD = (
    r"masks?|seg|segs|segmentations?|gt|ground[-_ ]?truths?|annotations?|anno|labels?|superpixels|trimaps?"
)
MASK_WORD = re.compile(rf"(?<![a-z])({_WORD})(?![a-z])|masks?$")
"""This finds a word for a mask anywhere in the name of a file or folder."""
MASK_AFFIX = re.compile(rf"^({_WORD})[-_. ]+|[-_. ]*({_WORD})[-_ ]?\d*$")
"""This matches the prefix or suffix that a mask's name adds to its scan's, as in scan7_mask_1."""
MASK_FOLDER = re.compile(r"masks|segmentations?|ground[-_ ]?truths?|annotations|labels|trimaps")
"""A folder with one of these names holds masks. No class is likely to have such a name."""
SAMPLE_SIZE = 5


def find_masks(images: dict[Path, tuple[str, ...]]) -> list[Path]:
    """Return the images that are segmentation masks, and so must not be trained on as if they were scans.

    Args:
        images: For each image, the names that lead to it from the set's folder, ending in its own.
    """
    # Folders around the whole set, such as Dataset_with_GT, say nothing about any one image.
    all_folders = [Path(*names) for names in {parts[:-1] for parts in images.values()}]
    common_depth = len(Path(os.path.commonpath(all_folders)).parts)
    folder_names = {path: [name.lower() for name in parts[common_depth:-1]] for path, parts in images.items()}

    # Suspects are named like masks. Those of one folder are judged together, but apart from any that are
    # suspect only for the folder's name.
    suspect_batches: dict[tuple[Path, bool], list[Path]] = defaultdict(list)
    scans = []
    for path in images:
        has_mask_name = bool(MASK_WORD.search(path.stem.lower()))
        if has_mask_name or any(map(MASK_WORD.search, folder_names[path])):
            suspect_batches[path.parent, has_mask_name].append(path)
        else:
            scans.append(path)
    if not suspect_batches:
        return []
    scan_stems = {path.stem.lower() for path in scans}
    folders_and_stems = {(path.parent, path.stem.lower()) for path in images}
    pixels_tell_them_apart = bool(scans) and not _look_like_masks(scans)

    def belongs_to_scan(path: Path) -> bool:
        """Tell whether a suspect is x_mask beside an image x, or lies in masks/ and has a scan's name.

        A suspect is an image whose name or folder suggests a segmentation mask. All other images are scans.
        """
        stem = path.stem.lower()
        scan_stem = MASK_AFFIX.sub("", stem)
        if scan_stem != stem and (path.parent, scan_stem) in folders_and_stems:
            return True
        return scan_stem in scan_stems and any(map(MASK_FOLDER.fullmatch, folder_names[path]))

    masks = []
    for suspects in suspect_batches.values():
        with_scan = [path for path in suspects if belongs_to_scan(path)]
        without_scan = sorted(set(suspects) - set(with_scan))
        masks += with_scan
        if without_scan and pixels_tell_them_apart and _look_like_masks(without_scan):
            masks += without_scan
    return masks


def _look_like_masks(paths: list[Path]) -> bool:
    """Tell whether most images in a small sample of these consist of a few flat shades."""
    sample = paths[:: max(1, len(paths) // SAMPLE_SIZE)]
    return sum(map(_has_flat_shades, sample)) > len(sample) / 2


def _has_flat_shades(path: Path) -> bool:
    """Tell whether an image has at most 16 shades of grey, or is nearly all black and white."""
    try:
        with Image.open(path) as image:
            shades = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("L"))
    except READ_ERRORS:
        return False  # It counts as a scan, and is refused with the cause when its pixels are loaded.
    # JPEG blurs a mask's two shades. A scan with a wide black margin still has many shades between them.
    black_or_white_share = np.mean((shades < 16) | (shades > 239))
    return len(np.unique(shades)) <= 16 or bool(black_or_white_share > 0.97)
