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
