"""A trained model's answers for image files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from harness.core.console import progress, readable
from harness.data.images.inputs import image_paths
from harness.training.classifier import Classifier

FILES_AT_ONCE = 256


def predict_files(model: Classifier, given: Sequence[Path]) -> pd.DataFrame:
    """`image`, `predicted`, and each class's probability. One folder's images are named from within it."""
    paths = [path for argument in given for path in image_paths(argument)]
    root = given[0] if len(given) == 1 and given[0].is_dir() else None
    rows = []
    with progress("images") as update:
        for start in range(0, len(paths), FILES_AT_ONCE):
            some = paths[start : start + FILES_AT_ONCE]
            for path, probabilities in zip(some, model.predict(some), strict=True):
                name = path.relative_to(root) if root else path
                rows.append(
                    [readable(name.as_posix()), model.class_names[probabilities.argmax()], *probabilities]
                )
            update(len(rows), len(paths))
    own = ["image", "predicted"]
    return pd.DataFrame(
        rows, columns=own + [f"p({name})" if name in own else name for name in model.class_names]
    )
