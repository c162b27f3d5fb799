"""A trained model as an ONNX file."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from harness.core.errors import HarnessError
from harness.core.files import write_files
from harness.training.classifier import Classifier

PACKAGES = ("onnx", "onnxscript", "onnxruntime")
TOLERANCE = 1e-3
"""Of a logit, as a share of the largest or of one."""


def export_onnx(model: Classifier, out: Path) -> float:
    """Writes it only if onnxruntime agrees with torch, and returns their largest difference."""
    if missing := [name for name in PACKAGES if not find_spec(name)]:
        raise HarnessError(f"export needs {', '.join(missing)}. In the clone, run `pip install '.[export]'`.")
    if out.suffix.lower() != ".onnx":
        raise HarnessError(f"--out must name a file that ends in .onnx, not {out}.")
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
    write_files(out.parent, {out.name: data})
    return float(max(gaps))
