"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Fit Kolmogorov-Arnold networks to data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Mark(StrEnum):
    POINT = "."
    COMMA = ","


TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV or TSV file whose first row names the columns.")
]
Decimal = Annotated[Mark, typer.Option(help="The table's decimal mark.")]
Encoding = Annotated[str, typer.Option(help="The table's text encoding.")]


@app.command()
def demo() -> None:
    """Learn a known function from samples, on finer and finer grids."""
    from kanopy.cli.demo import run

    run()


@app.command()
def fit(
    path: TablePath,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Where to save the model.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to leave out; may be repeated.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the held-out rows and the starting weights.")] = 0,
    decimal: Decimal = Mark.POINT,
    encoding: Encoding = "utf-8",
) -> None:
    """Train on a table of numbers, and score on a fifth of its rows that is held out."""
    if out is not None:
        _check_destination(out, path)
    from kanopy import store, tabular

    result = tabular.fit_table(tabular.read_table(path, decimal, encoding), target, ignore or (), seed)
    history, baseline = result.history, f"the mean alone: {result.mean_rmse:.4g}"
    print(f"KAN {result.model.widths} on {result.training_rows} rows: {history.status} after {history.seconds:.1f} s")
    print(f"Held-out RMSE: {result.held_out_rmse:.4g} on {result.held_out_rows} rows ({baseline})")
    if out is None:
        print("Not saved; pass --out MODEL to keep it.")
    else:
        store.save(result.model, out)
        print(f"Saved to {out}")
    if history.status == "interrupted":
        raise typer.Exit(130)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `kanopy fit` or `kanopy.save`.")],
    path: TablePath,
    decimal: Decimal = Mark.POINT,
    encoding: Encoding = "utf-8",
) -> None:
    """Print the table as CSV, with the prediction as its last column."""
    from kanopy import store, tabular

    network, table = store.load(model), tabular.read_table(path, decimal, encoding)
    tabular.write_csv(table, tabular.predict_table(network, table), sys.stdout)


def _check_destination(out: Path, source: Path) -> None:
    """Find out before training, not after it."""
    if out.is_dir() or not os.access(out.resolve().parent, os.W_OK):
        raise ValueError(f"cannot save to {out}: --out must name a file in a folder that exists and can be written")
    if out.exists() and out.samefile(source):
        raise ValueError(f"--out {out} would overwrite the table")


def main() -> None:
    """Bad input ends in one line on standard error and a non-zero exit."""
    try:
        app(prog_name="kanopy")
    except (OSError, ValueError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        sys.exit(f"kanopy: {message}")
