import numpy as np
import pytest
import torch
from support import every_basis, uniform
from torch.testing import assert_close

import kanopy as kp
from kanopy.training.kan.feeder import KANFeeder
from kanopy.training.kan.jacobian import RowEquations
from kanopy.training.objective import linearisation
from kanopy.training.objective.data import read_data
from kanopy.training.objective.losses import CrossEntropy, SquaredError


def dense_jacobian(model, x):
    trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    parts = torch.func.jacrev(lambda values: torch.func.functional_call(model, values, (x,)))(trainable)
    return torch.cat([part.flatten(2) for part in parts.values()], dim=2).detach()  # (rows, outputs, weights)


@every_basis
@pytest.mark.parametrize("backend", ["numba", "reference"])
def test_squared_error_with_weights_frozen_parts_and_several_chunks(basis, backend, monkeypatch):
    monkeypatch.setattr(linearisation, "_JACOBIAN_NUMBERS", 1)
    model = kp.KAN([3, 9, 2, 2], basis, seed=0, dtype=torch.float64, backend=backend)
    model.layers[1].coefficients.requires_grad_(False)
    model.output_scale.copy_(torch.tensor([2, 0.5]))
    x, y, weights = torch.tensor(uniform(300, 3)), torch.tensor(uniform(300, 2, 1)), torch.rand(300).double()
    gram, gradient = RowEquations(model, read_data(KANFeeder(model), x, y, weights), SquaredError())()
    jacobian, weights = dense_jacobian(model, x), weights / weights.mean()
    assert_close(gram, torch.einsum("r,rop,roq->pq", weights, jacobian, jacobian).triu())
    assert_close(gradient, torch.einsum("r,rop,ro->p", weights, jacobian, model(x).detach() - y))


def test_cross_entropy_gives_the_fisher_matrix():
    model, x, labels = (
        kp.KAN([2, 3, 4], seed=0, dtype=torch.float64),
        torch.tensor(uniform(30, 2)),
        torch.arange(30) % 4,
    )
    gram, gradient = RowEquations(model, read_data(KANFeeder(model), x, labels), CrossEntropy())()
    jacobian, chances = dense_jacobian(model, x), model(x).detach().softmax(1)
    curvature = chances.diag_embed() - chances[:, :, None] * chances[:, None]
    assert_close(gram, (jacobian.mT @ curvature @ jacobian).sum(0).triu())
    loss = torch.nn.functional.cross_entropy(model(x), labels, reduction="sum")
    assert_close(
        gradient, torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, list(model.parameters()))])
    )


@pytest.mark.parametrize("optimizer", [kp.LevenbergMarquardt(tolerance=0), kp.LBFGS(tolerance=0)], ids=repr)
def test_a_fixed_penalty_gives_the_closed_form_smoothing_spline(optimizer):
    x, model = uniform(80, 1), kp.KAN([1, 1], kp.BSpline(10), base=None, seed=0, dtype=torch.float64)
    y = np.sin(4 * x[:, 0])
    kp.fit(model, x, y, smoothing=1e-3, adapt=False, optimizer=optimizer)
    features, second = kp.BSpline(10)(x[:, 0]).numpy(), np.diff(np.eye(13), 2, axis=0) / 0.2**2
    weights = np.linalg.solve(
        features.T @ features / 80 / y.var() + 1e-3 * second.T @ second / 10, features.T @ y / 80 / y.var()
    )
    np.testing.assert_allclose(kp.predict(model, x)[:, 0], features @ weights, atol=1e-5)
