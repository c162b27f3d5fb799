"""The classifier that a training produces from any space's network or ResNet-18, and its saved file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from harness.core.errors import HarnessError
from harness.core.files import write_files
from harness.data.images.inputs import prepare_images
from harness.spaces import SPACES
from harness.spaces.base import Skeleton, Space
from harness.spaces.nb201 import depth_and_stride, training_network
from harness.training.batches import to_inputs
from harness.training.jobs import RESNET18, Job
from harness.training.pooling import ContiguousPooling, may_pool_with_padding
from harness.training.resnet import resnet18

FORMAT_VERSION = 1
METADATA_KEY = "nas-harness"
SAVED_ARGUMENTS = ("architecture", "shape", "classes", "space", "skeleton", "size", "class_names")
"""A saved file records these arguments of `Classifier`, from which the network is built again."""
PIXELS_PER_BATCH = 50_000
"""`predict` cuts its images into batches of about this many pixels, to bound its memory."""


class Classifier(nn.Module):
    """A Classifier maps images of shape (B, C, H, W), with values in [0, 1], to logits.

    Args:
        architecture: The architecture's canonical text, or "resnet18".
        shape: The (H, W, C) of the images that it is trained on.
        classes: The number of classes.
        space: The architecture's search space, or that space's name.
        skeleton: The network around a NAS-Bench-201 cell: "paper" or "compact".
        size: A width and a number of cells in each stage, in place of the skeleton's.
        class_names: The name of each class. By default the classes are numbered.

    Example:
        >>> cell = "|nor_conv_3x3~0|+|none~0|none~1|+|none~0|skip_connect~1|none~2|"
        >>> model = Classifier(cell, shape=(8, 8, 1), classes=3, skeleton="compact")
        >>> model.predict(np.zeros((5, 8, 8, 1), np.uint8)).shape
        (5, 3)
    """

    def __init__(
        self,
        architecture: str,
        shape: tuple[int, ...],
        classes: int,
        space: str | Space = "nb201",
        skeleton: Skeleton = "paper",
        size: tuple[int, int] | None = None,
        class_names: Sequence[str] = (),
    ) -> None:
        """Build the network for (H, W, C) images, and record the arguments from which a file rebuilds it.

        `architecture` is a canonical text or "resnet18". A `size` is a width and a number of cells in each
        stage, which replace the skeleton's around a NAS-Bench-201 cell.
        """
        super().__init__()
        space = SPACES[space] if isinstance(space, str) else space
        self.architecture = architecture
        self.shape = tuple(shape)
        self.classes = classes
        self.space = space.name
        self.skeleton = skeleton
        self.size = size
        self.class_names = tuple(class_names or map(str, range(classes)))
        if architecture == RESNET18 and space.is_builtin:
            _, stem_stride = depth_and_stride(skeleton, shape)
            self.network = resnet18(channels=shape[2], classes=classes, stride=stem_stride)
        elif size:
            self.network = training_network(architecture, shape, classes, skeleton, size)
        else:
            self.network = space.network_for_images(architecture, shape, classes, skeleton)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # CUDA's channels-last kernel gets the gradient of padded average pooling wrong. `forward` avoids it.
        self._needs_pooling_guard = may_pool_with_padding(self.network)

    @classmethod
    def for_job(cls, architecture: str, job: Job) -> "Classifier":
        """Return an untrained classifier of this architecture, for the job's images, space and skeleton.

        A plug-in space travels in `job.own_space`, and a built-in one is named by `job.space`.
        """
        space = job.own_space or job.space
        return cls(architecture, job.train.images.shape[1:], job.classes, space, job.skeleton, job.size)

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits. On a GPU, padded average pooling is given contiguous inputs.

        That guard is needed because CUDA's channels-last kernel misplaces the gradient of such pooling.
        """
        if images.is_cpu or not self._needs_pooling_guard:
            return self.network(images)
        with ContiguousPooling():
            return self.network(images)

    @torch.no_grad()
    def predict(self, images: Any) -> np.ndarray:
        """Classify images, in evaluation mode. The model's mode is left as it was.

        Args:
            images: The path of a file or a folder, a PIL image, a uint8 array of one image or of a batch with
                its channels last, or a list of these. Each is converted to the model's size and channels.

        Returns:
            The class probabilities, as a float64 array of shape (N, classes).
        """
        pixels = prepare_images(images, self.shape)
        height, width, _ = self.shape
        batch_size = max(1, PIXELS_PER_BATCH // (height * width))
        batches = torch.from_numpy(pixels.copy()).split(batch_size)
        device = next(self.parameters()).device
        was_training = self.training
        self.eval()
        logits = torch.cat([self(to_inputs(batch.to(device))) for batch in batches])
        self.train(was_training)
        # In float64, so that confident predictions do not tie at 1 and lower the AUC.
        return logits.cpu().double().softmax(1).numpy()


def serialise(model: Classifier) -> bytes:
    """Return the bytes of a safetensors file with the model's weights and the arguments that rebuild it."""
    metadata = {"format": FORMAT_VERSION} | {name: getattr(model, name) for name in SAVED_ARGUMENTS}
    tensors = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
    return safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(metadata)})


def save_classifier(model: Classifier, path: Path) -> None:
    write_files(path.parent, {path.name: serialise(model)})


def load_classifier(path: Path) -> Classifier:
    """Return the classifier that `save_classifier` wrote, on the CPU and in evaluation mode."""
    try:
        data = path.read_bytes()
        metadata = _read_metadata(data)
        if metadata["format"] <= FORMAT_VERSION:
            return _rebuild(metadata, safetensors.torch.load(data))
    except FileNotFoundError:
        raise HarnessError(f"there is no file {path}. `nas-harness search` writes it.") from None
    except (OSError, safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError):
        raise HarnessError(f"{path} is damaged, or is not a model that `nas-harness search` wrote.") from None
    raise HarnessError(f"{path} is from a later release. Upgrade nas-harness.")


def _read_metadata(data: bytes) -> dict[str, Any]:
    """Return our metadata from a safetensors file, which starts with its JSON header's length in 8 bytes."""
    # safetensors.safe_open would read the header, but takes only paths that are UTF-8.
    header_length = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + header_length])
    return json.loads(header["__metadata__"][METADATA_KEY])


def _rebuild(metadata: dict[str, Any], tensors: dict[str, Tensor]) -> Classifier:
    """Build the classifier that the metadata describes, with the saved tensors as its weights."""
    arguments = {name: metadata[name] for name in SAVED_ARGUMENTS if name in metadata}
    with torch.device("meta"):  # This avoids drawing initial weights only to replace them.
        model = Classifier(**arguments)
    model.load_state_dict(tensors, assign=True)
    return model.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
