"""`kanopy export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kanopy.cli.destinations import check_destinations
from kanopy.cli.options import ModelPath


class Format(StrEnum):
    ONNX = "onnx"
    C = "c"


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT64 = "float64"


def export(
    model: ModelPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")],
    to: Annotated[Format | None, typer.Option(help="Default: as the file's name ends.")] = None,
    dtype: Annotated[Precision | None, typer.Option(help="Default: float64 for C, and else the model's own.")] = None,
    name: Annotated[str, typer.Option(metavar="WORD", help="What the names in a C file begin with.")] = "kanopy",
) -> None:
    """Write a model as ONNX or C, to run without Kanopy."""
    check_destinations({"--out": out}, model=model, kind="export")
    from kanopy import exchange, serialization

    print(exchange.export(serialization.load(model), out, to, dtype=dtype, name=name))
    print(f"Saved to {out}")
