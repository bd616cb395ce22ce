import numpy as np
import pytest
import sympy

from kanopy.pde import Problem
from kanopy.pde.geometry.sampling import sample

HEAT = {
    "domain": {"x": (0, 1), "t": (0, 2)},
    "equations": "u_t = u_xx",
    "conditions": {"boundary": "u = 0", "t = 0": "u = x"},
}
SQUARE = {"x": (-1, 1), "y": (-1, 1)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"equations": "u_t = nu*u_xx"}, r"equation 'u_t = nu\*u_xx': 'nu' is unknown"),
        ({"equations": "u_t = u_yy"}, "'u_yy' is unknown"),
        ({"equations": "u_t = u_xxxxx"}, "order 5; the limit is 4"),
        ({"equations": "u_t = u_xx = 0"}, "several = signs"),
        ({"equations": "u_t = u_n"}, "normal derivative u_n"),
        ({"equations": "x = t"}, "none of the unknowns"),
        ({"equations": "u_t = __import__('os').getcwd()"}, "cannot read the formula"),
        ({"equations": lambda u_t, v: u_t}, "'v' is unknown"),
        ({"equations": "u_tt = u_xx"}, "need 2 conditions at places such as 't = 0', but got 1"),
        ({"conditions": {"t = 0": "u(0) = 1"}}, "the place is the key"),
        ({"domain": {"r": (0, 1), "t": (0, 1)}, "equations": "u_t = laplacian(u)"}, "laplacian is Cartesian"),
        ({"conditions": {}}, "no conditions"),
        ({"conditions": {"x = 2": "u = 0"}}, "outside the domain, where x runs from 0 to 1"),
        ({"conditions": {"left": "u = 0"}}, "a face such as 'x = 0', but got 'left'"),
        ({"conditions": {"t = 0": "u_n = 0"}}, "no boundary in space"),
        ({"conditions": {"z": "periodic"}}, "belongs to a variable"),
        ({"domain": {"t": (0, 1)}, "equations": "u' = u"}, "'x' is unknown"),
        ({"domain": {"x": (1, 0), "t": (0, 1)}}, "the range of x"),
        ({"where": "x > 2"}, "leaves none of the domain"),
        ({"where": "u > 0"}, "only the variables"),
        ({"unknowns": ["u", "v"]}, "v stands in no equation"),
        ({"unknowns": ["x"]}, "the name of two things"),
        ({"constants": {"D": 1}}, "D stands in no equation"),
        ({"constants": {"D": 1}, "equations": "u_t = D*u_xx"}, "fitted to data, but there are none"),
        ({"data": ([[2, 0]], [1])}, "point 0.*outside the domain; the order is x, t"),
        ({"equations": "u_t = div((1 if u > 0 else 2)*grad(u))"}, "a jump whose place depends on u"),
        ({"equations": "u_t = grad(u)"}, "must be a scalar"),
        ({"equations": "u_t = div(u)"}, "vectors of 1 components"),
        ({"equations": "u_t = (1 if x else 2)*u_xx"}, "a condition is a comparison"),
        ({"conditions": {"x < 0.5": "u = 0"}}, "write 'boundary, x < 0.5'"),
        ({"where": "x = 0.5"}, "no inequality"),
        ({"polygon": [(0, 0), (1, 0), (0, 1)]}, "two variables in space"),
        ({"domain": SQUARE, "equations": "u_x = 0", "polygon": [(0, 0), (1, 1), (1, 0), (0, 1)]}, "0 and 2 cross"),
        ({"domain": SQUARE, "equations": "u_x = 0", "polygon": [(0, 0), (2, 0), (0, 1)]}, "within the domain"),
        ({"eigenvalue": "E"}, "the eigenvalue E stands in no equation"),
        ({"equations": "u_t = u_xx + (1 if t > m else 0)", "constants": {"m": 1}}, "m only moves a jump"),
        ({"data": (np.empty((0, 2)), [])}, "no rows"),
        ({"sigma": 0.1}, "but there are none"),
        ({"data": ([[0, 0]], [1]), "sigma": 0}, "sigma must be positive"),
        ({"data": ([[0, 0]], [1]), "sigma": [1, 2]}, r"have shape \(1, 1\)"),
        ({"data": ([[0, 0]], [1, 2])}, r"must have shape \(1, 1\)"),
    ],
)
def test_a_mistake_is_pointed_at(change, message):
    with pytest.raises(ValueError, match=message):
        Problem(**HEAT | change)


