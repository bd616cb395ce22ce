import numpy as np
import pytest
import sympy
import torch
from scipy.integrate import solve_ivp

import kanopy as kp
from kanopy.pde import Problem, solve

UNIT, STRIP = {"x": (0, 1), "y": (0, 1)}, {"x": (0, 1), "t": (0, 1)}
POISSON = Problem(UNIT, "laplacian(u) = -2*pi^2*sin(pi*x)*sin(pi*y)", {"boundary": "u = 0"})
HEAT_CONDITIONS = {"boundary": "u = 0", "t = 0": "u = sin(pi*x)"}
x, t = sympy.symbols("x t")
u = sympy.Function("u")(x, t)


def heat(x, t):
    return np.sin(np.pi * x) * np.exp(-(np.pi**2) * t / 10)


def error(solution, exact):
    domain = solution.problem.domain
    points = np.random.default_rng(1).uniform(domain.low, domain.high, (500, len(domain.low)))
    points = points[domain.contains(points)]
    truth = np.reshape(exact(*points.T), (-1, len(points))).T
    return np.linalg.norm(solution.predict(points) - truth) / np.linalg.norm(truth)


CASES = {
    "sympy": (Problem(STRIP, sympy.Eq(u.diff(t), u.diff(x, 2) / 10), HEAT_CONDITIONS), heat),
    "function": (Problem(STRIP, lambda u_t, u_xx: u_t - u_xx / 10, HEAT_CONDITIONS), heat),
    "mixed derivative, Neumann and Robin": (
        Problem(
            UNIT,
            "u_xx + u_xy + u_yy = 3*exp(x + y)",
            {"boundary": "u = exp(x + y)", "x = 0": "u_n = -exp(y)", "y = 1": "u + 2*u_n = 3*exp(x + 1)"},
        ),
        lambda x, y: np.exp(x + y),
    ),
    "disc": (
        Problem(
            {"x": (-1, 1), "y": (-1, 1)}, "laplacian(u) = 4", {"boundary": "u_n + u = 3 + 2*x"}, where="x^2 + y^2 < 1"
        ),
        lambda x, y: x**2 + y**2 + x,
    ),
    "periodic": (
        Problem({"x": (0, "2*pi"), "t": (0, 1)}, "u_t + u_x = u_xx", {"x": "periodic", "t = 0": "u = sin(x)"}),
        lambda x, t: np.exp(-t) * np.sin(x - t),
    ),
    "beam": (
        Problem({"x": (0, 1)}, "u_xxxx = 24", {"x = 0": ["u = 0", "u_x = 0"], "x = 1": ["u_xx = 0", "u_xxx = 0"]}),
        lambda x: x**4 - 4 * x**3 + 6 * x**2,
    ),
    "raw units": (
        Problem(
            {"x": (0, 0.02), "t": (0, 400)},
            "T_t = 1e-7*T_xx",
            {"boundary": "T = 300", "t = 0": "T = 300 + 5*sin(50*pi*x)"},
            unknowns="T",
        ),
        lambda x, t: 300 + 5 * heat(50 * x, t / 400),
    ),
    "growth": (Problem({"t": (0, 10)}, "u' = k*u", {"t = 0": "u = 1"}, parameters={"k": 1}), np.exp),
    "polar": (
        Problem(
            {"r": (0, 1), "a": (0, "2*pi")},
            "u_rr + u_r/r + u_aa/r^2 = 0",
            {"r = 1": "u = cos(a)", "r = 0": "u = 0", "a": "periodic"},
        ),
        lambda r, a: r * np.cos(a),
    ),
    "nonlinear and coupled": (
        Problem({"t": (0, 8)}, ["u' = u - u*v", "v' = u*v - 2*v"], {"t = 0": ["u = 5", "v = 1"]}, unknowns=["u", "v"]),
        solve_ivp(
            lambda _, y: y * [1 - y[1], y[0] - 2], (0, 8), [5, 1], "DOP853", None, True, rtol=1e-11, atol=1e-11
        ).sol,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_known_solutions(name):
    problem, exact = CASES[name]
    solution = solve(problem, tolerance=1e-5 if len(problem.variables) > 1 else None)
    assert solution.converged and not solution.notes
    assert error(solution, exact) < (1e-4 if len(problem.variables) > 1 else 1e-6)


def test_a_constant_from_noisy_data():
    generator = np.random.default_rng(0)
    points = generator.random((50, 2))
    data = points, heat(*points.T) * generator.normal(1, 0.01, 50)
    solution = solve(Problem(STRIP, "u_t = D*u_xx", HEAT_CONDITIONS, constants={"D": 1}, data=data), tolerance=1e-4)
    assert solution.converged and solution.constants["D"] == pytest.approx(0.1, rel=0.01)
    assert 0.002 < solution.data_error < 0.01


def test_an_eigenvalue():
    conditions = {"x = 0": ["u = 0", "u' = 1"], "x = 1": "u = 0"}
    solution = solve(Problem({"x": (0, 1)}, "u'' = -k*u", conditions, constants={"k": 8}))
    assert solution.constants["k"] == pytest.approx(np.pi**2, rel=1e-7)
    assert solution.formula().exact and solution.formula().expression == sympy.sin(sympy.pi * x) / sympy.pi


def test_nothing_is_named_zero():
    assert solve(Problem({"x": (0, 1)}, "u'' = u", {"boundary": "u = 0"})).formula().expression == 0


def test_a_closed_form_is_exact_only_if_it_solves_the_problem():
    found = solve(Problem({"t": (0, 5)}, "u' = u*(1 - u)", {"t = 0": "u = 0.1"})).formula()
    assert found.exact and found.expression == 1 / (1 + 9 * sympy.exp(-t))
    close = solve(Problem({"t": (0, 1)}, "u' = u + 1e-8*sin(7*u)", {"t = 0": "u = 1"})).formula(time_limit=2)
    assert close.relative_error < 1e-6 and not close.exact


def test_a_seed_repeats_and_nothing_of_the_callers_changes():
    model, state = kp.KAN([2, 3, 1], kp.BSpline(4, 5), seed=0), torch.get_rng_state()
    before = model(torch.ones(2)).item()
    first, second = (solve(POISSON, model, tolerance=1e-2).predict([[0.3, 0.4]]) for _ in range(2))
    assert first == second and model(torch.ones(2)).item() == before and state.equal(torch.get_rng_state())


def test_named_edges_reach_rounding():
    solution = solve(POISSON, kp.from_formula("0.9*sin(3*x)*sin(3.2*y)"), sampling="mesh")
    assert error(solution, lambda x, y: np.sin(np.pi * x) * np.sin(np.pi * y)) < 1e-13


@pytest.mark.parametrize(
    ("problem", "options", "status", "text"),
    [
        (POISSON, {"time_limit": 0}, "out of time", "NOT CONVERGED"),
        (
            Problem({"x": (0, 1)}, "u' = 0", {"x = 0": "u = 0", "x = 1": "u = 1"}),
            {"grids": [4]},
            "stalled",
            "NOT CONVERGED",
        ),
        (Problem({"t": (0, 2)}, "u' = u^2", {"t = 0": "u = 1"}), {"time_limit": 1}, None, "only as far as t = "),
        (Problem({"x": (0, 1)}, "u'' = 0", {"boundary": "u' = 1"}), {}, "converged", "level is arbitrary"),
        (Problem(UNIT, "laplacian(u) = 0", {"x = 0": "u = y"}), {"time_limit": 0}, None, "no condition at x = 1"),
        (Problem(STRIP, "u_t + u_x = 0", {"t = 0": "u = x"}), {"time_limit": 0}, None, "no condition at x = 0"),
        (
            Problem({"t": (0, 3)}, "u' = -k*u", constants={"k": 1}, data=(np.arange(4), [1, -1, 1, -1])),
            {},
            "poor fit",
            "misses the data",
        ),
    ],
)
def test_the_result_says_what_is_doubtful(problem, options, status, text):
    solution = solve(problem, **options)
    assert text in solution.report() and (solution.status == status if status else not solution.converged)


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(ValueError, match=r"order 2.*use BSpline\(degree=3\)"):
        solve(POISSON, kp.KAN([2, 2, 1], kp.BSpline(degree=2)))
    with pytest.raises(ValueError, match="must take x, y and give u"):
        solve(POISSON, kp.KAN([3, 1]))
    with pytest.raises(ValueError, match="not finite at the start, where x = -"):
        solve(Problem({"x": (-1, 1)}, "u' = log(x)", {"x = 1": "u = 0"}))


def test_a_thin_domain_does_not_hide_the_source():
    conditions = {"x = 0": "u = 1", "x = 1": "u = 0", "boundary": "u_n = 0"}
    solution = solve(
        Problem({"x": (0, 1), "y": (0, 1e-3)}, "laplacian(u) = -8", conditions), tolerance=1e-4, time_limit=1
    )
    assert not solution.converged or solution.predict([[0.5, 0]]) == pytest.approx(1.5, abs=0.01)
