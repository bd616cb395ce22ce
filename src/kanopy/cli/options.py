"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer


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

BasisName = Literal["bspline", "chebyshev", "legendre", "power", "relu"]
Kan = Annotated[BasisName | None, typer.Option(help="Use KAN layers with this basis. Default: linear layers.")]
Minutes = Annotated[float | None, typer.Option(min=0, help="Train for this long.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The encoding of text files.")]
DateOrder = Literal["day-first", "month-first"]
Dates = Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2024, if the cells leave that open.")]
_DECIMAL = typer.Option(help="The table's decimal mark, if its cells leave that open.")
_SEPARATOR = typer.Option(metavar="CHARACTER", callback=_one_character, help="Between cells; ' ' for any spaces.")


def reading(
    decimal: Annotated[Literal[".", ","] | None, _DECIMAL] = None,
    encoding: Encoding = "utf-8",
    header_row: Annotated[int | None, typer.Option(min=1, metavar="N", help="The row that names the columns.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    separator: Annotated[str | None, _SEPARATOR] = None,
) -> None:
    """The options of every command that reads a table."""


def text_training(
    width: Annotated[int | None, typer.Option(min=4, max=4096, help="Sets the model's size.")] = None,
    layers: Annotated[int | None, typer.Option(min=1, max=100, help="Recurrent layers or Transformer blocks.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    checkpoint: Checkpoint = None,
) -> None:
    """The options that language models and translators share."""


def including(group: Callable[..., None]) -> Callable[[Any], Any]:
    """Give a command a group's options, which it receives in its last parameter, `**`."""

    def extended(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        command.__signature__ = inspect.Signature([*own, *inspect.signature(group).parameters.values()])
        return command

    return extended
