import inspect

import numpy as np
import pytest
import scipy.interpolate
import torch
from hypothesis import given, strategies as st
from numpy.polynomial import chebyshev, legendre, polynomial
from numpy.testing import assert_allclose
from scipy.special import eval_gegenbauer
from support import every_basis

import kanopy as kp


def derivative(basis, x, order):
    """Each function's derivative, by differentiating the plain form."""
    function = basis
    for _ in range(order):
        function = (lambda inner: lambda x: torch.func.jvp(inner, (x,), (torch.ones_like(x),))[1])(function)
    return function(torch.tensor(x)).detach().numpy()


def scipy_splines(knots, degree):
    below, above = (np.arange(1, degree + 1) * (knots[end] - knots[end - 1]) for end in (1, -1))
    extended = np.concatenate([knots[0] - below[::-1], knots, knots[-1] + above])
    return scipy.interpolate.BSpline(extended, np.eye(len(knots) - 1 + degree), degree)


@given(degree=st.integers(0, 7), widths=st.lists(st.floats(0.05, 3), min_size=1, max_size=12), start=st.floats(-5, 5))
def test_splines_and_their_derivatives_match_scipy(degree, widths, start):
    knots = start + np.cumsum([0, *widths])
    x = np.concatenate([knots, np.linspace(knots[0], knots[-1], 41)])
    table = kp.BSpline(knots=knots, degree=degree).expansion()
    for order in range(degree + 1):
        expected = scipy_splines(knots, degree)(x, order)
        assert_allclose(table.features(torch.tensor(x)[:, None])[:, 0], expected, atol=1e-10 * abs(expected).max())
        table = table.derivative()


@pytest.mark.parametrize("degree", range(8))
def test_splines_continue_along_their_tangents(degree):
    splines, x = scipy_splines(np.linspace(-1, 1, 6), degree), np.array([-5, -1.25, 1.25, 5])
    end = np.sign(x)
    assert_allclose(kp.BSpline(5, degree)(x), splines(end) + splines(end, 1) * (x - end)[:, None], atol=1e-12)


@pytest.mark.parametrize("repeats", [2, 3, 4])
def test_repeated_knots_match_scipy_and_survive_edits(repeats, tmp_path):
    knots, x = (
        np.repeat([-1, -0.2, 0.5, 1], [1, repeats, 2, 1]),
        torch.linspace(-1, 1, 41, dtype=torch.float64)[:, None],
    )
    model = kp.KAN([1, 2], kp.BSpline(knots=knots), None, seed=0, dtype=torch.float64)
    layer = model.layers[0]
    layer.coefficients.data.normal_(generator=torch.Generator().manual_seed(0))
    expected = scipy_splines(knots, 3)(x[:, 0]) @ layer.coefficients.detach().numpy()[0]
    for layer.backend in "reference", "torch", "auto":
        assert_allclose(kp.predict(model, x), expected, atol=1e-12)
    kp.save(model, tmp_path / "m")
    for same in kp.load(tmp_path / "m"), kp.refine(model, x, 2 * layer.basis.grid):
        assert_allclose(kp.predict(same, x), expected, atol=1e-9)
    assert_allclose(kp.edge(model, (0, 0, 1)).spline(x[:, 0]), expected[:, 1], atol=1e-9)
    assert np.isfinite(kp.predict(kp.refine(model, x, 11, "error", expected), x)).all()
    kp.fit(model, x, 2 * expected, optimizer=kp.LevenbergMarquardt(3))
    assert np.isfinite(kp.predict(model, x)).all()


def test_each_input_can_have_its_own_knots():
    knots = np.array([[0, 1, 3, 4.0], [-9, -8, 0, 20]])
    x = np.linspace(knots[:, 0], knots[:, -1], 30)
    for index, own in enumerate(knots):
        assert_allclose(kp.BSpline(knots=knots)(x)[:, index], scipy_splines(own, 3)(x[:, index]), atol=1e-12)


@pytest.mark.parametrize(
    ("family", "series"),
    [(kp.Chebyshev, chebyshev.Chebyshev), (kp.Legendre, legendre.Legendre), (kp.Power, polynomial.Polynomial)],
)
def test_polynomials_match_numpy(family, series):
    x, members = np.linspace(1, 7, 25), [series.basis(n, domain=(2, 6)) for n in range(10)]
    for order in range(3):
        expected = np.stack([member.deriv(order)(x) for member in members], axis=1)
        assert_allclose(derivative(family(9, (2, 6), squash=False), x, order), expected, rtol=1e-10, atol=1e-10)
    squashed = np.stack([member(4 + 2 * np.tanh((x - 4) / 2)) for member in members], axis=1)
    assert_allclose(family(9, (2, 6))(x), squashed, atol=1e-12)


