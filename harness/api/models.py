"""These public functions search for a network on an image set, and load the model that was trained."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core import defaults
from harness.core.files import user_path
from harness.core.options import check_arguments
from harness.plugins.loading import plugged_in
from harness.spaces.sizes import Limits

if TYPE_CHECKING:
    from harness.commands.search.running import SearchResult
    from harness.training.classifier import Classifier


def search(
    images: str | Path,
    method: str = "zero-cost",
    *,
    options: dict[str, Any] | None = None,
    epochs: int = 50,
    budget: int | None = None,
    retrain_epochs: int | None = None,
    batch_size: int | None = None,
    retrain_batch_size: int | None = None,
    train_images: int | None = None,
    image_size: int | None = None,
    recipe: str | None = None,
    skeleton: str | None = None,
    max_params: float | None = None,
    max_flops: float | None = None,
    overwrite: bool = False,
    seed: int = 1,
    out: str | Path | None = None,
    device: str = "auto",
    plugins: Sequence[str | Path] = (),
) -> SearchResult:
    """Search for a cell on an image set, then train and test its network, as `nas-harness search` does.

    An argument that is None takes the default of the command's option of the same name.

    Args:
        images: "digits", a MedMNIST set such as "breastmnist", an .npz file, or a folder of images.
        method: The name of an optimizer, a proxy or a ranker. See `nas-harness list searches`.
        options: The optimizer's options, by name.
        epochs: The number of epochs for which a one-shot method searches. With any method, it also sets the
            default of `retrain_epochs`.
        budget: The number of trainings that a sequential method may spend. The default is 20.
        retrain_epochs: The number of epochs for which the network that is found is trained.
        batch_size: The batch size of the search.
        retrain_batch_size: The batch size of the final training.
        train_images: At most this many training images are used.
        image_size: The images are resized to this side, in pixels.
        recipe: The training recipe: "fast" for small budgets, or "paper" for 300 epochs.
        skeleton: "compact" has one cell a stage, and "paper" has three.
        max_params: The network may have at most this many parameters.
        max_flops: The network may take at most this many multiply-accumulates for one image.
        overwrite: If true, another search's model in `out` is replaced. Otherwise it is kept.
        seed: The seed of the search and of the final training.
        out: The folder for the model and its report. The default is under reports/search.
        device: "auto", "cpu", or a GPU such as "cuda".
        plugins: Python files to load first, if one of them defines the method.

    Returns:
        The cell, its test accuracy, the costs, and the path of the weights. A search that fails gets a status
        and a reason, and raises nothing.

    Examples:
        >>> import harness
        >>> result = harness.search("digits", "random", retrain_epochs=1, train_images=64, out="found")
        >>> result.status == "ok", result.weights.name
        (True, 'model.safetensors')
    """
    from harness.commands.search.running import search_images

    suite_keys = {
        "budget": budget,
        "epochs": epochs,
        "batch_size": batch_size,
        "train_images": train_images,
        "image_size": image_size,
        "recipe": recipe,
        "skeleton": skeleton,
        "retrain_epochs": retrain_epochs,
        "retrain_batch_size": retrain_batch_size,
    }
    folder = None if out is None else user_path(out)
    limits = check_arguments(Limits, {"max_params": max_params, "max_flops": max_flops})
    with plugged_in(plugins, [method, options]):
        return search_images(
            str(images), method, options or {}, seed, folder, device, limits, overwrite, **suite_keys
        )


def load_model(path: str | Path) -> Classifier:
    """Load the network that `search` trained.

    Args:
        path: The model's file, or the search's folder.

    Returns:
        A torch module in evaluation mode on the CPU. It maps (N, C, H, W) images in [0, 1] to logits, and its
        `predict(images)` maps paths or images to probabilities. Its `class_names` are in the order of the
        logits, and its `shape` is the (H, W, C) of the images that it was trained on.

    Examples:
        >>> import harness, torch
        >>> _ = harness.search("digits", "random", retrain_epochs=1, train_images=64, out="found")
        >>> harness.load_model("found")(torch.zeros(1, 1, 8, 8)).shape
        torch.Size([1, 10])
    """
    from harness.training.classifier import load_classifier

    path = user_path(path)
    return load_classifier(path / defaults.MODEL_FILE if path.is_dir() else path)
