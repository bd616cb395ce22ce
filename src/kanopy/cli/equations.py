"""`kanopy solve`."""

import io
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kanopy.cli import options
from kanopy.cli.destinations import check_destinations, is_own, prepare_folder
from kanopy.cli.results import Outputs

if TYPE_CHECKING:
    from kanopy.pde import Problem

_FILES = {
    "model.kan": "model",
    "values.csv": "table of values",
    "solution.png": "figure",
    "residual.png": "figure",
    "result.json": "file of results",
    "report.html": "report",
}
_NOT_CONVERGED = 3  # the exit status


@options.including(options.reading)
def solve(
    path: Annotated[Path, typer.Argument(metavar="PROBLEM", help="A TOML file.")],
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: PROBLEM-solution, here.")] = None,
    formula: Annotated[bool, typer.Option(help="Also look for a closed form.")] = False,
    tolerance: Annotated[float | None, typer.Option(min=0, help="On the estimated relative error.")] = None,
    time_limit: Annotated[float, typer.Option(min=0, metavar="SECONDS")] = 300,
    count: Annotated[int | None, typer.Option(min=1, max=100, metavar="N", help="Of eigenvalues. Default: 4.")] = None,
    integral: Annotated[
        list[str] | None, typer.Option(metavar="'EXPRESSION over PLACE'", help="Also print this integral; repeatable.")
    ] = None,
    grid: Annotated[int | None, typer.Option(min=2, metavar="N", help="Values along each variable.")] = None,
    progress: Annotated[bool | None, typer.Option(help="Default: on a terminal.", show_default=False)] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    **reading: Any,
) -> None:
    """Solve a differential equation, and write the model, its values on a grid, and a report."""
    from kanopy import pde, tables
    from kanopy.pde.report import page, views

    problem, sources = _read(path, reading)
    if count and problem.eigenvalue is None:
        raise ValueError(f'--count is for eigenproblems, but {path} names no eigenvalue, as in eigenvalue = "E"')
    count, points = 1 if problem.eigenvalue is None else count or 4, views.grid_points(problem, grid)
    wanted = {text: (parts[0], parts[2] or None) for text in integral or () for parts in [text.partition(" over ")]}
    for expression, place in wanted.values():
        problem.integrand(expression, place)
    folder, later_models = out or Path(f"{path.stem}-solution"), [f"model-{each}.kan" for each in range(2, count + 1)]
    _check_folder(folder, _FILES | dict.fromkeys(later_models, "model"), sources)
    settings: dict[str, Any] = {
        "tolerance": tolerance,
        "time_limit": time_limit,
        "progress": progress,
        "device": device,
    }
    result = (
        pde.solve(problem, seed=seed, **settings)
        if problem.eigenvalue is None
        else pde.eigensolve(problem, count, **settings)
    )
    first, *_ = solutions = list(result) if isinstance(result, pde.Modes) else [result]
    with Outputs(result.status) as outputs:
        for name, solution in zip(["model.kan", *later_models], solutions, strict=True):
            outputs.model(folder / name, solution.model)
        print(result.report(), flush=True)
        columns = dict(zip(problem.variables, points.T, strict=True))
        for number, solution in enumerate(solutions, 1):
            names = (name if problem.eigenvalue is None else f"{name} {number}" for name in problem.outputs)
            columns |= zip(names, views.real_columns(solution.predict(points)).T, strict=True)
        tables.write_csv(columns, table := io.StringIO(), reading["decimal"])
        outputs.content(folder / "values.csv", table.getvalue().encode())
        outputs.figure(folder / "solution.png", views.plot_solutions(solutions))
        outputs.figure(folder / "residual.png", views.plot_residual(first))
        integrals = {text: first.integrate(*parts) for text, parts in wanted.items()}
        is_whole = not outputs.is_interrupted and first.valid_until is None
        found = {name: first.formula(name) for name in problem.outputs if formula and is_whole}
        lines = [f"{name} = {law.as_dict()['expression']}  ({_verdict(law)})" for name, law in found.items()]
        lines += [f"integral of {text} = {value}" for text, value in integrals.items()]
        extras = {"formulas": {name: law.as_dict() for name, law in found.items()}, "integrals": _plain(integrals)}
        outputs.results(folder / "result.json", result.as_dict() | extras)
        outputs.content(folder / "report.html", page.solution_page(result, path.stem, lines).encode())
        sys.stdout.writelines(f"{line}\n" for line in lines)
    print(f"Written to {folder}: {', '.join([*_FILES, *later_models])}")
    sys.exit(0 if result.converged else _NOT_CONVERGED)


def _read(path: Path, reading: dict[str, Any]) -> tuple["Problem", list[Path]]:
    """The problem, and the files that it came from."""
    from kanopy import pde, tables

    sources = [path]

    @cache
    def table_at(source: Path, variables: tuple[str, ...]) -> Any:
        sources.append(source)
        table = tables.read_table(source, list(variables), **reading).without_total()
        sys.stderr.writelines(f"kanopy: {note}\n" for note in table.notes)
        return table

    def read_data(source: Path, variables: list[str], columns: list[str]) -> Any:
        table = table_at(source, tuple(variables))
        measured = [name for name in columns if table.matches(name)] or columns
        return table.numbers(variables), table.frame(dict.fromkeys(measured, "number")).reindex(columns=columns)

    return pde.read_problem(path, read_data), sources


def _check_folder(folder: Path, kinds: dict[str, str], sources: list[Path]) -> None:
    prepare_folder(folder)
    for name, kind in kinds.items():
        is_beside_own_model = kind == "table of values" and is_own(folder / "model.kan", "model")
        if not is_beside_own_model or (folder / name).resolve() in map(Path.resolve, sources):
            check_destinations({f"--out's {name}": folder / name}, *sources, kind=kind)


def _verdict(law: Any) -> str:
    return "exact" if law.exact else f"NOT EXACT: RMSE {law.error:.2g} against the solution"


def _plain(integrals: dict[str, Any]) -> dict[str, Any]:
    """For JSON: a vector is a list, and so are the two parts of a complex number."""
    import numpy as np

    parts = {text: np.atleast_1d(value).view(np.float64) for text, value in integrals.items()}
    lists = {text: np.where(np.isfinite(values), values, None).tolist() for text, values in parts.items()}  # type: ignore[call-overload]
    return {text: values if len(values) > 1 else values[0] for text, values in lists.items()}
