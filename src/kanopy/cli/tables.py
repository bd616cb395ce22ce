"""The commands that read a table."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kanopy.cli import options
from kanopy.cli.destinations import check_destinations
from kanopy.cli.results import Outputs

Task = Literal["regression", "classification"]


@options.including(options.reading)
def fit(
    path: options.TablePath,
    target: options.Target,
    out: options.Out = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: beside the model.")] = None,
    json_path: options.JsonPath = None,
    task: Annotated[Task | None, typer.Option(help="Default: as the target suggests.")] = None,
    ignore: options.Ignore = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="An input that is no identifier.")] = None,
    categories: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Numbers that are labels.")] = None,
    hidden: Annotated[int | None, typer.Option(min=0, max=256, help="Nodes; 0 gives an additive model.")] = None,
    networks: Annotated[int, typer.Option(min=1, max=32, help="To average; 1 gives a small one to prune.")] = 8,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    dates: options.Dates = None,
    **reading: Any,
) -> None:
    """Train on a table, and score on a fifth of its rows that is held out."""
    report = report or (out and out.with_name(f"{out.stem}-report.html"))
    check_destinations({"--out": out, "--report": report, "--json": json_path}, path)
    from kanopy import tables
    from kanopy.tabular.evaluation.fitting import Dataset, fit_table

    table = tables.read_table(path, [target], dates=dates, **reading)
    data = Dataset.of(table, target, task, ignore or (), keep or (), categories or ())
    del table  # its text takes several times the memory of the values
    print(*data.describe(), sep="\n", flush=True)
    result = fit_table(data, seed, hidden=hidden, networks=networks, device=device, verbose=sys.stderr.isatty())
    with Outputs(result.status) as outputs:
        saved = outputs.model(out, result.model)
        outputs.results(json_path, result.as_dict())
        print(*result.describe(), saved, sep="\n", flush=True)
        if report and not outputs.is_interrupted:
            from kanopy.tabular.report import fit_report

            outputs.report(report, fit_report(result, path.name))


@options.including(options.reading)
def predict(
    model: options.ModelPath,
    paths: Annotated[list[Path], typer.Argument(metavar="TABLE | IMAGE...", help="One table, or PNG and JPEG files.")],
    dates: options.Dates = None,
    **reading: Any,
) -> None:
    """Print CSV with a row for each row or picture, and the prediction last."""
    from kanopy import serialization, tables, tabular, vision

    # An estimator becomes a Predictor at once, which spares the second that scikit-learn takes to import.
    loaded = serialization.load_with(
        lambda module, rest: tabular.Predictor(module, rest["state"]) if rest else module, model
    )
    if isinstance(loaded, vision.ImageClassifier):
        labels, probabilities = zip(*vision.label_pictures(loaded, paths), strict=True)
        columns = {"file": list(map(str, paths)), "probability": [round(p, 4) for p in probabilities], "label": labels}
    elif len(paths) > 1:
        raise ValueError(f"{model} takes one table, but got {len(paths)} files")
    else:
        predictor = loaded if isinstance(loaded, tabular.Predictor) else tabular.Predictor(loaded)
        table = tables.read_table(paths[0], predictor.names, len(predictor.kinds), dates=dates, **reading)
        columns, notes = tabular.predict_table(predictor, table)
        sys.stderr.writelines(f"kanopy: {note}\n" for note in notes)
    tables.write_csv(columns, sys.stdout, reading["decimal"])


@options.including(options.reading)
def report(
    model: options.ModelPath,
    path: options.TablePath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the page.")] = Path("report.html"),
    target: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Default: the model's own.")] = None,
    dates: options.Dates = None,
    **reading: Any,
) -> None:
    """Write one offline page on what a model does with a table."""
    check_destinations({"--out": out}, path, model=model, kind="report")
    from kanopy import serialization, tables, tabular
    from kanopy.tabular.report import table_report

    predictor = tabular.Predictor(serialization.load(model))
    table = tables.read_table(path, [*predictor.names, *(target or ())], len(predictor.kinds), dates=dates, **reading)
    with Outputs() as outputs:
        outputs.report(out, table_report(predictor, table, target or ()))


@options.including(options.reading)
def formula(
    path: options.TablePath,
    target: options.Target,
    ignore: options.Ignore = None,
    time_limit: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="For the search.")] = 30,
    out: options.Out = None,
    json_path: options.JsonPath = None,
    seed: options.Seed = 0,
    **reading: Any,
) -> None:
    """Find the simplest formula for one column of a table of numbers."""
    check_destinations({"--out": out, "--json": json_path}, path)
    from kanopy import discovery, tables

    table = tables.read_table(path, [target], **reading).without_total()
    data = table.samples(target, ignore or ())
    sys.stderr.writelines(f"kanopy: {note}\n" for note in table.notes)
    found = discovery.discover(data.x, data.y, names=data.names, time_limit=time_limit, seed=seed)
    with Outputs(found.status) as outputs:
        saved = []
        if out:
            model = found.model(data.target)
            model.units = {name: unit for name in (*data.names, data.target) if (unit := table.read(name)[1].unit)}
            saved.append(outputs.model(out, model))
        outputs.results(json_path, found.as_dict())
        print(found.report(data.target), *saved, sep="\n")
