import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from hypothesis import given, strategies as st
from support import rmse, uniform

import kanopy as kp

X = 1.5 + uniform(50, 3)
SYMBOLS = sympy.symbols("x1 x2 x3")


def values(expression, x=X):
    return np.zeros(len(x)) + sympy.lambdify(SYMBOLS, expression)(*x.T)


def test_the_formula_of_products_of_four_is_the_forward_pass():
    model, x = kp.KAN([3, (1, 1), (1, 1)], product_arity=4, seed=0, dtype=torch.float64), X * [300, 1e-3, 1]
    kp.fit(model, x, 1e3 * X[:, :2] + 5e4, optimizer=kp.Adam(1))
    names = iter(["sin", "x^2", "tanh", "gaussian", "abs", "cos", "atan"] * 4)
    for index, layer in enumerate(model.layers):
        for i, j in np.ndindex(layer.in_features, layer.out_features):
            model = kp.fix_symbolic(model, x, (index, i, j), next(names))
    np.testing.assert_allclose(
        np.transpose([values(expression, x) for expression in kp.formula(model)]), kp.predict(model, x), 1e-10, 1e-11
    )


def test_curves_have_no_formula():
    with pytest.raises(ValueError, match=r"edges \(0, 1, 0\) are learned curves"):
        kp.formula(kp.fix_symbolic(kp.KAN([2, 1]), X[:, :2], (0, 0, 0), "x"))


@pytest.mark.parametrize(
    "text",
    [
        "sin(5*x1) + cos(3*x1)",
        "x1^(5/2)",
        "3",
        "x3",
        "x1*x2*x3 + x1",
        "x1^x2",
        "2^x3",
        "(x1 - 2)^7 + (x2 - 3)^-4 + (x3 - 2)^6",
        "sin(x1)*cos(x1)/(1 + x1*x2)",
        "abs(exp(x1) - 4)",
        "cosh(x2) - sinh(x1)",
        "(x1 - 9)^2.0",
        "sigmoid(x1) - acos(x2/3)",
        "(x1 + x2)*(x1 - x2) + sqrt(x1 + x2)",
    ],
)
def test_a_law_becomes_a_network_and_comes_back(text):
    model = kp.from_formula(text, ["x1", "x2", "x3"])
    expected = values(sympy.sympify(text, {"sigmoid": lambda x: 1 / (1 + sympy.exp(-x))}))
    np.testing.assert_allclose(kp.predict(model, X)[:, 0], expected, 1e-12, 1e-13)
    np.testing.assert_allclose(values(kp.formula(model)[0]), expected, 1e-12, 1e-13)


@given(
    st.lists(
        st.recursive(
            st.sampled_from([*SYMBOLS, sympy.Rational(3, 2), sympy.pi]),
            lambda part: (
                st.builds(sympy.Add, part, part)
                | st.builds(sympy.Mul, part, part)
                | st.builds(
                    lambda f, x: f(x), st.sampled_from([sympy.sin, sympy.atan, lambda x: x**2, lambda x: -x]), part
                )
            ),
            max_leaves=8,
        ),
        min_size=1,
        max_size=3,
    )
)
def test_any_expressions_become_a_network(expressions):
    model = kp.from_formula(expressions, ["x1", "x2", "x3"])
    np.testing.assert_allclose(kp.predict(model, X).T, [values(expression) for expression in expressions], 1e-10, 1e-10)


def test_a_known_law_trains_on():
    model, y = kp.from_formula("sin(5*a) + b^1.5"), 1.2 * np.sin(5.2 * X[:, 0]) + X[:, 1] ** 1.7
    kp.fit(model, pd.DataFrame({"b": X[:, 1], "a": X[:, 0]}), y)
    assert rmse(model, X[:, :2], y) < 1e-11


def test_a_missing_term_is_learned_on_an_edge_set_free():
    x, y = 10 * X[:, :2], np.sin(10 * X[:, 0]) + X[:, 1] ** 2
    model = kp.unfix_symbolic(kp.from_formula("sin(x1)", ["x1", "x2"]), x, (0, 1, 0))
    kp.fit(model, x, y)
    assert rmse(model, x, y) < 1e-6


@pytest.mark.parametrize(
    ("text", "message"), [("1/0", "not a finite"), ("sqrt(-1)*x1", "not a finite"), ("x99999", "limit")]
)
def test_formulas_that_make_no_network(text, message):
    with pytest.raises(ValueError, match=message):
        kp.from_formula(text)


def test_rounding_is_to_significant_digits():
    assert str(kp.formula(kp.from_formula("0.000031234*x1 + 12345.678"), digits=3)[0]) == "3.12e-5*x1 + 1.23e+4"


def test_names_stay_text():
    names = ["__import__('os').getcwd()", "a}$ b"]
    (expression,) = kp.formula(kp.from_formula("x1 + x2^2"), names)
    assert kp.to_numpy(expression, names)([[1, 3]]) == 10
    assert kp.to_numpy(expression)(pd.DataFrame([[3, 1]], columns=names[::-1])) == 10
    assert r"\text{a\}\$ b}" in kp.to_latex(expression)


@pytest.mark.parametrize("name", ["a-b", "length (m)", "E", "pi", "lambda", "a`b", "x^2", "θ", "2nd"])
def test_any_name_survives_as_text(name):
    expression = sympy.pi * sympy.Symbol(name) ** 2 + sympy.exp(sympy.Symbol("t") + 1)
    assert kp.predict(kp.from_formula(kp.to_text(expression), [name, "t"]), [[3, -1]]) == pytest.approx(9 * np.pi + 1)


def test_a_listed_name_is_never_a_constant():
    assert kp.predict(kp.from_formula("E*x", ["E", "x"]), [[10, 2]]) == 20


def test_separability():
    found = kp.separability(lambda x: x[:, 0] * x[:, 2].sin() + x[:, 1] ** 2, X)
    assert (found.additive, found.multiplicative) == ([[0, 2], [1]], [[0, 1, 2]])
    found = kp.separability(kp.from_formula("(x1 + x2^2) * exp(x3)"), X)
    assert (found.additive, found.multiplicative) == ([[0, 1, 2]], [[0, 1], [2]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sin(x1 + x2) * x3", ["any", "sum", "swap"]),
        ("exp(x3 * x1 / x2)", ["any", "ratio"]),
        ("(x1*x2 + x3)^2", ["any", "product", "swap"]),
        ("sqrt(x1^2 + x2^2 + x3)", ["any", "squares", "swap"]),
        ("x3 * (x1 + cos(2*x2))", ["any"]),
        ("x1 * x3^2 + x2^2", []),
    ],
)
def test_symmetry(text, expected):
    assert kp.symmetry(kp.from_formula(text), X, [0, 1]).found == expected


def test_the_structure_shows_through_a_fitted_network():
    x = uniform(800, 3)
    model = kp.KAN([3, 4, 1], seed=0)
    kp.fit(model, x, np.sin(2 * (x[:, 0] - x[:, 1])) + x[:, 2] ** 2)
    assert kp.separability(model, x).additive == [[0, 1], [2]]
    assert kp.symmetry(model, x, [0, 1]).found == ["any", "difference"]