@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize(("grid", "degree"), [(5, 3), (1, 0), (2, 6)])
def test_relu_bumps_match_their_definition(grid, degree, trainable):
    basis, x = kp.ReLUBasis(grid, degree, (0, 1), trainable=trainable), np.linspace(-4, 5, 500)[:, None]
    starts = np.arange(-degree, grid) / grid
    ends = starts + (degree + 1) / grid
    product, height = (x - starts).clip(0) * (ends - x).clip(0), 16 / (ends - starts) ** 4
    assert_allclose(derivative(basis, x[:, 0], 0), product**2 * height, atol=1e-12)
    assert_allclose(derivative(basis, x[:, 0], 1), 2 * product * (starts + ends - 2 * x) * height, atol=1e-11)


@every_basis
def test_a_curve_is_recovered_from_its_sample_points(basis):
    weights = torch.randn(1, basis.size, 3, dtype=torch.float64)
    found = basis.fit_curves(basis.sample_points(), lambda x: basis(x).transpose(0, 1) @ weights)
    assert_allclose(found, weights, atol=1e-8)


def test_roughness_ignores_low_polynomials_on_uneven_knots_and_measures_curvature_on_even_ones():
    def roughness(basis, curve, order):
        weights = basis.fit_curves(basis.sample_points(), lambda x: curve(x).T[..., None])
        return (basis.roughness(order) @ weights).square().sum().item()

    uneven = kp.BSpline(knots=[-1, -0.9, 0, 0.1, 0.5, 1])
    assert roughness(uneven, lambda x: 3 * x + 1, 2) < 1e-16
    assert roughness(uneven, lambda x: x**3 - x**2, 4) < 1e-14
    assert roughness(kp.BSpline(100), lambda x: x**2, 2) == pytest.approx(4, rel=0.02)


def test_double_after_float_restores_full_precision():
    x = torch.linspace(-1, 1, 50, dtype=torch.float64)
    assert torch.equal(kp.BSpline().float().double()(x), kp.BSpline()(x))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kp.BSpline(grid=0), "grid must be a whole number from 1 to 10000, but got 0"),
        (lambda: kp.BSpline(grid=2.5), "got 2.5"),
        (lambda: kp.BSpline(degree=8), "degree .* 0 to 7"),
        (lambda: kp.BSpline(domain=(1, -1)), "domain"),
        (lambda: kp.BSpline(knots=[0, 1, 1, 1, 2], degree=1), "knot 2 is 1.0 and the next is 1.0.*2 times at most"),
        (lambda: kp.BSpline(knots=[0, 1, 1]), "only an inner knot may repeat"),
        (lambda: kp.BSpline(knots=[0, np.nan]), "finite"),
        (lambda: kp.BSpline(knots=[0]), "shape"),
        (lambda: kp.BSpline(domain=(1e9, 1e9 + 1)).float(), "increasing in float32"),
        (lambda: kp.Chebyshev(degree=-1), "degree"),
        (lambda: kp.nn.KANLinear(3, 1, kp.BSpline(knots=[[0, 1], [0, 2]])), "knots for 2 inputs, but the layer has 3"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_subclass_may_set_its_own_settings_first():
    class Gegenbauer(kp.Legendre):
        def __init__(self, alpha):
            self.alpha = alpha
            super().__init__(3, squash=False)

        def step(self, n):
            return 2 * (n + self.alpha) / (n + 1), (n + 2 * self.alpha - 1) / (n + 1)

    x = torch.linspace(-1, 1, 9, dtype=torch.float64)
    np.testing.assert_allclose(Gegenbauer(0.7)(x), eval_gegenbauer(np.arange(4), 0.7, x.numpy()[:, None]), atol=1e-12)


@every_basis
def test_a_file_holds_every_argument_of_a_basis(basis):
    """Knots, and the domain that they span, are in the state."""
    in_state = {"knots", "domain"} if hasattr(basis, "knots") else set()
    assert set(inspect.signature(type(basis)).parameters) <= {*basis.config(), *in_state}
