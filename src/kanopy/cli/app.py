"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import json
import sys
import textwrap
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from kanopy.cli.destinations import check_destinations, check_figures_folder

app = typer.Typer(
    help="Fit Kolmogorov-Arnold networks to data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Architecture(StrEnum):
    THESIS = "thesis"
    THESIS_KAN_HEAD = "thesis-kan-head"
    DEEP = "deep"
    CNN = "cnn"
    MLP = "mlp"


class Mark(StrEnum):
    POINT = "."
    COMMA = ","


TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV or TSV file whose first row names the columns.")
]
Target = Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column to leave out; may be repeated.")]
JsonPath = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Where to write the results.")]
Out = Annotated[Path | None, typer.Option(metavar="MODEL", help="Where to save the model.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="For what is held out, and for the training.")]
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
    target: Target,
    out: Out = None,
    ignore: Ignore = None,
    seed: Seed = 0,
    decimal: Decimal = Mark.POINT,
    encoding: Encoding = "utf-8",
) -> None:
    """Train on a table of numbers, and score on a fifth of its rows that is held out."""
    check_destinations({"--out": out}, path)
    from kanopy import tabular

    result = tabular.fit_table(tabular.read_table(path, decimal, encoding), target, ignore or (), seed)
    history, baseline = result.history, f"the mean alone: {result.mean_rmse:.4g}"
    print(f"KAN {result.model.widths} on {result.training_rows} rows: {history.status} after {history.seconds:.1f} s")
    print(f"Held-out RMSE: {result.held_out_rmse:.4g} on {result.held_out_rows} rows ({baseline})")
    _save(result.model, out)
    _exit_if_interrupted(history.status)


@app.command()
def formula(
    path: TablePath,
    target: Target,
    ignore: Ignore = None,
    time_limit: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="For the search.")] = 30,
    out: Out = None,
    json_path: JsonPath = None,
    seed: Seed = 0,
    decimal: Decimal = Mark.POINT,
    encoding: Encoding = "utf-8",
) -> None:
    """Find the simplest formula for one column of a table of numbers."""
    check_destinations({"--out": out, "--json": json_path}, path)
    from kanopy import discovery, tabular

    columns = tabular.read_table(path, decimal, encoding).inputs_and_target(target, ignore or ())
    found = discovery.discover(columns.x, columns.y, names=columns.names, time_limit=time_limit, seed=seed)
    print(found.report(columns.target))
    if json_path:
        json_path.write_text(json.dumps(found.as_dict(), indent=2) + "\n")
    if out:
        _save(found.model(columns.target), out)
    _exit_if_interrupted(found.status)


@app.command()
def images(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="IDX files, an .npz, or a folder for each class. Default: small digits."),
    ] = None,
    model: Annotated[Architecture, typer.Option(help="The network.")] = Architecture.THESIS,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: 24 (deep: 20), or more for a small set.")] = None,
    out: Out = None,
    figures: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: beside the model.")] = None,
    json_path: JsonPath = None,
    size: Annotated[int | None, typer.Option(min=1, help="The longer side to give pictures, in pixels.")] = None,
    augment: Annotated[bool, typer.Option(help="Shift, turn and zoom training images a little.")] = True,
    seed: Seed = 0,
) -> None:
    """Train an image classifier, and score it on the test images."""
    check_destinations({"--out": out, "--json": json_path}, path)
    figures = figures or (out and out.with_name(f"{out.stem}-figures"))
    if figures:
        check_figures_folder(figures, [out, json_path], path)
    from kanopy import vision

    data = vision.read_images(path, size, seed)
    print(f"{len(data.train.labels)} training images of shape {data.train.pixels.shape[1:]}")
    print(
        f"{len(data.classes)} classes: {textwrap.shorten(', '.join(data.classes), 100)}",
        *data.notes,
        sep="\n",
        flush=True,
    )
    result = vision.fit_images(data, model.value, epochs, seed, augment)
    scores, history = result.scores(), result.history
    kept = f"kept epoch {history.kept_step} of {len(history.grid) - 1}"
    print(f"{model}, {scores['parameters']} parameters: {kept}, in {history.seconds:.0f} s")
    print(f"Test accuracy {result.accuracy:.2%}, macro F1 {result.f1:.2%}, on {len(data.test.labels)} images")
    if history.kept_step == 0:
        print("No epoch did better than the untrained network; try more --epochs.")
    _save(result.model, out)
    if json_path:
        json_path.write_text(json.dumps(scores, indent=2) + "\n")
    if figures:
        from kanopy.vision.figures import save_figures

        save_figures(result, data.train.pixels[0], figures)
        print(f"Figures in {figures}")
    _exit_if_interrupted(history.status)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that Kanopy saved.")],
    paths: Annotated[list[Path], typer.Argument(metavar="TABLE | IMAGE...", help="One table, or PNG and JPEG files.")],
    decimal: Decimal = Mark.POINT,
    encoding: Encoding = "utf-8",
) -> None:
    """Print CSV with a row for each row or picture, and the prediction last."""
    from kanopy import store, tabular, vision

    network = store.load(model)
    if isinstance(network, vision.ImageClassifier):
        labels, chances = zip(*vision.label_pictures(network, paths), strict=True)
        columns = {"file": list(map(str, paths)), "probability": [round(each, 4) for each in chances], "label": labels}
        tabular.write_csv(columns, sys.stdout, decimal)
    elif len(paths) > 1:
        raise ValueError(f"{model} takes one table, but got {len(paths)} files")
    else:
        table = tabular.read_table(paths[0], decimal, encoding)
        tabular.write_csv({**dict(table.cells.items()), **tabular.predict_table(network, table)}, sys.stdout, decimal)


def _save(model: Any, out: Path | None) -> None:
    from kanopy import store

    if out is not None:
        store.save(model, out)
    print("Not saved; pass --out MODEL to keep it." if out is None else f"Saved to {out}")


def _exit_if_interrupted(status: str) -> None:
    if status == "interrupted":
        raise typer.Exit(130)


def main() -> None:
    """Bad input ends in one line on standard error and a non-zero exit."""
    try:
        app(prog_name="kanopy")
    except (OSError, ValueError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        sys.exit(f"kanopy: {message}")
