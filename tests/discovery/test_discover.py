import numpy as np
import pandas as pd
import pytest
import sympy
from support import run_python, uniform

import kanopy as kp
from kanopy.discovery.search import restarts


def sample(text, low, high, rows=500):
    expression = sympy.sympify(text)
    symbols = sympy.symbols(f"x1:{len(low) + 1}")
    x = np.random.default_rng(0).uniform(low, high, (rows, len(low)))
    return expression, x, sympy.lambdify(symbols, expression)(*x.T)


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("0.003*x1", [0], [1000]),
        ("6.674e-11*x1*x2/x3**2", [1e24, 1, 1e6], [9e24, 90, 9e6]),
        ("x1*cos(2*pi*x3)/3", [-2, -2, -2], [2, 2, 2]),
        ("x1/(x2 + x3)", [1, 1, 1], [4, 4, 4]),
        ("log(x1**2 + 1) - x2", [-3, -3], [3, 3]),
        ("7*x1**0.73", [0.1], [50]),
        ("500 + 3*exp(-x1/8)", [0], [40]),
    ],
)
def test_a_law_comes_back_as_it_was_written(text, low, high):
    expression, x, y = sample(text, low, high)
    found = kp.discover(x, y)
    assert str(found.expression) == str(expression)
    assert (found.exact, found.status) == (True, "finished")
    assert found.relative_error < 1e-12
    assert [other.size for other in found.alternatives] == sorted(other.size for other in found.alternatives)


def test_noise_leaves_the_law_but_it_is_not_called_exact():
    expression, x, y = sample("x1**2*sin(x2)/2", [1, 0], [3, 6], 400)
    found = kp.discover(x, y + np.random.default_rng(1).normal(0, 0.02, 400), time_limit=5)
    assert (found.expression, found.exact) == (expression, False)
    assert found.error == pytest.approx(0.02, rel=0.25)


@pytest.mark.parametrize("rows", [12, 300])
def test_pure_noise_gives_a_constant(rows):
    found = kp.discover(uniform(rows, 2), np.random.default_rng(1).normal(5, 1, rows), time_limit=2)
    assert (found.expression.is_number, found.exact) == (True, False)


@pytest.mark.parametrize("level", [0, 2.5, -1e9])
def test_a_constant_target_is_exact(level):
    found = kp.discover(np.column_stack([uniform(30, 1), np.ones(30)]), np.full(30, level))
    assert (float(found.expression), found.exact) == (level, True)


def test_a_sawtooth_is_not_exact_and_runs_out_of_time():
    x = 5 * uniform(500, 1)
    found = kp.discover(x, x % 2, functions=["sin", "x"], time_limit=1.5)
    assert (found.exact, found.status) == (False, "out of time")
    assert {type(call) for call in found.expression.atoms(sympy.Function)} <= {sympy.sin, sympy.cos}
    assert all(
        power.exp.is_Integer and power.exp > 0 for power in found.expression.atoms(sympy.Pow) if power.free_symbols
    )
    assert 1e-3 < found.error < 0.7


@pytest.mark.parametrize(
    "rounded", [lambda a: a.astype(np.float32), lambda a: a.round(5), np.vectorize(lambda v: float(f"{v:.6g}"))]
)
def test_data_that_are_only_rounded_count_as_exact(rounded):
    expression, x, y = sample("x1*exp(-x2)", [1, 0], [9, 2], 200)
    found = kp.discover(rounded(x), rounded(y), time_limit=3)
    assert (found.expression, found.exact) == (expression, True)


@pytest.mark.parametrize("x", [uniform(300, 1), 1000 + np.arange(300) / 100])
def test_noise_in_the_last_digit_is_not_exact(x):
    assert not kp.discover(x, np.random.default_rng(1).normal(101.325, 0.001, 300).round(3), time_limit=1).exact


def test_copies_of_a_row_are_no_evidence():
    x, y = uniform(20, 2), np.random.default_rng(1).normal(size=20)
    found = kp.discover(x.repeat(15, 0), y.repeat(15), time_limit=2)
    assert found.expression.is_number
    assert found.relative_error > 0.3


def test_noise_in_proportion_to_a_wide_target():
    x, generator = 10 ** (1.5 + 1.5 * uniform(200, 3)), np.random.default_rng(1)
    found = kp.discover(x, x[:, 0] * x[:, 1] / x[:, 2] ** 2 * generator.normal(1, 0.01, 200), time_limit=3)
    assert found.expression == sympy.sympify("x1*x2/x3**2")


def test_outliers_are_left_out_and_listed():
    expression, x, y = sample("x1**2/x2", [1, 1], [5, 5], 300)
    y[[5, 50, 100, 150]] *= 20
    found = kp.discover(x, y, time_limit=3)
    assert (found.expression, found.exact) == (expression, False)
    assert {5, 50, 100, 150} >= set(found.outliers) != set()


def test_a_dataframes_names_are_used_and_stay_text():
    table = pd.DataFrame(uniform(100, 2), columns=["lambda", "exit()"])
    found = kp.discover(table, table["lambda"] * table["exit()"] ** 2)
    assert found.expression == sympy.Symbol("lambda") * sympy.Symbol("exit()") ** 2
    np.testing.assert_allclose(found.predict(table[["exit()", "lambda"]]), table["lambda"] * table["exit()"] ** 2)


def test_a_seed_repeats_in_a_new_process():
    code = """
        import numpy as np, kanopy as kp
        x = np.random.default_rng(0).uniform(1, 2, (200, 3))
        found = kp.discover(x, x[:, 0] / (1 + x[:, 1] * x[:, 2]), seed=3)
        print(found.status, found.expression, found.alternatives)
    """
    first, second = (run_python(code, PYTHONHASHSEED=seed).stdout for seed in "12")
    assert first == second
    assert first.startswith("finished")


def test_ctrl_c_gives_the_best_so_far(monkeypatch):
    steps = restarts.Search.steps

    def cut_short(self):
        for _ in zip(range(30), steps(self), strict=False):
            yield
        raise KeyboardInterrupt

    monkeypatch.setattr(restarts.Search, "steps", cut_short)
    x = uniform(200, 2)
    found = kp.discover(x, x[:, 0] + 0.01 * np.sin(40 * x.prod(1)))
    assert found.status == "interrupted"
    assert found.relative_error < 0.1


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (uniform(9, 1), np.ones(9), {}, "10 or more rows"),
        (uniform(50, 31), np.ones(50), {}, "1 to 30 inputs"),
        (uniform(50, 2), np.ones((50, 2)), {}, "one number for each row"),
        (uniform(50, 2), np.r_[np.ones(49), np.nan], {}, "row 49"),
        (uniform(50, 2), np.full(50, 1e200), {}, "limit"),
        (uniform(50, 2), np.ones(50), {"names": ["a", "a"]}, "different strings"),
        (uniform(50, 2), np.ones(50), {"functions": "sin"}, "must be a list"),
        (uniform(50, 2), np.ones(50), {"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_input_is_named(x, y, options, message):
    with pytest.raises(ValueError, match=message):
        kp.discover(x, y, **options)
