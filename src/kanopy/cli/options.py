"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Mark(StrEnum):
    POINT = "."
    COMMA = ","


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class BasisName(StrEnum):
    BSPLINE = "bspline"
    CHEBYSHEV = "chebyshev"
    LEGENDRE = "legendre"
    POWER = "power"
    RELU = "relu"


def _one_character(text: str | None) -> str | None:
    text = "\t" if text == "\\t" else text
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise ValueError(f"--separator must be one character, such as , or ' ', but got {text!r}")
    return text


ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that Kanopy saved.")]
TablePath = Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, Excel or Parquet file, or - for a pipe.")]
Target = Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column to leave out; may be repeated.")]
JsonPath = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Where to write the results.")]
Out = Annotated[Path | None, typer.Option(metavar="MODEL", help="Where to save the model.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="For what is held out, and for the training.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1, or auto for a GPU if there is one.")]
Checkpoint = Annotated[Path | None, typer.Option(metavar="FILE", help="Saves progress, and resumes from it.")]

Kan = Annotated[BasisName | None, typer.Option(help="Use KAN layers with this basis. Default: linear layers.")]
Minutes = Annotated[float | None, typer.Option(min=0, help="Train for this long.")]
Width = Annotated[int | None, typer.Option(min=4, max=4096, help="Sets the model's size.")]
Layers = Annotated[int | None, typer.Option(min=1, max=100, help="Recurrent layers or Transformer blocks.")]

Decimal = Annotated[Mark | None, typer.Option(help="The table's decimal mark, if its cells leave that open.")]
Dates = Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2024, if the cells leave that open.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The encoding of text files.")]
Separator = Annotated[
    str | None, typer.Option(metavar="CHARACTER", callback=_one_character, help="Between cells; ' ' for any spaces.")
]
HeaderRow = Annotated[int | None, typer.Option(min=1, metavar="N", help="The row that names the columns.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]
