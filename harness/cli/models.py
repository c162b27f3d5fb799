"""This module defines the subcommands that use a trained model: `predict` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import FormatOption, OverwriteOption
from harness.cli.printing import Format, print_frame

ModelArgument = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="Load this model that `search` saved. Give its file or its folder."),
]


def predict(
    model_path: ModelArgument,
    images: Annotated[
        list[Path],
        typer.Argument(
            metavar="IMAGES", help="Classify these image files or folders. The images may have any size."
        ),
    ],
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Classify images with a trained model.

    The command prints each image's predicted class, and the probability of every class.
    """
    from harness import api
    from harness.commands.predict import predict_files

    predictions = predict_files(api.load_model(model_path), images)
    print_frame(predictions, output_format, float_format=".3f")


def export(
    model_path: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Write the model to this file.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Convert a trained model to ONNX.

    The file is written only if onnxruntime computes the same logits from it as torch does from the model.
    """
    from harness import api
    from harness.commands.export import export_onnx
    from harness.core.console import displayable_path

    model = api.load_model(model_path)
    max_difference = export_onnx(model, out, overwrite)
    height, width, channels = model.shape
    typer.echo(f"Wrote {displayable_path(str(out))}. Its logits are within {max_difference:.1e} of torch's.")
    typer.echo(f"Input   images: float32 (N, {channels}, {height}, {width}), in [0, 1]")
    typer.echo("        Resize bilinearly with antialiasing. The metadata `preprocessing` lists every step.")
    typer.echo(f"Output  logits: (N, {model.classes}), for {'; '.join(model.class_names)}")
