import numpy as np
import pytest
import sympy
import torch
from scipy.integrate import solve_ivp
from threadpoolctl import threadpool_info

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
        (Problem({"x": (0, 1)}, "u' = 0", {"x = 0": "u = 0", "x = 1": "u = 1e-3"}), {}, None, "contradict"),
        (Problem({"x": (0, 1)}, "u'' = 1", {"boundary": "u' = 0"}), {}, "ill-posed", "contradict"),
        (Problem({"x": (0, 1)}, "u'' + pi^2*u = 0", {"boundary": "u = 0"}), {}, "ill-posed", "too few conditions"),
        (Problem({"x": (0, 1)}, "u'' + 4*exp(u) = 0", {"boundary": "u = 0"}), {}, "stalled", "found no solution"),
        (
            Problem(STRIP, "u_t = u_xx", {"t = 0": "u = x^2", "x = 0": "u = 2*t"}),
            {},
            "ill-posed",
            "no condition at x = 1",
        ),
        (
            Problem(STRIP, "u_t + u_x = 0", {"t = 0": "u = x", "x = 1": "u = 1 - t"}),
            {},
            "ill-posed",
            "flows in at x = 0",
        ),
        (Problem({"t": (0, 1)}, "u' = u", {"t = 0": "u = 1"}), {"tolerance": 0}, "stalled", "NOT CONVERGED"),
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


def test_grids_fix_the_intervals_and_points_the_collocation():
    for problem in POISSON, CASES["function"][0]:
        solution = solve(problem, grids=[3, 7], tolerance=1e-14)
        np.testing.assert_allclose(solution.model.layers[0].basis.knots, [np.linspace(0, 1, 8)] * 2, atol=1e-12)
    counts = []

    def poisson(x, y, u_xx, u_yy):
        counts.append(len(x))
        return u_xx + u_yy + 2 * np.pi**2 * torch.sin(np.pi * x) * torch.sin(np.pi * y)

    problem = Problem(UNIT, poisson, {"boundary": "u = 0"})
    found = [
        solve(problem, grids=[4], points=900, sampling=sampling, seed=seed)
        for sampling in ("mesh", "random")
        for seed in (0, 1)
    ]
    assert 900 in counts and all(
        error(each, lambda x, y: np.sin(np.pi * x) * np.sin(np.pi * y)) < 3 * each.error_estimate < 1e-4
        for each in found
    )
    assert found[0].residual == found[1].residual != found[2].residual != found[3].residual
    assert "more than 200 points" in solve(POISSON, points=200, tolerance=1e-12).report()


def test_continuation_starts_what_newton_cannot():
    problem = Problem({"x": (0, 1)}, "u'' = 12*sinh(12*u)", {"x = 0": "u = 0", "x = 1": "u = 1"})  # Troesch's
    solution = solve(problem, tolerance=1e-6)
    slopes = solution.evaluate("u_x", [0, 1])
    assert solution.converged and slopes[1] ** 2 - slopes[0] ** 2 == pytest.approx(2 * (np.cosh(12) - 1), 1e-3)


def test_an_interrupted_march_says_how_far_it_came():
    def driven(t, u, u_t):
        if 4 < t.min() < t.max() < 9:
            raise KeyboardInterrupt
        return u_t - 20 * torch.cos(20 * t)

    solution = solve(Problem({"t": (0, 10)}, driven, {"t = 0": "u = 0"}))
    assert (
        solution.status == "interrupted" and 4 < solution.valid_until < 6 and "only as far as t = " in solution.notes[0]
    )
    np.testing.assert_allclose(solution.predict([3.9, 6])[:, 0], [np.sin(78), np.nan], atol=1e-3)


def test_a_dense_network_knows_its_error():
    exact = "sin(w + x) + y*z"
    problem = Problem(dict.fromkeys("wxyz", (0, 1)), "laplacian(u) = -2*sin(w + x)", {"boundary": f"u = {exact}"})
    solution = solve(problem, tolerance=1e-3)
    assert (
        solution.converged
        and 0.1 < solution.error_estimate / error(solution, lambda w, x, y, z: np.sin(w + x) + y * z) < 10
    )
    assert solution.integrate("u_y") == pytest.approx(0.5, 1e-2)
    wall = Problem({"x": (0, 1)}, "div((1 if x < 0.5 else 10)*grad(u)) = 0", {"x = 0": "u = 0", "x = 1": "u = 1"})
    smooth = solve(wall, kp.KAN([1, 1], kp.BSpline(4, 5), seed=0), grids=[4])
    truth = error(smooth, lambda x: np.where(x < 0.5, 20 * x, 9 + 2 * x) / 11)
    assert not smooth.converged and smooth.error_estimate == pytest.approx(truth, 0.5)


def test_threads_are_as_they_were():
    before = threadpool_info()
    solve(POISSON)
    assert [pool["num_threads"] for pool in threadpool_info()[: len(before)]] == [
        pool["num_threads"] for pool in before
    ]


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(ValueError, match="too large for memory: grids asks for 300 x 300 x 300 cells"):
        solve(Problem(UNIT | {"z": (0, 1)}, "laplacian(u) = 1", {"boundary": "u = 0"}), grids=[300])
    with pytest.raises(ValueError, match=r"order 2.*use BSpline\(degree=3\)"):
        solve(POISSON, kp.KAN([2, 2, 1], kp.BSpline(degree=2)))
    with pytest.raises(ValueError, match="must take x, y and give u"):
        solve(POISSON, kp.KAN([3, 1]))
    with pytest.raises(ValueError, match="not finite at the start, where x = -"):
        solve(Problem({"x": (-1, 1)}, "u' = log(x)", {"x = 1": "u = 0"}))
