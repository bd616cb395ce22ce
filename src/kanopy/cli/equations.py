"""`kanopy solve`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from kanopy.cli import options
from kanopy.cli.destinations import check_destinations, prepare_folder
from kanopy.cli.results import exit_if_interrupted, save_json

_FILES = "model.kan", "values.csv", "solution.png", "residual.png", "result.json"
_NOT_CONVERGED = 3  # the exit status


def solve(
    path: Annotated[Path, typer.Argument(metavar="PROBLEM", help="A TOML file.")],
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: PROBLEM-solution, here.")] = None,
    formula: Annotated[bool, typer.Option(help="Also look for a closed form.")] = False,
    tolerance: Annotated[float | None, typer.Option(min=0, help="On the relative residual.")] = None,
    time_limit: Annotated[float, typer.Option(min=0, metavar="SECONDS")] = 300,
    grid: Annotated[int | None, typer.Option(min=2, metavar="N", help="Values along each variable.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    decimal: options.Decimal = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Solve a differential equation, and write the model, its values on a grid, and pictures."""
    from kanopy import pde, store, tabular
    from kanopy.pde import views

    folder = out or Path(f"{path.stem}-solution")
    model, values, picture, residual, result = files = [folder / name for name in _FILES]
    sources = [path]

    def read_data(source: Path, variables: list[str], unknowns: list[str]) -> Any:
        sources.append(source)
        table = tabular.read_table(source, variables, decimal, encoding=encoding)
        measured = [name for name in unknowns if table.matches(name)] or unknowns
        return table.numbers(variables), table.frame(dict.fromkeys(measured, "number")).reindex(columns=unknowns)

    problem = pde.read_problem(path, read_data)
    points = views.grid_points(problem, grid)
    prepare_folder(folder)
    for source in sources:
        check_destinations({f"--out's {each.name}": each for each in files}, source)
    solution = pde.solve(problem, tolerance=tolerance, time_limit=time_limit, device=device, seed=seed)
    print(solution.report(), flush=True)
    store.save(solution.model, model)
    with values.open("w", encoding="utf-8") as stream:
        columns = zip(problem.variables + problem.unknowns, [*points.T, *solution.predict(points).T], strict=True)
        tabular.write_csv(dict(columns), stream, decimal)
    views.plot_solution(solution).savefig(picture)
    views.plot_residual(solution).savefig(residual)
    is_whole = solution.status != "interrupted" and math.isfinite(solution.predict(points).sum())
    found = {name: solution.formula(name) for name in problem.unknowns if formula and is_whole}
    for name, each in found.items():
        verdict = "exact" if each.exact else f"NOT EXACT: RMSE {each.error:.2g} against the solution"
        print(f"{name} = {each.as_dict()['expression']}  ({verdict})")
    save_json(solution.as_dict() | {"formulas": {name: each.as_dict() for name, each in found.items()}}, result)
    print(f"Written to {folder}: {', '.join(_FILES)}")
    exit_if_interrupted(solution.status)
    sys.exit(0 if solution.converged else _NOT_CONVERGED)
