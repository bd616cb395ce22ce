"""Fluxes, integrals and the model that a solve hands back."""

import numpy as np
import pytest
import sympy
import torch
from known_equations import KNOWN

import kanopy as kp
from kanopy.pde import Problem, solve

UNIT, SQUARE = {"x": (0, 1), "y": (0, 1)}, {"x": (-1, 1), "y": (-1, 1)}
ZERO = {"boundary": "u = 0"}


def solved(name, tolerance=1e-6):
    return solve(KNOWN[name][0](), tolerance=tolerance)


def points_in(solution, count=300):
    domain = solution.problem.domain
    points = np.random.default_rng(0).uniform(domain.low, domain.high, (count, len(domain.low)))
    return points[domain.contains(points)]


def test_the_flux_through_two_layers_is_the_same_everywhere():
    wall, flux = solved("two layers"), "-(1 if x < 0.5 else 10)*u_x"
    np.testing.assert_allclose(wall.evaluate(flux, points_in(wall)), -20 / 11)
    assert wall.integrate("u_n", over="x = 1") == pytest.approx(2 / 11)
    assert wall.integrate(flux, over="x = 0.3, y < 0.25") == pytest.approx(-5 / 11)
    np.testing.assert_allclose(wall.integrate("grad(u)"), [1, 0], atol=1e-9)
    np.testing.assert_allclose(wall.evaluate("u_n", [[0, 0.5], [0.2, 0.5], [2, 0.5]]), [-20 / 11, np.nan, np.nan])
    assert not wall.formula(time_limit=1).exact


def test_integrals_over_curves_and_cut_domains():
    ring = solved("annulus", 1e-8)
    assert ring.integrate("1") == pytest.approx(0.96 * np.pi, 1e-9)
    assert ring.integrate("1", "boundary") == pytest.approx(2.4 * np.pi, 1e-8)
    assert ring.integrate("1", "x > 0, y > x") == pytest.approx(0.12 * np.pi, 1e-8)
    assert ring.integrate("u_n", "x^2 + y^2 = 0.04") == pytest.approx(2 * np.pi / np.log(5), 1e-6)
    assert abs(ring.integrate("u_n", "boundary")) < 1e-5
    triangle = solved("triangle")
    assert triangle.integrate("u_n", "boundary") == pytest.approx(-(3**0.5) / 4, 1e-6)
    assert triangle.integrate("1", "boundary, y > 0.1") == pytest.approx(2 - 0.4 / 3**0.5, 1e-8)
    assert solved("ball").integrate("u_n", "boundary") == pytest.approx(-4 / 3 * np.pi, 1e-5)
    with pytest.raises(ValueError, match="no boundary in space"):
        ring.integrate("u_n")
    with pytest.raises(ValueError, match="in the expression 'k\\*u': 'k' is unknown"):
        ring.evaluate("k*u", [[0.5, 0.5]])


def test_a_complex_unknown():
    packet = solved("wave packet", 1e-5)
    points = points_in(packet)
    assert packet.model.output_names == ["Re u", "Im u"] and packet.predict(points).dtype == np.complex128
    np.testing.assert_allclose(
        packet.evaluate("abs(u)^2", points), np.abs(packet.predict(points)[:, 0]) ** 2, atol=1e-8
    )
    np.testing.assert_allclose(packet.evaluate("conj(u)", points), packet.predict(points)[:, 0].conj(), atol=1e-8)
    assert packet.integrate("abs(u)^2", "t = 0.5") == pytest.approx((np.pi / 2) ** 0.5, 1e-5)
    assert packet.residual_at(points).shape == (len(points), 1)


@pytest.mark.parametrize(
    ("equation", "parameters"),
    [
        ("u' = 2j*u", {}),
        ("u' = k*u", {"k": 2j}),
        (lambda u, u_t: u_t - 2j * u, {}),
        (sympy.Symbol("u_t") - 2 * sympy.I * sympy.Symbol("u"), {}),
    ],
)
def test_every_spelling_of_the_imaginary_unit(equation, parameters):
    solution = solve(Problem({"t": (0, 1)}, equation, {"t = 0": "u = 1"}, parameters=parameters))
    assert solution.predict([1]).item() == pytest.approx(np.exp(2j), 1e-8)


def test_a_flux_and_not_a_slope_is_periodic():
    equation = "div((1 if x < 0.5 else 4)*(grad(u) + [1])) = 0"
    cell = solve(Problem({"x": (0, 1)}, equation, {"x": "periodic", "x = 0.25": "u = 0"}))
    np.testing.assert_allclose(cell.evaluate("(1 if x < 0.5 else 4)*(u_x + 1)", [0.1, 0.9]), 1.6)  # the harmonic mean


def test_a_torsion_problem_on_an_l():
    solution = solve(Problem(SQUARE, "-laplacian(u) = 1", ZERO, where="x + y < abs(x - y)"), tolerance=2e-5)
    assert solution.predict([[-0.5, -0.5]]).item() == pytest.approx(0.131053, abs=5e-6)


