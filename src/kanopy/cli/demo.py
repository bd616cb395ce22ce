"""`kanopy demo`."""

from pathlib import Path
from typing import Annotated

import typer

from kanopy.cli.destinations import check_destinations
from kanopy.cli.results import Outputs


def demo(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the report.")] = Path("kanopy-demo.html"),
) -> None:
    """Fit a real table, write its report, and find a formula."""
    check_destinations({"--out": out}, kind="report")
    print("1. A real table: how far diabetes had advanced in 442 patients after a year (Efron and others).", flush=True)
    _fit_a_table(out)
    print("\n2. A formula, from 1000 samples of exp(sin(pi x) + y^2) and no other hint.", flush=True)
    _find_a_formula()
    print("\nFor your own data: kanopy fit TABLE --target COLUMN --out MODEL")


def _fit_a_table(out: Path) -> None:
    from sklearn.datasets import load_diabetes

    from kanopy.tables import Table
    from kanopy.tabular.evaluation.fitting import Dataset, fit_table
    from kanopy.tabular.report import fit_report

    names = "age", "sex", "body mass index", "blood pressure", "cholesterol", "LDL", "HDL", "cholesterol / HDL"
    cells = load_diabetes(as_frame=True, scaled=False).frame
    cells.columns = [*names, "log of triglycerides", "blood sugar", "progression"]
    result = fit_table(Dataset.of(Table(Path("diabetes"), cells), "progression"))
    print(*result.describe(), sep="\n")
    with Outputs(result.status) as outputs:
        outputs.report(out, fit_report(result, "the diabetes table"))


def _find_a_formula() -> None:
    import numpy as np

    from kanopy.discovery import discover

    x = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    print(discover(x, np.exp(np.sin(np.pi * x[:, 0]) + x[:, 1] ** 2), names=["x", "y"], seed=0).report("f"))
