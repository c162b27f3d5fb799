"""This module classifies image files with a trained model."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from harness.core.console import displayable_path, progress
from harness.data.images.inputs import image_paths
from harness.training.classifier import Classifier

FILES_PER_BATCH = 256
LEADING_COLUMNS = ("image", "predicted")


def predict_files(model: Classifier, files_or_folders: Sequence[Path]) -> pd.DataFrame:
    """Classify every image in the given files and folders.

    Returns:
        One row for each image, with the columns `image`, `predicted`, and each class's probability under the
        class's name. If a single folder is given, `image` is the path inside that folder.
    """
    paths = [path for file_or_folder in files_or_folders for path in image_paths(file_or_folder)]
    is_single_folder = len(files_or_folders) == 1 and files_or_folders[0].is_dir()
    rows = []
    with progress("images") as update:
        for start in range(0, len(paths), FILES_PER_BATCH):
            batch = paths[start : start + FILES_PER_BATCH]
            for path, probabilities in zip(batch, model.predict(batch), strict=True):
                shown_path = path.relative_to(files_or_folders[0]) if is_single_folder else path
                predicted_class = model.class_names[probabilities.argmax()]
                rows.append([displayable_path(shown_path.as_posix()), predicted_class, *probabilities])
            update(len(rows), len(paths))
    # A class that is called "image" or "predicted" must not clash with those columns.
    class_columns = [f"p({name})" if name in LEADING_COLUMNS else name for name in model.class_names]
    return pd.DataFrame(rows, columns=[*LEADING_COLUMNS, *class_columns])
