import numpy as np
import pytest
from scipy.optimize import curve_fit

import kanopy as kp
from kanopy.pde import Problem, solve

STRIP, START = {"x": (0, 1), "t": (0, 1)}, {"boundary": "u = 0", "t = 0": "u = sin(pi*x)"}
RANDOM = np.random.default_rng(0)
POINTS, TIMES = RANDOM.random((50, 2)), np.linspace(0, 140, 15)


def heat(points, diffusivity):
    return np.sin(np.pi * points[:, 0]) * np.exp(-(np.pi**2) * diffusivity * points[:, 1])


def logistic(t, rate, capacity, start=3.9):
    return capacity / (1 + (capacity / start - 1) * np.exp(-rate * t))


HEAT, PEOPLE = heat(POINTS, 0.1) + RANDOM.normal(0, 0.005, 50), logistic(TIMES, 0.031, 200) + RANDOM.normal(0, 0.5, 15)


def check(solution, fitted, tolerance=0.02):
    """Against SciPy's fit of the closed form."""
    values, errors = fitted[0][: len(solution.constants)], np.sqrt(np.diag(fitted[1]))[: len(solution.constants)]
    assert solution.converged and not solution.notes
    assert (np.abs([*solution.constants.values()] - values) < tolerance * errors).all()
    np.testing.assert_allclose([*solution.standard_errors.values()], errors, tolerance)


@pytest.mark.parametrize("guess", [1e-9, 1, 1e8, 0, -1])
def test_a_diffusivity_from_any_guess(guess):
    solution = solve(Problem(STRIP, "u_t = D*u_xx", START, constants={"D": guess}, data=(POINTS, HEAT)))
    check(solution, curve_fit(heat, POINTS, HEAT, [0.1]))
    assert solution.data_error == pytest.approx(0.005, 0.2)


@pytest.mark.parametrize("guesses", [(0.02, 300), (1e4, 1e-3), (1e-7, 1e9)])
@pytest.mark.parametrize("has_start", [True, False])
def test_logistic_growth_from_any_guess(guesses, has_start):
    constants, conditions = dict(zip("rK", guesses, strict=True)), {"t = 0": "u = 3.9"} if has_start else None
    solution = solve(
        Problem({"t": (0, 140)}, "u' = r*u*(1 - u/K)", conditions, constants=constants, data=(TIMES, PEOPLE))
    )
    check(solution, curve_fit(logistic, TIMES, PEOPLE, [0.03, 200, 4][: 3 - has_start]))


def test_each_measurement_counts_by_its_sigma():
    sigma = np.where(np.arange(50) % 2, 0.1, 0.001)
    values = heat(POINTS, 0.1) + np.random.default_rng(1).normal(0, sigma)
    arguments = {"constants": {"D": 1}, "data": (POINTS, values)}
    solution = solve(Problem(STRIP, "u_t = D*u_xx", START, **arguments, sigma=sigma))
    check(solution, curve_fit(heat, POINTS, values, [0.1], sigma, True))
    assert (
        "as much as sigma says" in solve(Problem(STRIP, "u_t = D*u_xx", START, **arguments, sigma=sigma / 5)).report()
    )


def test_a_frequency_from_far_away():
    t = np.linspace(0, 10, 100)
    values = np.exp(-0.2 * t) * np.cos(4 * t) + np.random.default_rng(2).normal(0, 0.01, 100)
    solution = solve(Problem({"t": (0, 10)}, "u'' + c*u' + k*u = 0", constants={"c": 1e-4, "k": 1e6}, data=(t, values)))
    for name, truth in ("c", 0.4), ("k", 16.04):
        assert abs(solution.constants[name] - truth) < 3 * solution.standard_errors[name] < 0.03 * truth


@pytest.mark.parametrize(("rate", "fixed"), [("a*b", r"a*b = 2"), ("(a + b)", "a + b = 2"), ("a*b^2", "a combination")])
@pytest.mark.parametrize("guess", [1, 5])
def test_constants_that_the_data_cannot_tell_apart(rate, fixed, guess):
    t = np.linspace(0, 2, 20)
    solution = solve(
        Problem(
            {"t": (0, 2)},
            f"u' = -{rate}*u",
            {"t = 0": "u = 1"},
            constants={"a": 1, "b": guess},
            data=(t, np.exp(-2 * t)),
        )
    )
    assert solution.status == "ill-posed" and f"cannot tell a and b apart: they fix only {fixed}" in solution.report()
    assert solution.standard_errors == {"a": np.inf, "b": np.inf} and solution.as_dict()["standard_errors"]["a"] is None


def test_noise_does_not_tell_constants_apart():
    values = np.sin(np.pi * POINTS[:8]).prod(1) / (3 * np.pi**2) + np.random.default_rng(5).normal(0, 1e-4, 8)
    arguments = {"x": (0, 1), "y": (0, 1)}, "-a*u_xx - b*u_yy = sin(pi*x)*sin(pi*y)", {"boundary": "u = 0"}
    solution = solve(Problem(*arguments, constants={"a": 1, "b": 1}, data=(POINTS[:8], values)))
    assert solution.status == "ill-posed" and sum(solution.constants.values()) == pytest.approx(3, 0.01)


def test_data_stand_in_for_a_pdes_conditions():
    solution = solve(Problem(STRIP, "u_t = D*u_xx", constants={"D": 1}, data=(POINTS, HEAT)), tolerance=0.02)
    assert solution.converged and abs(solution.constants["D"] - 0.1) < 4 * solution.standard_errors["D"] < 0.01


def test_a_dense_network_gives_standard_errors_too():
    points = np.random.default_rng(3).random((60, 4))
    values = 2 * points.sum(1) + np.random.default_rng(4).normal(0, 0.05, 60)
    domain, conditions = dict.fromkeys("wxyz", (0, 1)), {"boundary": "u = k*(w + x + y + z)"}
    problem = Problem(domain, "laplacian(u) = 0", conditions, constants={"k": 1}, data=(points, values))
    solution = solve(problem, kp.KAN([4, 1], kp.BSpline(1, 3), None, seed=0), tolerance=1e-4)
    check(solution, curve_fit(lambda x, k: k * x.sum(1), points, values), 0.1)
