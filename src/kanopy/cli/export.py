"""`kanopy export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kanopy.cli.destinations import check_destinations
from kanopy.cli.options import ModelPath

Precision = Literal["float32", "float64"]


def export(
    model: ModelPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")],
    to: Annotated[Literal["onnx", "c"] | None, typer.Option(help="Default: as the file's name ends.")] = None,
    dtype: Annotated[Precision | None, typer.Option(help="Default: float64 for C, and else the model's own.")] = None,
    name: Annotated[str, typer.Option(metavar="WORD", help="What the names in a C file begin with.")] = "kanopy",
) -> None:
    """Write a model as ONNX or C, to run without Kanopy."""
    check_destinations({"--out": out}, model=model, kind="export")
    from kanopy import exchange, serialization

    print(exchange.export(serialization.load(model), out, to, dtype=dtype, name=name))
    print(f"Saved to {out}")
