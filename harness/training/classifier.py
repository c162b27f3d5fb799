"""Any space's network, or ResNet-18, as a classifier of one image set; and its file."""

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
from harness.data.images.inputs import prepared
from harness.spaces import SPACES
from harness.spaces.base import Skeleton, Space
from harness.spaces.nb201 import depth_and_stride, sized_network
from harness.training.batches import to_inputs
from harness.training.jobs import RESNET18, Job
from harness.training.pooling import ContiguousPooling, may_pool_with_padding
from harness.training.resnet import resnet18

FORMAT_VERSION = 1
METADATA_KEY = "nas-harness"
ARGUMENTS = ("architecture", "shape", "classes", "space", "skeleton", "size", "class_names")
PIXELS_AT_ONCE = 50_000


class Classifier(nn.Module):
    """Images (B, C, H, W) in [0, 1] to logits. `shape` is the (H, W, C) that it is trained on."""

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
        super().__init__()
        space = SPACES[space] if isinstance(space, str) else space
        self.architecture, self.shape, self.classes = architecture, tuple(shape), classes
        self.space, self.skeleton, self.size = space.name, skeleton, size
        self.class_names = tuple(class_names or map(str, range(classes)))
        if architecture == RESNET18 and space.ordinary:
            self.network = resnet18(shape[2], classes, stride=depth_and_stride(skeleton, shape)[1])
        elif size:
            self.network = sized_network(architecture, shape, classes, skeleton, size)
        else:
            self.network = space.for_images(architecture, shape, classes, skeleton)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._guards_pooling = may_pool_with_padding(self.network)

    @classmethod
    def of(cls, architecture: str, job: Job) -> "Classifier":
        space = job.own_space or job.space
        return cls(architecture, job.train.images.shape[1:], job.classes, space, job.skeleton, job.size)

    def forward(self, images: Tensor) -> Tensor:
        if images.is_cpu or not self._guards_pooling:
            return self.network(images)
        with ContiguousPooling():
            return self.network(images)

    @torch.no_grad()
    def predict(self, images: Any) -> np.ndarray:
        """Probabilities (N, classes), in evaluation mode, for anything that `prepared` takes."""
        pixels = prepared(images, self.shape)
        device, was_training = next(self.parameters()).device, self.training
        batches = torch.from_numpy(pixels.copy()).split(
            max(1, PIXELS_AT_ONCE // (self.shape[0] * self.shape[1]))
        )
        self.eval()
        logits = torch.cat([self(to_inputs(batch.to(device))) for batch in batches])
        self.train(was_training)
        # In float64, so that confident predictions do not tie at 1 and lower the AUC.
        return logits.cpu().double().softmax(1).numpy()


def serialise(model: Classifier) -> bytes:
    about = {"format": FORMAT_VERSION} | {name: getattr(model, name) for name in ARGUMENTS}
    tensors = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
    return safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(about)})


def save_classifier(model: Classifier, path: Path) -> None:
    write_files(path.parent, {path.name: serialise(model)})


def load_classifier(path: Path) -> Classifier:
    try:
        # safetensors.safe_open would read the header, but takes only paths that are UTF-8.
        data = path.read_bytes()
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        about = json.loads(header["__metadata__"][METADATA_KEY])
        if about["format"] <= FORMAT_VERSION:
            with torch.device("meta"):  # No weights are drawn, only to be replaced.
                model = Classifier(**{name: about[name] for name in ARGUMENTS if name in about})
            model.load_state_dict(safetensors.torch.load(data), assign=True)
            return model.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    except FileNotFoundError:
        raise HarnessError(f"there is no file {path}. `nas-harness search` writes it.") from None
    except (OSError, safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError):
        raise HarnessError(f"{path} is damaged, or is not a model that `nas-harness search` wrote.") from None
    raise HarnessError(f"{path} is from a later release. Upgrade nas-harness.")
