import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import sympy

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_function_fitting_ends_on_the_formula(tmp_path):
    result = runpy.run_path(EXAMPLES / "function_fitting.py")["run"](figure=tmp_path / "network.png")
    x1, x2 = sympy.symbols("x1 x2")
    assert result.expression == sympy.Abs(x1 - sympy.cos(x2))
    assert result.refined_rmse < 3.7e-3
    assert result.named_rmse < 1e-14
    assert (tmp_path / "network.png").stat().st_size > 10_000


def test_poisson_by_hand_ends_at_rounding(capsys):
    assert runpy.run_path(EXAMPLES / "poisson_by_hand.py")["run"]()[1] < 1e-20
    assert "u = -sin(pi*x)*sin(pi*y)" in capsys.readouterr().out


def test_the_forecast_beats_persistence_and_last_year(tmp_path):
    days = np.arange(2500)
    values = 10 + 4 * np.sin(days / 58.13) + np.sin(days / 23) + np.random.default_rng(0).normal(0, 0.02, len(days))
    pd.Series(values, pd.date_range("2000", periods=len(days))).drop("2003-05-05").to_csv(tmp_path / "ice.csv")
    errors = runpy.run_path(EXAMPLES / "sea_ice.py")["run"](tmp_path / "ice.csv", tmp_path / "ice.png", epochs=5)
    assert errors["KAN GRU"] < 0.3 * errors[["persistence", "same day last year", "usual change"]].min()
    assert (tmp_path / "ice.png").stat().st_size > 10_000
