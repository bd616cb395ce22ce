"""`kanopy images`."""

import textwrap
from pathlib import Path
from typing import Annotated, Literal

import typer

from kanopy.cli.destinations import check_destinations, check_figures_folder
from kanopy.cli.options import Checkpoint, Device, JsonPath, Out, Seed
from kanopy.cli.results import Outputs, is_secondary_rank, report_training

_FIGURES = "training.png", "confusion.png", "filters.png", "feature-maps.png"

Architecture = Literal["thesis", "thesis-kan-head", "deep", "cnn", "mlp"]


def images(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="IDX files, an .npz, or a folder for each class. Default: small digits."),
    ] = None,
    model: Annotated[Architecture, typer.Option(help="The network.")] = "thesis",
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: 24 (deep: 20), or more for a small set.")] = None,
    out: Out = None,
    figures: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: beside the model.")] = None,
    json_path: JsonPath = None,
    size: Annotated[int | None, typer.Option(min=1, help="The longer side to give pictures, in pixels.")] = None,
    augment: Annotated[bool, typer.Option(help="Shift, turn and zoom training images a little.")] = True,
    seed: Seed = 0,
    device: Device = "auto",
    checkpoint: Checkpoint = None,
) -> None:
    """Train an image classifier, and score it on the test images."""
    check_destinations({"--out": out, "--json": json_path, "--checkpoint": checkpoint}, path)
    figures = figures or (out and out.with_name(f"{out.stem}-figures"))
    if figures:
        check_figures_folder(figures, _FIGURES, [out, json_path, checkpoint], path)
    from kanopy import vision

    data = vision.read_images(path, size, seed)
    settings = model, epochs, seed, augment, device, checkpoint
    if is_secondary_rank():
        vision.fit_images(data, *settings)
        return
    print(f"{len(data.train.labels)} training images of shape {data.train.pixels.shape[1:]}")
    classes = textwrap.shorten(", ".join(data.classes), 100)
    print(f"{len(data.classes)} classes: {classes}", *data.notes, sep="\n", flush=True)
    result = vision.fit_images(data, *settings)
    scores, history = result.scores(), result.history
    with Outputs(history.status) as outputs:
        saved = outputs.model(out, result.model)
        outputs.results(json_path, scores)
        report_training(model, scores, history, "epoch")
        print(f"Test accuracy {result.accuracy:.2%}, macro F1 {result.f1:.2%}, on {len(data.test.labels)} images")
        print(saved, flush=True)
        if figures:
            from kanopy.vision.figures import save_figures

            save_figures(result, data.train.pixels[0], figures)
            print(f"Figures in {figures}")
