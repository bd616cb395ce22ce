"""Any call from several threads equals the call alone."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from support import state_of, uniform
from torch import nn
from torch.testing import assert_close

import kanopy as kp
from kanopy.nn import KANLinear

X = uniform(300, 2)
Y = np.sin(3 * X[:, 0]) * X[:, 1]


@pytest.fixture(autouse=True, scope="module")
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def with_dropout():
    layers = (KANLinear(*shape, generator=torch.Generator().manual_seed(0)) for shape in ((2, 8), (8, 1)))
    return nn.Sequential(next(layers), nn.BatchNorm1d(8), nn.Dropout(0.5), next(layers))


def gradients(basis, backend):
    layer, x = (
        KANLinear(2, 4, basis, backend=backend, generator=torch.Generator().manual_seed(0)),
        torch.tensor(X).float(),
    )
    return [torch.autograd.grad(layer(x.requires_grad_()).sum(), [x, *layer.parameters()]) for _ in range(5)]


def fitted(model, **options):
    kp.fit(model, X, Y, seed=0, **options)
    return state_of(model)


SHARED, NETWORK = with_dropout(), kp.KAN([2, 3, 1], seed=0)
CALLS = {
    "predict": lambda: [kp.predict(SHARED, X) for _ in range(10)],
    "predict a part": lambda: [kp.predict(SHARED[:3], X) for _ in range(10)],
    "separability": lambda: kp.separability(SHARED, X).additive_errors,
    "attribute": lambda: kp.attribute(NETWORK, X).inputs,
    "refine": lambda: state_of(kp.refine(NETWORK, X, 7)),
    "polynomials": lambda: gradients(kp.Chebyshev(), "torch"),
    "bumps": lambda: gradients(kp.ReLUBasis(trainable=True), "torch"),
    "kernels": lambda: gradients(kp.BSpline(), "auto"),
    "adam": lambda: fitted(kp.KAN([2, 3, 1], seed=0), optimizer=kp.Adam(3)),
    "dropout": lambda: fitted(with_dropout(), optimizer=kp.Adam(3)),
    "lm": lambda: fitted(kp.KAN([2, 1], seed=0), optimizer=kp.LevenbergMarquardt(3)),
    "estimator": lambda: kp.KANRegressor(steps=5, random_state=0).fit(X, Y).predict(X),
}


def assert_as_alone(names):
    before, alone = state_of(SHARED), {name: CALLS[name]() for name in set(names)}
    with ThreadPoolExecutor(len(names)) as pool:
        assert_close(list(pool.map(lambda name: CALLS[name](), names)), [alone[name] for name in names])
    assert_close(state_of(SHARED), before, rtol=0, atol=0)
    assert all(module.training for module in SHARED.modules())


@pytest.mark.parametrize("name", CALLS)
def test_four_of_a_kind(name):
    assert_as_alone([name] * 4)


@settings(max_examples=15)
@given(st.lists(st.sampled_from(list(CALLS)), min_size=3, max_size=5))
def test_any_mixture(names):
    assert_as_alone(names)


def test_predicting_beside_a_fit_leaves_the_fit_as_it_was():
    expected, model = fitted(with_dropout(), optimizer=kp.Adam(20)), with_dropout()
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(fitted, model, optimizer=kp.Adam(20))
        while not fit.done():
            kp.predict(model, X)
    assert_close(fit.result(), expected)


def test_a_modules_own_switch_of_mode_is_honoured_and_undone():
    class FrozenNorm(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[1].eval()
            self.is_merged = not mode
            return self

    model = FrozenNorm(*with_dropout()).train()
    fitted(model, optimizer=kp.Adam(1))
    assert model[1].num_batches_tracked == 0 and not model.is_merged
    assert [module.training for module in model] == [True, False, True, True]