def test_there_is_no_value_outside_the_domain():
    decay = solve(Problem({"t": (0, 0.3)}, "u' = -u", {"t = 0": "u = 1"}))
    np.testing.assert_allclose(
        decay.predict([0.1 + 0.2, np.float32(0.3), -1e-4, 2, np.nan])[:, 0], [np.exp(-0.3)] * 2 + [np.nan] * 3, 1e-7
    )
    assert np.isnan(solved("annulus", 1e-3).predict([[0, 0]])).all() and decay.predict(np.empty(0)).shape == (0, 1)


def test_the_error_is_where_it_is_said_to_be():
    solution = solved("inflow", 1e-3)
    points = points_in(solution)
    errors = solution.predict(points)[:, 0] - KNOWN["inflow"][1](*points.T)
    assert np.linalg.norm(solution.error_at(points)[:, 0] - errors) < 0.5 * np.linalg.norm(errors)


@pytest.mark.parametrize("name", ["epidemic", "suddenly hot rod", "two layers", "round inclusion", "cube"])
def test_the_model_is_the_solution_and_saves_plots_and_exports(name, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    solution = solved(name, 1e-4)
    points, unknowns = points_in(solution), solution.problem.unknowns
    values = np.stack([solution.evaluate(unknown, points) for unknown in unknowns], 1)
    scale = np.abs(values).max(0)

    def check(found, tolerance=1e-8):
        np.testing.assert_allclose(found / scale, values / scale, atol=tolerance)

    check(solution.predict(points))
    kp.save(solution.model, tmp_path / "m.kan")
    check((model := kp.load(tmp_path / "m.kan"))(torch.from_numpy(points)).detach().numpy())
    assert len(model.layers) == 1 or len(model.arities[0]) == model.widths[1]
    assert kp.plot(model, points).axes
    for dtype, tolerance in ("float64", 1e-8), ("float32", 2e-4):
        kp.export(model, tmp_path / "m.onnx", dtype=dtype)
        check(onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": points.astype(dtype)})[0], tolerance)


def test_a_separable_solution_has_few_products():
    assert solved("poisson").model.widths[1] < 7


def test_an_earlier_solution_picks_the_branch():
    def bratu(strength, **options):
        return solve(Problem({"x": (0, 1)}, f"u'' + {strength}*exp(u) = 0", ZERO), **options)

    hump = solve(Problem({"x": (0, 1)}, "u'' = -32", ZERO)).model
    assert bratu(1).predict([0.5]).item() == pytest.approx(0.1405392144)
    assert bratu(1, model=hump).predict([0.5]).item() == pytest.approx(4.0914672462)


def test_integrands_that_the_mesh_does_not_resolve():
    line = solve(Problem({"x": (0, 1)}, "u'' = 0", {"x = 0": "u = 0", "x = 1": "u = 1"}))
    for integrand, value in {
        "exp(-((x - 0.37)/1e-4)^2)": 1e-4 * np.pi**0.5,
        "sin(200*u)^2": 0.5 - np.sin(400) / 800,
        "1 if u > 0.3 else 0": 0.7,
        "1/sqrt(x)": 2,
    }.items():
        assert line.integrate(integrand) == pytest.approx(value, 1e-8)


def test_a_ball_bounces_at_a_loose_tolerance():
    problem = Problem({"t": (0, 2)}, "u'' = -9.81 - (1e8*u if u < 0 else 0)", {"t = 0": ["u = 1", "u' = 0"]})
    assert solve(problem, tolerance=1e-3).predict([2 * (2 / 9.81) ** 0.5]).item() == pytest.approx(1, 1e-4)


def test_a_checkerboard_is_not_called_converged_too_soon():
    conditions = {"x = -1": "u = 0", "x = 1": "u = 1", "boundary": "u_n = 0"}
    board = solve(Problem(SQUARE, "div((100 if x*y > 0 else 1)*grad(u)) = 0", conditions), tolerance=1e-2, time_limit=3)
    flux = board.integrate("(100 if y > 0 else 1)*u_x", "x = 1")
    assert not board.converged or flux == pytest.approx(10, 0.5)  # the geometric mean


def test_an_edited_solution_can_start_another_solve():
    solution = solved("poisson")
    assert solve(solution.problem, kp.prune(solution.model, points_in(solution))).converged


def test_a_star_with_five_inner_corners():
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    star = np.c_[np.cos(angles), np.sin(angles)] * np.tile([1, 0.45], 5)[:, None]
    solution = solve(Problem(SQUARE, "-laplacian(u) = 1", ZERO, polygon=star), tolerance=1e-4)
    turned = solution.predict(0.6 * star[::2])  # the mesh does not share the star's symmetry
    assert solution.converged and np.ptp(turned) < 1e-4 * turned.mean()
    assert solution.integrate("1") == pytest.approx(5 * 0.45 * np.sin(np.pi / 5))


def test_the_union_of_two_discs():
    where = "(x - 0.7)^2 + y^2 < 1 or (x + 0.7)^2 + y^2 < 1"
    solution = solve(Problem({"x": (-2, 2), "y": (-1, 1)}, "-laplacian(u) = 1", ZERO, where=where), tolerance=1e-4)
    assert solution.converged  # Green's identity holds only for the true solution
    assert solution.integrate("dot(grad(u), grad(u))") == pytest.approx(solution.integrate("u"), 1e-3)
