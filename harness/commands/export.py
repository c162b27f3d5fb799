"""This module exports a trained model as an ONNX file."""

import json
import logging
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness.core.errors import HarnessError
from harness.core.outputs import Output, read_first_bytes
from harness.training.classifier import Classifier

REQUIRED_PACKAGES = ("onnx", "onnxscript", "onnxruntime")
MAX_RECOGNISED_BYTES = 2**28
TOLERANCE = 1e-3
"""An exported logit may differ by this share of the largest logit, or of 1 if that is larger."""


def preprocessing(model: Classifier) -> dict[str, Any]:
    """Describe, in order, the steps by which `predict` turns an image file into the model's input."""
    height, width, channels = model.shape
    return {
        "library": "Pillow",
        "exif_transpose": True,
        "transparency": {
            "composite_on": "white",
            "light_images_on": "black",
            "light_means": "every pixel with over half of the largest alpha has a grey level above 191",
        },
        "convert": "L" if channels == 1 else "RGB",
        "resize": {
            "width": width,
            "height": height,
            "resample": "bilinear",
            "antialias": True,
            "keep_aspect_ratio": False,
            "dtype": "uint8",
        },
        "divide_by": 255,
        "dtype": "float32",
        "layout": "NCHW",
    }


def export_onnx(model: Classifier, out: Path, overwrite: bool = False) -> float:
    """Write a model as ONNX, but only if onnxruntime computes the same logits as torch.

    Args:
        model: The trained model.
        out: The file to write, whose name must end in .onnx.
        overwrite: True to replace a file there that the user wrote or edited.

    Returns:
        The largest absolute difference between the two sets of logits, on random images.
    """
    if missing := [name for name in REQUIRED_PACKAGES if not find_spec(name)]:
        raise HarnessError(f"export needs {', '.join(missing)}. In the clone, run `pip install '.[export]'`.")
    if out.suffix.lower() != ".onnx":
        raise HarnessError(f"--out must name a file that ends in .onnx, not {out}.")
    recognise = partial(_recognise_export, name=out.name, model=model)
    output = Output(out.parent, f"export {out.name}", [out.name], recognise, overwrite=overwrite)
    output.claim()

    height, width, channels = model.shape
    images = torch.rand(3, channels, height, width, generator=torch.Generator().manual_seed(0))
    # The check uses other batch sizes than the trace, to show that the file takes any.
    onnx_bytes = _convert_to_onnx(model, example_images=images[:2])
    max_difference = _check_logits(model, onnx_bytes, batches=[images[:1], images])
    output.replace({out.name: onnx_bytes})
    return max_difference


def _convert_to_onnx(model: Classifier, example_images: torch.Tensor) -> bytes:
    """Trace the model, and return an ONNX file whose metadata has the class names and the preprocessing."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It would warn that torchvision is absent.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            model.to(memory_format=torch.contiguous_format),  # type: ignore[call-overload]
            (example_images,),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program
    program.model.metadata_props["class_names"] = json.dumps(model.class_names)
    program.model.metadata_props["preprocessing"] = json.dumps(preprocessing(model))
    for operation in program.model.graph:
        operation.metadata_props.clear()  # They hold this machine's paths.
    return program.model_proto.SerializeToString()


def _check_logits(model: Classifier, onnx_bytes: bytes, batches: list[torch.Tensor]) -> float:
    """Return the largest difference between onnxruntime's logits and torch's. Raise if it is too large."""
    import onnxruntime

    session = onnxruntime.InferenceSession(onnx_bytes, providers=["CPUExecutionProvider"])
    differences = []
    for batch in batches:
        torch_logits = model(batch).detach().numpy()
        (onnx_logits,) = session.run(None, {"images": batch.numpy()})
        difference = np.abs(onnx_logits - torch_logits).max()
        allowed = TOLERANCE * max(1, np.abs(torch_logits).max())
        if not difference <= allowed:  # This form also refuses NaN.
            raise HarnessError(
                f"onnxruntime's logits differ from torch's by {difference:.2g}, so nothing was written."
            )
        differences.append(difference)
    return float(max(differences))


def _recognise_export(folder: Path, name: str, model: Classifier) -> list[str]:
    """Return [name] if that file is release 0.1.0's export of a model with the same classes, and else [].

    That release kept no record of the files it wrote, so its export can only be known by its content.
    """
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        existing = onnx.load_model_from_string(read_first_bytes(folder / name, MAX_RECOGNISED_BYTES))
    except DecodeError:
        return []
    metadata = {entry.key: entry.value for entry in existing.metadata_props}
    inputs_and_outputs = [value.name for value in (*existing.graph.input, *existing.graph.output)]
    is_our_export = (
        existing.producer_name == "pytorch"
        and metadata == {"class_names": json.dumps(model.class_names)}
        and inputs_and_outputs == ["images", "logits"]
    )
    return [name] if is_our_export else []
