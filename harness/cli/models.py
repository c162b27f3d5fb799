"""`predict` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import Format, FormatOption, OverwriteOption, print_frame

ModelArgument = Annotated[Path, typer.Argument(help="The model that `search` saved, or its folder.")]


def predict(
    model: ModelArgument,
    images: Annotated[list[Path], typer.Argument(help="Image files of any size, or a folder of them.")],
    style: FormatOption = Format.TABLE,
) -> None:
    """Print each image's class, and the probability of every class."""
    from harness import api
    from harness.commands.predict import predict_files

    print_frame(predict_files(api.load_model(model), images), style, digits=".3f")


def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Write a trained model as ONNX, after checking it against torch with onnxruntime."""
    from harness import api
    from harness.commands.export import export_onnx
    from harness.core.console import readable

    loaded = api.load_model(model)
    gap, (height, width, channels) = export_onnx(loaded, out, overwrite), loaded.shape
    typer.echo(f"Wrote {readable(str(out))}. Its logits are within {gap:.1e} of torch's.")
    typer.echo(f"Input   images: float32 (N, {channels}, {height}, {width}), in [0, 1]")
    typer.echo("        Resize bilinearly with antialiasing. The metadata `preprocessing` has every step.")
    typer.echo(f"Output  logits: (N, {loaded.classes}), for {'; '.join(loaded.class_names)}")
