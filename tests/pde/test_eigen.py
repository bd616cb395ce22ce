import numpy as np
import pytest
from scipy.special import jn_zeros

from kanopy.pde import Problem, eigensolve, solve

LINE, UNIT, ZERO = {"x": (0, 1)}, {"x": (0, 1), "y": (0, 1)}, {"boundary": "u = 0"}
RING, WELL = {"x": (0, "2*pi")}, "-u'' + 10*(1 + sign(abs(x) - 1))*u = E*u"
SPECTRA = {
    "oscillator": (({"x": (-8, 8)}, "-u'' + x^2*u = E*u", ZERO), {}, np.arange(1, 20, 2)),
    "square": ((UNIT, "-laplacian(u) = pi^2*E*u", ZERO), {}, [2, 5, 5, 8, 10, 10]),
    "free square": ((UNIT, "-laplacian(u) = pi^2*E*u", {"boundary": "u_n = 0"}), {}, [0, 1, 1, 2]),
    "drum": (
        ({"x": (-1, 1), "y": (-1, 1)}, "-laplacian(u) = E^2*u", ZERO),
        {"where": "x^2 + y^2 < 1"},
        [*jn_zeros(0, 1), *jn_zeros(1, 1), *jn_zeros(1, 1)],
    ),
    "hydrogen": (({"r": (0, 80)}, "-u''/2 - u/r = E*u", ZERO), {}, [-1 / 2, -1 / 8, -1 / 18]),
    "downwards": ((RING, "u'' = E*u", {"x": "periodic"}), {}, [0, -1, -1, -4, -4]),
    "in joules": (({"x": (0, 1e-9)}, "-6e-39*u'' = E*u", ZERO), {}, 6e-21 * np.pi**2 * np.array([1, 4])),
    "magnetic": ((RING, "-u'' + 0.6*I*u' + 0.09*u = E*u", {"x": "periodic"}), {}, [0.09, 0.49, 1.69]),
    "buckling": ((LINE, "u_xxxx = -E*u_xx", {"boundary": ["u = 0", "u_x = 0"]}), {}, [4 * np.pi**2]),
    "finite well": (({"x": (-5, 5)}, WELL, ZERO), {}, [1.6394801, 6.4418800, 13.891533]),
    "fed by its edge": ((LINE, "-u'' = E*u", {"x = 0": "u = 0", "x = 1": "u_n = 100*u"}), {}, [-1e4]),
    "deep and narrow well": (({"x": (-10, 10)}, "-u'' - 216/cosh(6*x)^2*u = E*u", ZERO), {}, [-144, -36]),
    "legendre": (({"x": (-1, 1)}, "-diff((1 - x^2)*u_x, x) = E*u"), {}, [0, 2, 6]),
    "function": ((LINE, lambda u, u_xx, E: u_xx + E * u, ZERO), {}, [np.pi**2]),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_known_spectra(name):
    arguments, options, expected = SPECTRA[name]
    modes = eigensolve(Problem(*arguments, **options, eigenvalue="E"), len(expected))
    assert modes.converged
    np.testing.assert_allclose(modes.eigenvalues, expected, atol=1e-7 * np.abs(expected).max())


def test_modes_are_orthonormal_solutions():
    modes = eigensolve(Problem(UNIT, "-laplacian(u) = E*u", ZERO, eigenvalue="E"), 3)
    nodes, weights = np.polynomial.legendre.leggauss(20)
    points = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) / 2 + 0.5
    values = np.hstack([mode.predict(points) for mode in modes])
    np.testing.assert_allclose(values.T * np.outer(weights, weights).ravel() / 4 @ values, np.eye(3), atol=1e-6)
    np.testing.assert_allclose(values[:, 0], 2 * np.sin(np.pi * points).prod(1), atol=1e-6)
    assert modes[1].integrate("dot(grad(u), grad(u))") == pytest.approx(modes.eigenvalues[1])


def test_what_is_no_eigenproblem_is_refused():
    for equation, message in (
        ("-u'' = E*u + 1", "has no sources"),
        ("-u'' = E*u^3", "is linear"),
        ("-u'' = sqrt(E)*u", "or in its square"),
    ):
        with pytest.raises(ValueError, match=message):
            eigensolve(Problem(LINE, equation, ZERO, eigenvalue="E"))
    with pytest.raises(ValueError, match="it is for eigensolve"):
        solve(Problem(LINE, "-u'' = E*u", ZERO, eigenvalue="E"))
    with pytest.raises(ValueError, match="has no eigenvalue"):
        eigensolve(Problem(LINE, "-u'' = 1", ZERO))


def test_a_spectrum_that_is_not_found_is_not_claimed():
    assert eigensolve(Problem(LINE, "-u'' = E*u", ZERO, eigenvalue="E"), time_limit=0).status == "out of time"
    drifting = eigensolve(Problem(RING, "-u'' + 3*u' = E*u", {"x": "periodic"}, eigenvalue="E"), 3, time_limit=20)
    assert not drifting.converged and "not real" in drifting.report()


@pytest.mark.parametrize(("guess", "value"), [(4.8, 5), (8.8, 9)])
def test_spare_conditions_give_the_eigenvalue_near_the_guess(guess, value):
    solution = solve(Problem({"x": (-6, 6)}, "-u'' + x^2*u = k*u", ZERO | {"x = 0": "u = 1"}, constants={"k": guess}))
    assert solution.converged and solution.constants["k"] == pytest.approx(value, 1e-8)


def test_zero_is_no_eigenfunction():
    solution = solve(Problem(LINE, "u'' = -k*u", ZERO | {"x = 0.5": "u = 0"}, constants={"k": 40}))
    assert solution.converged and solution.constants["k"] == pytest.approx(4 * np.pi**2, 1e-9)
    assert abs(solution.predict([0.25]).item()) == pytest.approx(1, 0.01)
