import copy

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from support import BASES, every_basis
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import kanopy as kp
from kanopy import kernels
from kanopy.kernels.base_terms import base_term

both_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def twins(inputs, outputs, basis, dtype=torch.float64, **options):
    fast = kp.nn.KANLinear(inputs, outputs, basis, backend="numba", init="normal", dtype=dtype, **options)
    plain = copy.deepcopy(fast)
    plain.backend = "reference"
    return fast, plain


def assert_agree(layers, x):
    """The outputs and every gradient."""
    x, cotangent = x.clone().requires_grad_(), torch.randn(len(x), layers[0].out_features, dtype=x.dtype)
    fast, plain = ([y := layer(x), *torch.autograd.grad(y, [x, *layer.parameters()], cotangent)] for layer in layers)
    for got, expected in zip(fast, plain, strict=True):
        assert_close(got, expected, rtol=0, atol=300 * torch.finfo(x.dtype).eps * (expected.abs().max().item() + 0.1))


@both_dtypes
@given(
    inputs=st.integers(1, 70),
    outputs=st.one_of(st.just(1), st.integers(1, 150)),
    rows=st.integers(1, 700),
    grid=st.integers(1, 130),
    seed=st.integers(0, 99),
)
def test_any_shape_on_uneven_knots(dtype, inputs, outputs, rows, grid, seed):
    torch.manual_seed(seed)
    knots = (torch.rand(inputs, grid + 1) + 0.2).cumsum(1) * (3 / grid) - 1
    assert_agree(twins(inputs, outputs, kp.BSpline(knots=knots), dtype), torch.randn(rows, inputs, dtype=dtype))


@every_basis
@both_dtypes
def test_every_basis(basis, dtype):
    assert_agree(twins(35, 7, basis, dtype), torch.randn(601, 35, dtype=dtype))


@pytest.mark.parametrize("degree", range(8))
@pytest.mark.parametrize("outputs", [1, 3])
def test_every_degree_with_x_on_each_knot(degree, outputs):
    layers = twins(2, outputs, kp.BSpline(7, degree))
    knots = layers[0].basis.knots[0]
    x = torch.cat([knots, knots.nextafter(knots + 1), knots.nextafter(knots - 1), torch.randn(50) * 2])
    assert_agree(layers, torch.stack([x, x.flip(0)], dim=1))


@pytest.mark.parametrize(
    "options", [{"base": None}, {"base": "identity"}, {"bias": False}, {"spline_weight": True}], ids=str
)
@pytest.mark.parametrize("outputs", [1, 3])
def test_every_option(options, outputs):
    assert_agree(twins(5, outputs, None, **options), torch.randn(40, 5, dtype=torch.float64))


def test_very_wide_outputs_and_unsquashed_polynomials():
    assert_agree(twins(3, 2500, None, torch.float32), torch.randn(9, 3))
    assert_agree(twins(3, 2, kp.Legendre(squash=False, domain=(0, 3))), torch.randn(9, 3, dtype=torch.float64))


@every_basis
@both_dtypes
def test_a_wild_input_spoils_only_its_own_row(basis, dtype):
    fast, plain = twins(3, 4, basis, dtype)
    x = torch.randn(40, 3, dtype=dtype)
    x[:5, 1] = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30, -1e30])
    x.requires_grad_()
    (y, slope), (expected, expected_slope) = (
        (y := module(x), *torch.autograd.grad(y.sum(), x)) for module in (fast, plain)
    )
    assert y[0].isnan().all()
    assert_close(y[3:], expected[3:], rtol=1e-4, atol=1e-5)
    assert_close(slope[3:], expected_slope[3:], rtol=1e-4, atol=1e-5)


def test_float32_sums_over_many_rows_stay_accurate():
    layer = kp.nn.KANLinear(1, 1)
    layer(torch.full((2_000_000, 1), 0.3)).mean().backward()
    assert_close(layer.coefficients.grad[0, :, 0], layer.basis(torch.tensor(0.3)), rtol=2e-4, atol=0)


def as_function(layer):
    names, values = zip(*layer.named_parameters(), strict=True)
    x = torch.randn(4, layer.in_features, dtype=torch.float64)

    def function(x, *parameters):
        return torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), (x,))

    return function, tuple(tensor.detach().clone().requires_grad_() for tensor in (x, *values))


@every_basis
def test_derivatives_to_the_third_order(basis):
    function, arguments = as_function(twins(2, 2, basis)[0])
    assert gradcheck(function, arguments, check_batched_grad=True, check_forward_ad=True)
    assert gradgradcheck(function, arguments, check_batched_grad=True)

    def gradients(*arguments):
        return torch.autograd.grad(function(*arguments).sin().sum(), arguments, create_graph=True)

    assert gradgradcheck(gradients, arguments, fast_mode=True)


def test_a_fifth_derivative_through_a_reused_layer():
    results = []
    for layer in twins(2, 2, kp.BSpline(degree=5)):
        x = torch.linspace(-1.5, 1.5, 14, dtype=torch.float64).view(7, 2).requires_grad_()
        y = layer(layer(x))
        for _ in range(4):
            (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        results.append(torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]))
    assert_close(*results)


def test_the_base_terms_derivatives_match_autograd():
    x = torch.linspace(-9, 9, 50, dtype=torch.float64, requires_grad=True)
    expected = torch.nn.functional.silu(x)
    for order in range(1, 6):
        (expected,) = torch.autograd.grad(expected.sum(), x, create_graph=True)
        assert_close(base_term("silu", x, order), expected)


@given(rows=st.integers(1, 400), columns=st.integers(1, 90), density=st.sampled_from([0.02, 0.3, 1]))
def test_gram_matches_numpy(rows, columns, density):
    generator = np.random.default_rng(rows)
    matrix = generator.normal(size=(rows, columns)) * (generator.random((rows, columns)) < density)
    gram = torch.ones(columns, columns, dtype=torch.float64)
    kernels.add_gram(kernels.jacobian_buffer(rows, columns, gram).copy_(torch.tensor(matrix)), gram)
    np.testing.assert_allclose(np.triu(gram), np.triu(1 + matrix.T @ matrix), atol=1e-11)


@pytest.mark.parametrize("name", ["BSpline", "Chebyshev", "trainable-relu"])
def test_the_operator_passes_torchs_checks(name):
    layer = kp.nn.KANLinear(3, 2, BASES[name])
    basis, x = layer.edges().basis, torch.randn(5, 3, requires_grad=True)
    arguments = (
        x,
        layer.coefficients,
        layer.base_weight,
        layer.bias,
        list(basis[1:]),
        type(basis).__name__,
        "silu",
        None,
        "numba",
    )
    assert set(torch.library.opcheck(torch.ops.kanopy.sum_edges, arguments).values()) == {"SUCCESS"}


def test_weights_of_the_wrong_shape_or_type_never_reach_a_kernel():
    layer = kp.nn.KANLinear(3, 2)
    with pytest.raises(ValueError, match=r"input is torch\.float64 .* layer holds torch\.float32"):
        layer(torch.zeros(1, 3, dtype=torch.float64))
    layer.basis = kp.BSpline(50).float()
    with pytest.raises(ValueError, match="basis of 53 functions"):
        layer(torch.zeros(1, 3))
