import runpy
from pathlib import Path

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
