import numpy as np
import pytest
import scipy.special
import sympy
import torch
from support import rmse, run_python, uniform

import kanopy as kp

J0 = kp.Function("j0", lambda x: sympy.besselj(0, x), period=6.3)


def one_edge(curve, low, high, grid=40):
    x = np.random.default_rng(0).uniform(low, high, (500, 1))
    model = kp.KAN([1, 1], seed=0, dtype=torch.float64)
    kp.fit(model, x, curve(x), grids=[grid])
    return model, x, curve(x)


CURVES = {
    "x": (lambda x: 0.003 * x, 0, 1000),
    "x^2": (lambda x: (x - 3) ** 2, 1, 4),
    "x^3": (lambda x: x**3, -2, 1),
    "x^p": (lambda x: x**1.37, 0.01, 5),
    "1/x": (lambda x: 2 / (x + 1), 0, 9),
    "sqrt": (lambda x: np.sqrt(5 - x), -3, 4.9),
    "exp": (lambda x: np.exp(-2000 * x), 0, 0.002),
    "log": (np.log, 0.1, 2),
    "sin": (lambda x: 50 * np.sin(30 * x), -1, 1),
    "cos": (lambda x: np.cos(x / 8), 290, 340),
    "tan": (np.tan, -1.4, 1.2),
    "tanh": (lambda x: np.tanh(4 * x - 1), -1, 1),
    "abs": (lambda x: abs(x - 0.3), -1, 1),
    "asin": (np.arcsin, -0.97, 0.95),
    "atan": (lambda x: np.arctan(5 * x), -2, 2),
    "gaussian": (lambda x: np.exp(-((x - 100) ** 2) / 8), 90, 108),
}


@pytest.mark.parametrize("name", CURVES)
def test_the_right_function_is_suggested_and_trains_to_rounding(name):
    model, x, y = one_edge(*CURVES[name])
    suggestions = kp.suggest_symbolic(model, x, (0, 0, 0))
    assert suggestions[0].function == name, suggestions
    assert suggestions[0].r2 > 0.999
    named = kp.fix_symbolic(model, x, (0, 0, 0), name)
    kp.fit(named, x, y)
    assert rmse(named, x, y) < 1e-11 * y.std()
    np.testing.assert_allclose(kp.to_numpy(kp.formula(named)[0])(x), y[:, 0], atol=1e-10 * y.std())


def test_no_pole_is_put_in_a_gap_of_the_data():
    x = np.r_[np.zeros(50), np.linspace(0.3, 1, 150)]
    model = kp.KAN([1, 1], seed=0, dtype=torch.float64)
    kp.fit(model, x, 1 / (x - 0.15), grids=[20])
    named = kp.fix_symbolic(model, x, (0, 0, 0), "1/x")
    assert np.abs(kp.predict(named, np.linspace(0, 1, 5000))).max() < 20


def test_a_step_is_found_between_two_rows():
    model, x, _ = one_edge(lambda x: np.sign(x - 0.37), -1, 1, grid=100)
    constants = kp.edge(kp.fix_symbolic(model, x, (0, 0, 0), "sign"), (0, 0, 0)).constants
    assert -constants["b"] / constants["a"] == pytest.approx(0.37, abs=0.02)


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs", kp.Adam(20, lr=0.3)], ids=str)
def test_steps_out_of_a_functions_domain_are_refused(optimizer):
    model, x, _ = one_edge(np.log, 0.1, 2, grid=10)
    model, y = kp.fix_symbolic(model, x, (0, 0, 0), "log"), -1 / x**2
    history = kp.fit(model, x, y, optimizer=optimizer, seed=0)
    assert np.isfinite(history.train_loss).all()
    assert rmse(model, x, y) ** 2 < history.train_loss[0]
    with pytest.raises(ValueError, match="not finite on all that the edge takes"):
        kp.fix_symbolic(model, x, (0, 0, 0), "log", constants=(1, -1, 1, 0))


def test_a_function_of_ones_own_is_suggested_trained_and_saved(tmp_path):
    model, x, y = one_edge(lambda x: scipy.special.j0(20 * x), -1, 1)
    model = kp.auto_symbolic(model, x, y, ["x", "sin", "gaussian", J0])
    assert kp.formula(model)[0].has(sympy.besselj)
    assert rmse(model, x, y) < 1e-12
    kp.save(model, tmp_path / "own.kan")
    assert rmse(kp.load(tmp_path / "own.kan", functions=[J0]), x, y) < 1e-12
    with pytest.raises(ValueError, match="your own function 'j0'"):
        kp.load(tmp_path / "own.kan")


@pytest.mark.parametrize("seed", range(3))
def test_auto_symbolic_finds_a_composition(seed):
    x = uniform(500, 2, seed)
    y = np.exp(np.sin(np.pi * x[:, 0]) + x[:, 1] ** 2)
    model = kp.KAN([2, 1, 1], seed=seed, dtype=torch.float64)
    kp.fit(model, x, y, grids=[5, 10])
    named = kp.auto_symbolic(model, x, y)
    assert kp.tidy(kp.formula(named)[0], x, y).expression == sympy.sympify("exp(sin(pi*x1) + x2**2)")
    assert kp.edge(model, (0, 0, 0)).kind == "curve"


def test_a_pruned_refined_and_named_model_opens_in_a_new_process(tmp_path):
    x = uniform(200, 3)
    model = kp.KAN([3, (1, 1), 1], seed=0)
    kp.fit(model, x, x[:, 0] * x[:, 2], sparsity=1e-3)
    model = kp.fix_symbolic(kp.refine(kp.prune(model, x), x, 10), x, (1, 0, 0), "x")
    kp.save(model, tmp_path / "model.kan")
    code = "import sys, kanopy as kp; print(kp.predict(kp.load(sys.argv[1]), [[0.5, 9, 0.25]]).item())"
    assert float(run_python(code, tmp_path / "model.kan").stdout) == kp.predict(model, [[0.5, 9, 0.25]]).item()


@pytest.mark.parametrize("function", ["sine", 3, None])
def test_an_unknown_function_is_named(function):
    with pytest.raises(ValueError, match=r"neither a kanopy\.Function"):
        kp.fix_symbolic(kp.KAN([1, 1]), uniform(9, 1), (0, 0, 0), function)
