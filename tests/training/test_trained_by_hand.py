"""`fit` starts from the function that a model has learned, and still scales one that has learned nothing."""

import copy

import numpy as np
import pytest
import torch
from support import rmse, uniform

import kanopy as kp

X = np.linspace(-1, 1, 200)[:, None]
Y = 10 * np.sin(3 * X) + 5


def by_hand(model, steps=300, parameters=None):
    optimiser, x, y = (
        torch.optim.Adam(parameters or model.parameters(), 0.03),
        *(torch.tensor(array).float() for array in (X, Y)),
    )
    for _ in range(steps):
        optimiser.zero_grad()
        (model(x) - y).square().mean().backward()
        optimiser.step()
    return model


@pytest.fixture(scope="module")
def trained():
    return by_hand(kp.KAN([1, 3, 1], seed=0))


def reloaded(model, tmp_path):
    kp.save(model, tmp_path / "m")
    return kp.load(tmp_path / "m")


@pytest.mark.parametrize(
    "then",
    [
        lambda model, _: model,
        reloaded,
        lambda model, _: kp.refine(model, X, 10),
        lambda model, _: kp.prune(model, X),
        lambda model, _: by_hand(kp.KAN([1, 3, 1], seed=0), steps=2),
        lambda model, _: by_hand(fresh := kp.KAN([1, 1], seed=0), 600, [fresh.layers[0].coefficients]),
    ],
    ids=["as it is", "reloaded", "refined", "pruned", "hardly trained", "curves alone"],
)
@pytest.mark.parametrize("optimizer", [kp.LevenbergMarquardt(5), kp.Adam(2, lr=1e-4)], ids=["lm", "adam"])
def test_the_first_fit_goes_on_from_where_the_model_is(trained, then, optimizer, tmp_path):
    model = then(copy.deepcopy(trained), tmp_path)
    before = rmse(model, X, Y) ** 2
    losses = kp.fit(model, X, Y, optimizer=optimizer, seed=0).train_loss
    assert losses[0] == pytest.approx(before, rel=1e-3) and max(losses) < 1.1 * before


def test_also_with_curves_alone_trained_on_a_few_noisy_rows():
    model, y = (
        by_hand(fresh := kp.KAN([1, 1], seed=0), 600, [fresh.layers[0].coefficients]),
        Y[::14] + 3 * uniform(15, 1),
    )
    before = rmse(model, X[::14], y) ** 2
    assert kp.fit(model, X[::14], y).train_loss[0] == pytest.approx(before, rel=1e-3)


def test_also_on_other_data_and_with_a_loss_of_the_users_own(trained):
    history = kp.fit(copy.deepcopy(trained), 3 * X, -Y, loss=torch.nn.MSELoss(), optimizer=kp.LBFGS(1))
    assert history.train_loss[0] == pytest.approx(rmse(trained, 3 * X, -Y) ** 2, rel=1e-4)


@pytest.mark.parametrize(
    "start",
    [
        lambda model, x: kp.remove_edge(model, x, (0, 0, 0)),
        lambda model, x: by_hand(model, steps=20),
        lambda model, x: kp.remove_node(model, x, (1, 0)).double(),
        lambda model, x: torch.nn.init.normal_(model.layers[0].coefficients, 0, 0.1) is None or model,
    ],
    ids=["edge removed", "in other units", "node removed", "drawn again"],
)
def test_an_untrained_model_is_still_scaled_to_raw_units(start):
    x, model = 300 + 20 * X, kp.KAN([1, 3, 1], seed=0)
    kp.fit(model := start(model, x), x, 1e4 + Y)
    assert model.input_shift.item() == pytest.approx(300) and rmse(model, x, 1e4 + Y) < 0.1


def test_a_solve_keeps_the_units_of_a_model_that_was_trained_by_hand():
    model = by_hand(kp.KAN([1, 1], kp.BSpline(degree=5), seed=0))
    problem = kp.pde.Problem({"x": (0, 1)}, "u_xx = -9*(u - 5)", {"boundary": "u = 10*sin(3*x) + 5"})
    solved = kp.pde.solve(problem, model=model, tolerance=1e-3).model
    assert (solved.input_shift.item(), solved.input_scale.item()) == (0, 1)
