import numpy as np
import pytest

from kanopy.pde import Problem
from kanopy.pde.domain import Region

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
        ({"data": ([[0, 0]], [1, 2])}, r"must have shape \(1, 1\)"),
    ],
)
def test_a_mistake_is_pointed_at(change, message):
    with pytest.raises(ValueError, match=message):
        Problem(**HEAT | change)


def test_the_boundary_is_what_no_other_place_names():
    assert Problem(**HEAT).conditions[-1].regions == [Region(((0, 0.0),)), Region(((0, 1.0),))]
    conditions = {"boundary": "u = 0", "x": "periodic", "y = 1": "u = 1"}
    assert Problem(SQUARE, "laplacian(u) = 0", conditions).conditions[-1].regions == [Region(((1, -1.0),))]
    assert Problem(SQUARE, "laplacian(u) = 1", {"boundary": "u = 0"}, where="x^2 + y^2 < 1").conditions[0].regions == [
        Region(cut=0)
    ]


def test_points_on_a_hole_lie_on_it_and_face_into_it():
    problem = Problem(SQUARE, "laplacian(u) = 0", {"0.25 = y^2 + x^2": "u = 1"}, where="x^2 + y^2 > 1/4")
    ends, generator = [np.array([-1, 1])] * 2, np.random.default_rng(0)
    places, normals = problem.domain.sample(problem.conditions[0].regions[0], 200, generator, ends, False)
    np.testing.assert_allclose(np.hypot(*places.T), 0.5, rtol=1e-12)
    np.testing.assert_allclose(normals, -2 * places, atol=1e-12)
    assert np.histogram(np.arctan2(*places.T), 8)[0].min() > 10
