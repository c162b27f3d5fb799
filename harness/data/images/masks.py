"""Tells segmentation masks from the scans that they outline.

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
MASK_AFFIX = re.compile(rf"^({_WORD})[-_. ]+|[-_. ]*({_WORD})[-_ ]?\d*$")
MASK_FOLDER = re.compile(r"masks|segmentations?|ground[-_ ]?truths?|annotations|labels|trimaps")
"""No class is likely to have such a name."""
SAMPLE_SIZE = 5


def find_masks(images: dict[Path, tuple[str, ...]]) -> list[Path]:
    """Return the masks among the images, each of which is given with its path from within the folder."""
    wrappers = len(
        Path(os.path.commonpath([Path(*names) for names in {parts[:-1] for parts in images.values()}])).parts
    )
    folders = {path: [name.lower() for name in parts[wrappers:-1]] for path, parts in images.items()}
    named: dict[tuple[Path, bool], list[Path]] = defaultdict(list)
    scans = []
    for path in images:
        by_own_name = bool(MASK_WORD.search(path.stem.lower()))
        if by_own_name or any(map(MASK_WORD.search, folders[path])):
            named[path.parent, by_own_name].append(path)
        else:
            scans.append(path)
    if not named:
        return []
    stems, neighbours = (
        {path.stem.lower() for path in scans},
        {(path.parent, path.stem.lower()) for path in images},
    )
    scans_differ = bool(scans) and not _look_like_masks(scans)

    def belongs_to_scan(path: Path) -> bool:
        stem = MASK_AFFIX.sub("", path.stem.lower())
        if stem != path.stem.lower() and (path.parent, stem) in neighbours:
            return True
        return stem in stems and any(map(MASK_FOLDER.fullmatch, folders[path]))

    masks = []
    for paths in named.values():
        paired = list(filter(belongs_to_scan, paths))
        rest = sorted({*paths} - {*paired})
        masks += paths if rest and scans_differ and _look_like_masks(rest) else paired
    return masks


def _look_like_masks(paths: list[Path]) -> bool:
    """Whether most of a sample consists of a few flat shades."""
    sample = paths[:: max(1, len(paths) // SAMPLE_SIZE)]
    return 2 * sum(map(_has_flat_shades, sample)) > len(sample)


def _has_flat_shades(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            shades = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("L"))
    except READ_ERRORS:
        return False  # If it is used, it is refused with the cause.
    # JPEG blurs a mask's two shades. A scan with a wide black margin still has many between them.
    return len(np.unique(shades)) <= 16 or bool(np.mean((shades < 16) | (shades > 239)) > 0.97)
