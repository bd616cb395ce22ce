"""`kanopy solve`."""

import io
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from kanopy.cli import options
from kanopy.cli.destinations import check_destinations, is_own, prepare_folder
from kanopy.cli.results import Outputs

_FILES = "model.kan", "values.csv", "solution.png", "residual.png", "result.json"
_NOT_CONVERGED = 3  # the exit status


@options.including(options.reading)
def solve(
    path: Annotated[Path, typer.Argument(metavar="PROBLEM", help="A TOML file.")],
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: PROBLEM-solution, here.")] = None,
    formula: Annotated[bool, typer.Option(help="Also look for a closed form.")] = False,
    tolerance: Annotated[float | None, typer.Option(min=0, help="On the relative residual.")] = None,
    time_limit: Annotated[float, typer.Option(min=0, metavar="SECONDS")] = 300,
    grid: Annotated[int | None, typer.Option(min=2, metavar="N", help="Values along each variable.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    **reading: Any,
) -> None:
    """Solve a differential equation, and write the model, its values on a grid, and pictures."""
    from kanopy import pde, tables
    from kanopy.pde import views

    folder = out or Path(f"{path.stem}-solution")
    model, values, picture, residual, result = files = [folder / name for name in _FILES]
    sources = [path]

    def read_data(source: Path, variables: list[str], unknowns: list[str]) -> Any:
        sources.append(source)
        table = tables.read_table(source, variables, **reading).without_total()
        sys.stderr.writelines(f"kanopy: {note}\n" for note in table.notes)
        measured = [name for name in unknowns if table.matches(name)] or unknowns
        return table.numbers(variables), table.frame(dict.fromkeys(measured, "number")).reindex(columns=unknowns)

    problem = pde.read_problem(path, read_data)
    points = views.grid_points(problem, grid)
    prepare_folder(folder)
    kinds = "model", "table of values", "figure", "figure", "file of results"
    for file, kind in zip(files, kinds, strict=True):
        if file != values or not is_own(model, "model") or file.resolve() in map(Path.resolve, sources):
            check_destinations({f"--out's {file.name}": file}, *sources, kind=kind)
    solution = pde.solve(problem, tolerance=tolerance, time_limit=time_limit, device=device, seed=seed)
    with Outputs(solution.status) as outputs:
        outputs.model(model, solution.model)
        print(solution.report(), flush=True)
        columns = zip(problem.variables + problem.unknowns, [*points.T, *solution.predict(points).T], strict=True)
        tables.write_csv(dict(columns), table := io.StringIO(), reading["decimal"])
        outputs.content(values, table.getvalue().encode())
        outputs.figure(picture, views.plot_solution(solution))
        outputs.figure(residual, views.plot_residual(solution))
        is_whole = not outputs.is_interrupted and math.isfinite(solution.predict(points).sum())
        found = {name: solution.formula(name) for name in problem.unknowns if formula and is_whole}
        outputs.results(result, solution.as_dict() | {"formulas": {name: law.as_dict() for name, law in found.items()}})
        for name, law in found.items():
            verdict = "exact" if law.exact else f"NOT EXACT: RMSE {law.error:.2g} against the solution"
            print(f"{name} = {law.as_dict()['expression']}  ({verdict})")
    print(f"Written to {folder}: {', '.join(_FILES)}")
    sys.exit(0 if solution.converged else _NOT_CONVERGED)
