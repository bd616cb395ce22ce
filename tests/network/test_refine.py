import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import rmse, state_of, uniform

import kanopy as kp


@pytest.mark.parametrize("degree", [0, 1, 3, 5, 7])
def test_nested_knots_change_nothing_even_outside_the_domain(degree):
    model, x = kp.KAN([2, 3, 1], kp.BSpline(5, degree), seed=0, dtype=torch.float64), uniform(200, 2)
    before = state_of(model)
    finer = kp.refine(model, x, grid=15)
    assert [layer.basis.grid for layer in finer.layers] == [15, 15]
    assert_allclose(kp.predict(finer, 3 * x), kp.predict(model, 3 * x), atol=1e-8)
    torch.testing.assert_close(state_of(model), before, rtol=0, atol=0)


def test_a_dead_node_then_refining_then_fitting():
    x = uniform(300, 9)
    labels, model = x[:, 0] * x[:, 1] > 0, kp.KAN([9, 10, 2], kp.BSpline(3), seed=0)
    kp.fit(model, x, labels, optimizer=kp.LevenbergMarquardt(steps=10))
    with torch.no_grad():
        model.layers[0].coefficients[..., 4] = model.layers[0].base_weight[:, 4] = 0
    finer, before = kp.refine(model, x, grid=10), kp.predict(model, x)
    assert abs(kp.predict(finer, x) - before).max() < 0.01 * before.std()
    history = kp.fit(finer, x, labels, optimizer=kp.LevenbergMarquardt(steps=5))
    assert np.isfinite(history.train_loss).all() and (kp.predict(finer, x).argmax(1) == labels).mean() > 0.9


@pytest.mark.parametrize("knots", ["range", "quantiles", "error"])
@pytest.mark.parametrize("rows", [400, 3, 1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_degenerate_columns(knots, rows, dtype):
    noise = uniform(rows, 3)
    x = np.stack([np.full(rows, 0.7), noise[:, 0] > 0, noise[:, 1] * (noise[:, 2] > 0.9)], axis=1)
    model = moved = kp.KAN([3, 4, 1], seed=0, dtype=dtype)
    for _ in range(3):
        moved = kp.refine(moved, x, grid=8, knots=knots, y=x.sum(1))
    for layer in moved.layers:
        assert (layer.basis.knots.diff() > 0).all() and layer.coefficients.isfinite().all()
        assert layer.basis.knots.dtype == layer.coefficients.dtype == dtype
    assert_allclose(kp.predict(moved, x), kp.predict(model, x), atol=0.01)


def test_knots_follow_the_range_or_the_quantiles():
    model, x = kp.KAN([1, 1], seed=0), np.random.default_rng(0).exponential(size=2000)
    margin = 0.05 * np.ptp(x)
    assert_allclose(
        kp.refine(model, x, 7).layers[0].basis.knots[0], np.linspace(x.min() - margin, x.max() + margin, 8), atol=1e-5
    )
    counts = np.histogram(x, kp.refine(model, x, 7, "quantiles").layers[0].basis.knots[0])[0]
    assert counts.min() > 100 and counts.max() < 330


def test_knots_that_follow_the_error_resolve_a_narrow_peak():
    x = np.linspace(-1, 1, 2000)
    y, errors = np.exp(-((30 * (x - 0.3)) ** 2)), {}
    for knots in "range", "error":
        model = kp.KAN([1, 1], seed=0, dtype=torch.float64)
        kp.fit(model, x, y, grids=[10, 20, 30, 30, 30], knots=knots)
        errors[knots] = rmse(model, x, y)
    assert errors["error"] < errors["range"] / 10


def test_frozen_layers_keep_their_knots():
    model = kp.KAN([2, 3, 1], seed=0)
    model.layers[0].requires_grad_(False)
    finer = kp.refine(model, uniform(50, 2), 8)
    torch.testing.assert_close(state_of(finer.layers[0]), state_of(model.layers[0]), rtol=0, atol=0)
    assert finer.layers[1].basis.grid == 8


@pytest.mark.parametrize("basis", [kp.BSpline(), kp.ReLUBasis(trainable=True)], ids=repr)
@pytest.mark.parametrize("grid", [5, 12])
def test_copies_and_states_of_a_refined_model_agree(basis, grid):
    x = uniform(50, 2)
    finer, fresh = kp.refine(kp.KAN([2, 3, 1], basis, seed=0), x, grid), kp.KAN([2, 3, 1], basis)
    fresh.load_state_dict(finer.state_dict())
    for twin in fresh, copy.deepcopy(finer), pickle.loads(pickle.dumps(finer)):
        assert np.array_equal(kp.predict(twin, x), kp.predict(finer, x))


@pytest.mark.parametrize(
    ("basis", "x", "options", "message"),
    [
        (kp.Chebyshev(), uniform(5, 2), {}, "no knots to move"),
        (None, uniform(5, 3), {}, r"2 columns, but x has shape \(5, 3\)"),
        (None, uniform(0, 2), {}, "no rows"),
        (None, [[0, np.nan]], {}, "row 0, column 1"),
        (None, uniform(5, 2), {"knots": "error"}, "pass y"),
        (None, uniform(5, 2), {"grid": 0}, "grid must be"),
    ],
)
def test_bad_requests_are_named(basis, x, options, message):
    with pytest.raises(ValueError, match=message):
        kp.refine(kp.KAN([2, 1], basis), x, **options)


def test_knots_that_are_swapped_or_written_to_take_effect():
    x, model = torch.rand(50, 2), kp.KAN([2, 1], seed=0)
    first, second = kp.refine(model, x**4, knots="quantiles"), kp.refine(model, 3 * x)
    own = second(x)
    assert torch.equal(torch.func.functional_call(second, first.state_dict(), x), first(x))
    assert torch.equal(second(x), own)
    for name, tensor in second.state_dict().items():
        tensor.copy_(first.state_dict()[name])
    assert torch.equal(second(x), first(x))


def test_an_ensemble_with_different_knots_runs_under_vmap():
    x = torch.rand(50, 2)
    models = [kp.refine(kp.KAN([2, 1], seed=scale), scale * x) for scale in (1, 2)]
    outputs = torch.func.vmap(lambda *state: torch.func.functional_call(models[0], state, x))(
        *torch.func.stack_module_state(models)
    )
    torch.testing.assert_close(outputs, torch.stack([model(x) for model in models]))