def test_a_problem_too_deep_or_too_large_gets_a_message():
    for rate, message in ("10^400*u", "too large"), ("1/(1+" * 160 + "t" + ")" * 160, "too deeply nested"):
        with pytest.raises(ValueError, match=message):
            Problem({"t": (0, 1)}, f"u' = {rate}", {"t = 0": "u = 1"})


def points_of(problem, condition=-1):
    ends, generator = list(np.stack([problem.domain.low, problem.domain.high], 1)), np.random.default_rng(0)
    parts = [sample(problem.domain, region, 200, generator, ends) for region in problem.conditions[condition].regions]
    return map(np.concatenate, zip(*parts, strict=True))


def test_the_boundary_is_what_no_other_place_names():
    assert set(next(points_of(Problem(**HEAT)))[:, 0]) == {0, 1}
    conditions = {"boundary": "u = 0", "x": "periodic", "y = 1": "u = 1", "y = -1, x < 0.5": "u = 2"}
    x, y = next(points_of(Problem(SQUARE, "laplacian(u) = 0", conditions))).T
    assert set(y) == {-1} and 0.5 < x.min() < 0.52
    disc = Problem(SQUARE, "laplacian(u) = 1", {"boundary": "u = 0"}, where="x^2 + y^2 < 1")
    np.testing.assert_allclose(np.hypot(*next(points_of(disc)).T), 1)


@pytest.mark.parametrize("radius", [0.5, 1e-4])
def test_points_on_a_hole_lie_on_it_and_face_into_it(radius):
    problem = Problem(SQUARE, "laplacian(u) = 0", {f"{radius}^2 = y^2 + x^2": "u = 1"}, where=f"x^2 + y^2 > {radius}^2")
    places, normals = points_of(problem)
    np.testing.assert_allclose(np.hypot(*places.T), radius, rtol=1e-12)
    np.testing.assert_allclose(normals, -places / radius, atol=1e-12)
    assert np.histogram(np.arctan2(*places.T), 8)[0].min() > 10


@pytest.mark.parametrize(
    "shape",
    [
        {"where": "x < 0 or y < 0"},
        {"where": "not (x > 0 and y > 0)"},
        {"where": "x + y < abs(x - y)"},
        {"where": "min(x, y) < 0"},
        {"where": (sympy.Symbol("x") < 0) | (sympy.Symbol("y") < 0)},
        {"polygon": [(-1, -1), (1, -1), (1, 0), (0, 0), (0, 1), (-1, 1), (-1, -1)]},
    ],
    ids=str,
)
def test_every_spelling_of_an_l_is_the_same(shape):
    problem = Problem(SQUARE, "laplacian(u) = 1", {"x = 0": "u_n = 1", "boundary": "u = 0"}, **shape)
    places, normals = points_of(problem, 0)
    assert (places[:, 0] == 0).all() and 0 <= places[:, 1].min() < 0.02 and (normals == [1, 0]).all()
    inside = problem.domain.contains(np.array([[0, 0], [1e-9, 0.5], [1, -1], [1e-5, 1e-5], [0.5, 0.5]]))
    assert inside.tolist() == [True, True, True, False, False]


def test_a_declared_name_wins_over_a_constant():
    problem = Problem({"t": (0, 1)}, "I' = E*pi*I", {"t = 0": "I = 1"}, unknowns="I", parameters={"E": 2, "pi": 3})
    assert problem.outputs == ["I"] and str(problem.equations[0].expression) == "-6*I + I_t"
