import copy
import pickle

import numpy as np
import pytest
import scipy.interpolate
import scipy.special
import torch
from support import every_basis
from torch.testing import assert_close

import kanopy as kp
from kanopy.nn import KANLinear


def test_the_output_is_the_definition_summed_in_a_loop():
    layer, x = KANLinear(3, 2, spline_weight=True, dtype=torch.float64), np.random.default_rng(0).uniform(-1, 1, (9, 3))
    weights = {name: torch.nn.init.normal_(parameter).detach().numpy() for name, parameter in layer.named_parameters()}
    expected = np.tile(weights["bias"], (9, 1))
    for i, j in np.ndindex(3, 2):
        spline = scipy.interpolate.BSpline(np.linspace(-2.2, 2.2, 12), weights["coefficients"][i, :, j], 3)
        expected[:, j] += weights["base_weight"][i, j] * x[:, i] * scipy.special.expit(x[:, i])
        expected[:, j] += weights["spline_weight"][i, j] * spline(x[:, i])
    np.testing.assert_allclose(layer(torch.tensor(x)).detach(), expected, atol=1e-12)


@every_basis
@pytest.mark.parametrize("shape", [(8,), (4, 7, 8), (0, 8), (2, 0, 8)], ids=str)
def test_shapes_are_those_of_linear(basis, shape):
    layer, x = KANLinear(8, 3, basis), torch.randn(shape, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert y.shape == torch.nn.Linear(8, 3)(x).shape
    assert x.grad.shape == shape and layer.coefficients.grad.isfinite().all()


def test_views_and_in_place_use_of_the_output():
    layer, x = KANLinear(8, 3), torch.randn(8, 10, requires_grad=True)
    for view in x.T, x.T[::2], x[:, 0].expand(4, 8):
        results = [
            (y := layer(rows).relu_(), torch.autograd.grad(y.sum(), x, retain_graph=True))
            for rows in (view, view.contiguous())
        ]
        assert_close(*results)


def test_a_wrong_width_is_named():
    with pytest.raises(ValueError, match=r"takes 1 features .* \(5, 2\)"):
        KANLinear(1, 3)(torch.zeros(5, 2))


@every_basis
def test_half_precision_and_autocast(basis):
    layer, x = KANLinear(8, 3, basis), torch.randn(20, 8)
    expected = layer(x)
    with torch.autocast("cpu"):
        y = layer(x)
        assert layer(x.bfloat16()).dtype == y.dtype == torch.nn.Linear(8, 3)(x).dtype
    y.sum().backward()
    assert layer.coefficients.grad.dtype == torch.float32
    assert_close(y, expected.bfloat16())
    assert_close(layer.half()(x.half()), expected.half(), atol=0.02, rtol=0.02)


@every_basis
def test_torch_func(basis):
    layer, x = KANLinear(3, 2, basis, dtype=torch.float64), torch.randn(5, 3, dtype=torch.float64)
    jacobians = torch.stack([torch.autograd.functional.jacobian(layer, row) for row in x])
    assert_close(torch.func.vmap(layer)(x), layer(x))
    assert_close(torch.func.vmap(torch.func.jacrev(layer))(x), jacobians)
    assert_close(torch.func.vmap(torch.func.jacfwd(layer))(x), jacobians)
    assert_close(torch.autograd.functional.jacobian(layer, x[0], vectorize=True), jacobians[0])


@every_basis
def test_compile_and_export(basis):
    torch.compiler.reset()
    model = torch.nn.Sequential(KANLinear(3, 4, basis), KANLinear(4, 2, basis, bias=False))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for rows in 5, 9:
        x = torch.randn(rows, 3)
        assert_close(
            *([y := module(x), torch.autograd.grad(y.sum(), list(model.parameters()))] for module in (compiled, model))
        )
    program = torch.export.export(model, (x,))
    assert "ops.kanopy" not in program.graph_module.code
    assert_close(program.module()(x), model(x))


@every_basis
def test_copies_agree_straight_after_a_forward_pass(basis):
    layer, other, x = KANLinear(3, 2, basis), KANLinear(3, 2, basis), torch.randn(5, 3)
    expected = layer(x)
    other.load_state_dict(layer.state_dict())
    for twin in (
        copy.deepcopy(layer),
        pickle.loads(pickle.dumps(layer)),
        other,
        layer.to(memory_format=torch.channels_last),
    ):
        assert torch.equal(twin(x), expected)


@every_basis
def test_deferred_initialisation(basis):
    assert KANLinear(3, 2, basis, device="meta")(torch.empty(5, 3, device="meta")).shape == (5, 2)
    layer, x = torch.nn.utils.skip_init(KANLinear, 3, 2, basis), torch.randn(5, 3)
    layer.reset_parameters(torch.Generator().manual_seed(1))
    assert_close(layer(x), KANLinear(3, 2, basis, generator=torch.Generator().manual_seed(1))(x))


def test_a_layer_takes_its_own_copy_of_the_basis():
    basis = kp.ReLUBasis(trainable=True)
    first, second = KANLinear(3, 2, basis), KANLinear(4, 2, basis)
    assert [len(family.starts) for family in (basis, first.basis, second.basis)] == [1, 3, 4]


def test_chebyshev_gradients_are_finite_far_outside():
    layer, x = KANLinear(1, 2, kp.Chebyshev()), torch.tensor([[-20.0], [0], [20]], requires_grad=True)
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(layer(x).sum(), [x, *layer.parameters()]))


@pytest.mark.parametrize(
    ("init", "deviation"), [("normal", 0.1), ("xavier_normal", (2 / 500) ** 0.5), ("xavier_uniform", (2 / 500) ** 0.5)]
)
def test_the_published_initialisations(init, deviation):
    layer = KANLinear(300, 200, init=init)
    assert layer.coefficients.std().item() == pytest.approx(0.1, rel=0.02)
    assert layer.base_weight.std().item() == pytest.approx(deviation, rel=0.02)


@every_basis
def test_the_default_start_trains_eight_layers(basis):
    model = torch.nn.Sequential(
        KANLinear(4, 16, basis), *(KANLinear(16, 16, basis) for _ in range(6)), KANLinear(16, 1, basis)
    )
    x = torch.rand(512, 4) * 2 - 1
    y = (3 * x[:, 0]).sin() + x[:, 1] * x[:, 2]
    assert 0.05 < model(x).std() < 5
    assert (
        kp.fit(model, x, y, optimizer=kp.Adam(epochs=50, lr=3e-3)).train_loss[-1] < 0.1 * y.var()
    )  # a straight line leaves half


def test_the_backward_pass_keeps_nothing_that_grows_with_the_rows_but_the_input():
    layer, x, kept = KANLinear(8, 3), torch.randn(1000, 8, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda tensor: tensor):
        layer(x)
    assert sum(tensor.numel() for tensor in kept) == x.numel() + sum(
        parameter.numel() for parameter in layer.parameters()
    )


def test_a_basis_of_the_users_own():
    class Fourier(kp.Basis):
        size = 3

        def forward(self, x):
            return torch.stack([torch.ones_like(x), (3 * x).sin(), (3 * x).cos()], dim=-1)

    x = torch.linspace(-1, 1, 100)
    assert kp.fit(kp.KAN([1, 1], Fourier(), seed=0), x, (3 * x + 1).sin()).train_loss[-1] < 1e-10
