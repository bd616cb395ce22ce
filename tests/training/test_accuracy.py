"""What the default settings achieve."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, load_iris
from support import every_basis, rmse, uniform

import kanopy as kp


def exp_sin(x):
    return np.exp(np.sin(np.pi * x[:, 0]) + x[:, 1] ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_function_to_seven_digits(seed):
    model, x, fresh = kp.KAN([2, 1, 1], seed=seed, dtype=torch.float64), uniform(1000, 2, seed), uniform(1000, 2, 99)
    history = kp.fit(model, x, exp_sin(x), grids=[3, 5, 10, 20, 50, 100])
    assert (history.optimizer, history.status, history.grid[-1]) == ("lm", "converged", 100)
    assert rmse(model, fresh, exp_sin(fresh)) < 2e-7


def test_refining_and_fitting_by_hand_does_as_well():
    model, x, fresh = kp.KAN([2, 1, 1], seed=0, dtype=torch.float64), uniform(1000, 2), uniform(1000, 2, 99)
    for grid in 5, 10, 20, 50, 100:
        model = kp.refine(model, x, grid)
        kp.fit(model, x, exp_sin(x))
    assert rmse(model, fresh, exp_sin(fresh)) < 1e-6


def test_a_kink():
    model, x, fresh = kp.KAN([2, 4, 1], kp.BSpline(degree=4), seed=0), uniform(3000, 2), uniform(1000, 2, 99)
    kp.fit(model, x, abs(x[:, 0] - np.cos(x[:, 1])), grids=[3, 5, 10, 20])
    assert np.median(abs(kp.predict(model, fresh)[:, 0] - abs(fresh[:, 0] - np.cos(fresh[:, 1])))) < 3e-4


@pytest.mark.parametrize("seed", range(6))
def test_a_narrow_network_escapes_a_bad_start(seed):
    model, x = kp.KAN([2, 1, 1], seed=seed), uniform(500, 2, seed)
    y = np.exp(-2 * (x**2).sum(1))
    kp.fit(model, x, y)
    assert rmse(model, x, y) < 0.01 * y.std()


@pytest.mark.parametrize("optimizer", ["auto", "lbfgs", kp.Adam(epochs=150)], ids=str)
def test_raw_units(optimizer):
    x = np.random.default_rng(0).uniform([290, 0], [340, 0.001], (700, 2))
    y, model = 10000 + 50 * np.sin(x[:, 0] / 8) + 20000 * x[:, 1], kp.KAN([2, 3, 1], seed=0)
    kp.fit(model, x[:500], y[:500], optimizer=optimizer, seed=0)
    assert 1 - (rmse(model, x[500:], y[500:]) / y.std()) ** 2 > 0.999


def test_a_huge_offset_and_targets_in_very_different_units():
    t = uniform(300, 1)
    x, y, model = 1.7e9 + 100 * t, np.hstack([1e6 * np.sin(2 * t), 1e-6 * t**2]), kp.KAN([1, 2], kp.BSpline(10), seed=0)
    kp.fit(model, x, y)
    assert (abs(kp.predict(model, x) - y).max(0) < 1e-3 * y.std(0)).all()


@pytest.mark.parametrize("optimizer", ["auto", "lbfgs", "adam"])
@pytest.mark.parametrize(("widths", "grid"), [([1, 3, 1], 5), ([1, 1], 100)], ids=str)
def test_noise_is_not_learned(widths, grid, optimizer):
    x, fresh, model = uniform(100, 1), uniform(1000, 1, 1), kp.KAN(widths, kp.BSpline(grid), seed=0)
    kp.fit(model, x, x + x**2 + np.random.default_rng(2).normal(0, 0.3, x.shape), optimizer=optimizer, seed=0)
    assert np.hypot(rmse(model, fresh, fresh + fresh**2), 0.3) < 0.33


@pytest.mark.parametrize("optimizer", ["auto", "lbfgs", kp.Adam(epochs=200)], ids=str)
@pytest.mark.parametrize("grids", [[60], [3, 10, 60]], ids=str)
def test_a_fine_pattern_is_not_taken_for_noise(optimizer, grids):
    x, model = uniform(400, 1), kp.KAN([1, 1], seed=0)
    y = np.sin(25 * x) + np.random.default_rng(2).normal(0, 0.1, x.shape)
    kp.fit(model, x, y, grids=grids, optimizer=optimizer, seed=0)
    assert rmse(model, x, np.sin(25 * x)) < 0.06


@every_basis
def test_each_basis_learns_a_sine(basis):
    x, model = uniform(200, 1), kp.KAN([1, 1], basis, seed=0)
    kp.fit(model, x, np.sin(3 * x))
    assert rmse(model, x, np.sin(3 * x)) < 0.05


@pytest.mark.parametrize("y", [np.zeros(50), np.full(50, 7.5)], ids=["zero", "constant"])
@pytest.mark.parametrize("rows", [50, 2, 1])
@pytest.mark.parametrize("optimizer", ["lm", "lbfgs"])
def test_constant_targets_and_tiny_data(y, rows, optimizer):
    x, model = uniform(rows, 2), kp.KAN([2, 2, 1], seed=0)
    kp.fit(model, x, y[:rows], optimizer=optimizer)
    assert rmse(model, x, y[:rows]) < 1e-3


def test_classes_by_gauss_newton():
    x, labels = load_iris(return_X_y=True)
    model = kp.KAN([4, 3, 3], seed=0)
    history = kp.fit(model, x[::2], labels[::2])
    assert (history.optimizer, history.loss) == ("lm", "cross-entropy")
    assert (kp.predict(model, x[1::2]).argmax(1) == labels[1::2]).mean() > 0.92


def test_one_logit_gives_calibrated_odds():
    x, model = uniform(4000, 1), kp.KAN([1, 1], seed=0)
    kp.fit(model, x, np.random.default_rng(1).random(x.shape) < 1 / (1 + np.exp(-2 * x)), loss="cross_entropy")
    assert rmse(model, x, 2 * x) < 0.12


def test_a_large_model_gets_adam_and_reads_digits():
    x, labels = load_digits(return_X_y=True)
    accuracies = []
    for seed in range(3):  # one seed's accuracy varies by about a point
        model = kp.KAN([64, 40, 10], seed=seed)
        assert kp.fit(model, x[::2], labels[::2], seed=seed).optimizer == "adam"
        accuracies.append((kp.predict(model, x[1::2]).argmax(1) == labels[1::2]).mean())
    assert np.mean(accuracies) > 0.95


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "adam"])
def test_more_weights_than_noisy_rows(optimizer):
    generator, model = np.random.default_rng(0), kp.KAN([10, 4, 1], seed=0)
    x = generator.normal(size=(1300, 10))
    y = x[:, 0] + x[:, 1] + generator.normal(size=1300)
    kp.fit(model, x[:300], y[:300], optimizer=optimizer, seed=0)
    assert rmse(model, x[300:], y[300:]) < 1.2  # the noise is 1, and the mean alone scores 1.7


def test_skewed_inputs_and_an_outlier():
    x, model = np.random.default_rng(0).lognormal(0, 2, (2000, 2)), kp.KAN([2, 1], kp.BSpline(20), seed=0)
    kp.fit(model, x[:1000], np.log(x[:1000]).sum(1))
    assert np.median(abs(kp.predict(model, x[1000:])[:, 0] - np.log(x[1000:]).sum(1))) < 0.05
    x, model = np.vstack([uniform(400, 1), [[9999]]]), kp.KAN([1, 1], kp.BSpline(10), seed=0)
    kp.fit(model, x, np.sin(3 * x))
    assert rmse(model, x[:400], np.sin(3 * x[:400])) < 0.2  # even knots would leave all of its deviation of 0.7


def test_knots_that_the_user_placed_stay():
    x, model = np.linspace(0, 20, 201), kp.KAN([1, 1], kp.BSpline(knots=[0, 1, 5, 20], degree=1), None, seed=0)
    y = np.interp(x, [0, 1, 5, 20], [0, 3, -1, 2])
    kp.fit(model, x, y)
    assert rmse(model, x, y) < 1e-5


def test_users_losses_in_raw_units():
    x, model = uniform(400, 1), kp.KAN([1, 1], seed=0)
    kp.fit(model, x, 1000 + 50 * np.sin(x), loss=lambda prediction, y: (prediction.log() - y.log()).square())
    assert rmse(model, x, 1000 + 50 * np.sin(x)) < 0.1

    def gaussian(prediction, y):
        return ((prediction[:, 0] - y) / prediction[:, 1].exp()).square() / 2 + prediction[:, 1]

    model, noise = kp.KAN([1, 2], seed=0), np.random.default_rng(1).normal(0, 5, 400)
    kp.fit(model, x, 1000 + 50 * x[:, 0] + noise, loss=gaussian)
    mean, log_deviation = kp.predict(model, [[0.5]])[0]
    assert (mean, np.exp(log_deviation)) == (pytest.approx(1025, abs=2), pytest.approx(5, abs=1))


@pytest.mark.parametrize(("grid", "noise"), [(60, 0), (113, 0), (100, 0.01), (113, 0.01)])
def test_lessons_that_end_between_knots_leave_the_earlier_ones_alone(grid, noise):
    generator, model = np.random.default_rng(0), kp.KAN([1, 1], kp.BSpline(grid), seed=0)
    for start in np.linspace(-1, 0.6, 5):
        x = generator.uniform(start, start + 0.4, 200)
        kp.fit(model, x, 2 + np.sin(9 * x) + generator.normal(0, noise, 200), adapt=False)
    x = np.linspace(-0.99, 0.99, 2000)
    assert rmse(model, x, 2 + np.sin(9 * x)) < 0.003 + noise


def test_coarse_grids_first_find_rings_that_a_fine_grid_alone_misses():
    x, fresh = uniform(1000, 2), uniform(1000, 2, 99)

    def error(grids, seed):
        kp.fit(model := kp.KAN([2, 3, 1], seed=seed, dtype=torch.float64), x, np.cos(5 * np.hypot(*x.T)), grids=grids)
        return rmse(model, fresh, np.cos(5 * np.hypot(*fresh.T)))

    gradual, at_once = (np.median([error(grids, seed) for seed in range(3)]) for grids in ([3, 5, 10, 20], [20]))
    assert gradual < min(1e-4, at_once / 10)


def test_a_fine_grid_helps_splines_far_more_than_relu_bumps():
    x = np.linspace(-1, 1, 2000)
    spline, bumps = (
        kp.fit(kp.KAN([1, 1], basis(80), seed=0, dtype=torch.float64), x, np.sin(3 * x)).train_loss[-1] ** 0.5
        for basis in (kp.BSpline, kp.ReLUBasis)
    )
    assert spline < 1e-7 < 1e-3 < bumps < 1e-2


def test_a_node_with_very_narrow_knots_does_not_stall_the_others():
    x, model = uniform(300, 2), kp.KAN([2, 3, 1], seed=0, dtype=torch.float64)
    kp.fit(model, x, exp_sin(x), optimizer=kp.Adam(20), seed=0)
    with torch.no_grad():
        for weights in model.layers[0].parameters():
            weights[..., 0] *= 1e-6
    model = kp.refine(model, x, knots="range")
    model.layers[1].coefficients.data[0].normal_(0, 0.01)
    kp.fit(model, x, exp_sin(x))
    assert rmse(model, x, exp_sin(x)) < 0.01
