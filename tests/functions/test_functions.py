import pickle

import numpy as np
import pytest
import scipy.special
import sympy
import torch

import kanopy as kp
from kanopy.functions import LIBRARY, parse_formula


@pytest.mark.parametrize("function", LIBRARY.values(), ids=LIBRARY)
def test_the_two_forms_of_a_function_agree(function):
    points, x = torch.linspace(-0.95, 0.9, 12).double(), sympy.Symbol("x")
    values = function(points, torch.tensor(1.7, dtype=torch.float64))
    assert values.isfinite().sum() >= 6
    for point, value in zip(points[values.isfinite()].tolist(), values[values.isfinite()].tolist(), strict=True):
        assert float(function.expression(x, 1.7).subs(x, point)) == pytest.approx(value, rel=1e-12)
    assert pickle.loads(pickle.dumps(function)) is function


def test_a_function_given_only_in_sympy_has_values_and_derivatives():
    j0 = kp.Function("j0", lambda x: sympy.besselj(0, x))
    points = torch.linspace(0.1, 9, 7).double().requires_grad_()
    np.testing.assert_allclose(j0(points).detach(), scipy.special.j0(points.detach().numpy()), atol=1e-14)
    assert torch.autograd.gradgradcheck(j0, points)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2+1e3", "x**2 + 1000.0"),
        ("-a^(5/2)", "-a**(5/2)"),
        ("ln(E*y) - Abs(pi)", "log(E*y) - pi"),
        ("1/\n 4", "1/4"),
    ],
)
def test_parsing(text, expected):
    assert parse_formula(text) == sympy.sympify(expected)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').mkdir('made')",
        "x.real",
        "[x]",
        "x if y else z",
        "lambda: 1",
        "'a'",
        "1j",
        "sin(x, y)",
        "open(x)",
        "x +",
        "",
        "9^9^9",
        "((9^500)^500)^500",
        "(" * 400 + "x" + ")" * 400,
        "-" * 4000 + "x",
        "x+" * 3000 + "x",
    ],
    ids=lambda text: text[:12],
)
def test_anything_else_is_refused(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="formula"):
        parse_formula(text)
    assert not list(tmp_path.iterdir())
