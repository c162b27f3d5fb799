"""A trained model as an ONNX file."""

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
from harness.core.outputs import Output, head
from harness.training.classifier import Classifier

PACKAGES = ("onnx", "onnxscript", "onnxruntime")
MAX_RECOGNISED_BYTES = 2**28
TOLERANCE = 1e-3
"""How far a logit may differ, as a share of the largest logit or of one."""


def preprocessing(model: Classifier) -> dict[str, Any]:
    """Returns the steps that turn an image file into the model's input, in their order, as `predict` does."""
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
    """Writes the model only if onnxruntime agrees with torch, and returns their largest difference."""
    if missing := [name for name in PACKAGES if not find_spec(name)]:
        raise HarnessError(f"export needs {', '.join(missing)}. In the clone, run `pip install '.[export]'`.")
    if out.suffix.lower() != ".onnx":
        raise HarnessError(f"--out must name a file that ends in .onnx, not {out}.")
    recognise = partial(_recognise_export, name=out.name, model=model)
    output = Output(out.parent, f"export {out.name}", [out.name], recognise, overwrite=overwrite)
    output.claim()
    import onnxruntime

    height, width, channels = model.shape
    images = torch.rand(3, channels, height, width, generator=torch.Generator().manual_seed(0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It would warn that torchvision is absent.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            model.to(memory_format=torch.contiguous_format),  # type: ignore[call-overload]
            (images[:2],),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program
    program.model.metadata_props["class_names"] = json.dumps(model.class_names)
    program.model.metadata_props["preprocessing"] = json.dumps(preprocessing(model))
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold this machine's paths.
    data = program.model_proto.SerializeToString()

    session, gaps = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"]), []
    for batch in (images[:1], images):
        expected = model(batch).detach().numpy()
        gaps.append(np.abs(session.run(None, {"images": batch.numpy()})[0] - expected).max())
        if not gaps[-1] <= TOLERANCE * max(1, np.abs(expected).max()):
            raise HarnessError(
                f"onnxruntime's logits are {gaps[-1]:.2g} from torch's, so nothing was written."
            )
    output.replace({out.name: data})
    return float(max(gaps))


def _recognise_export(folder: Path, name: str, model: Classifier) -> list[str]:
    """Finds an export of release 0.1.0, which kept no record, of a model with the same classes."""
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        found = onnx.load_model_from_string(head(folder / name, MAX_RECOGNISED_BYTES))
    except DecodeError:
        return []
    metadata = {entry.key: entry.value for entry in found.metadata_props}
    ends = [value.name for value in (*found.graph.input, *found.graph.output)]
    is_ours = metadata == {"class_names": json.dumps(model.class_names)} and ends == ["images", "logits"]
    return [name] if is_ours and found.producer_name == "pytorch" else []
