import copy
from functools import partial

import numpy as np
import pytest
import torch
from support import rmse, uniform
from torch import optim
from torch.optim import lr_scheduler

import kanopy as kp
from kanopy.training.monitoring import checkpoint

X = torch.tensor(uniform(64, 2))
Y = (torch.sin(2 * X[:, 0]) + X[:, 1] ** 2).unsqueeze(1)
Y = Y / Y.std(correction=0)  # so that the loss that is minimised is the plain mean squared error
SGD = partial(optim.SGD, lr=0.05, momentum=0.9)
SCHEDULERS = {
    "none": None,
    "steps": partial(lr_scheduler.MultiStepLR, milestones=[2, 5]),
    "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=8),
    "restarts": partial(lr_scheduler.CosineAnnealingWarmRestarts, T_0=3),
    "lambda": lambda held: lr_scheduler.LambdaLR(held, lambda epoch: 1 / (1 + epoch)),
    "one cycle": partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=8),
    "cyclic": partial(lr_scheduler.CyclicLR, base_lr=0.01, max_lr=0.1, step_size_up=2),
    "plateau": partial(lr_scheduler.ReduceLROnPlateau, patience=0, threshold=0.5),
    "sequence": lambda held: lr_scheduler.SequentialLR(
        held, [lr_scheduler.LinearLR(held), lr_scheduler.ExponentialLR(held, 0.8)], [3]
    ),
}


def layer():
    return kp.nn.KANLinear(2, 1, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@pytest.mark.parametrize("scheduler", SCHEDULERS.values(), ids=SCHEDULERS)
def test_a_fit_equals_a_direct_loop_also_when_it_is_resumed(scheduler, tmp_path, monkeypatch):
    optimizer = SGD((expected := layer()).parameters())
    rates = scheduler and scheduler(optimizer)
    for _ in range(8):
        optimizer.zero_grad()
        (loss := (expected(X) - Y).square().mean()).backward()
        optimizer.step()
        if rates:
            rates.step(*[loss.item()] * isinstance(rates, lr_scheduler.ReduceLROnPlateau))
    monkeypatch.setattr(checkpoint, "_WORK_A_SAVE", 0)
    options = {"optimizer": kp.TorchOptimizer(SGD, scheduler, epochs=8), "checkpoint": tmp_path / "c"}
    kp.fit(layer(), X, Y, callback=lambda history: len(history.grid) == 5, **options)
    kp.fit(model := layer(), X, Y, **options)
    torch.testing.assert_close(model.state_dict(), expected.state_dict())


@pytest.mark.parametrize(
    "factory",
    [
        SGD,
        partial(optim.NAdam, lr=0.02),
        optim.RMSprop,
        optim.Rprop,
        partial(optim.LBFGS, max_iter=2, line_search_fn="strong_wolfe"),
    ],
)
def test_any_optimiser_trains_a_network_over_several_grids(factory):
    model = kp.KAN([2, 1], seed=0)
    history = kp.fit(model, X, 100 * Y, optimizer=kp.TorchOptimizer(factory, epochs=100), grids=[3, 6], seed=0)
    assert history.optimizer == "torch" and history.grid[-1] == 6 and rmse(model, X, 100 * Y.numpy()) < 10


def test_a_bare_factory_has_adams_budget():
    ours, adams = (
        kp.fit(layer(), X.repeat(40, 1), Y.repeat(40, 1), optimizer=optimizer) for optimizer in (SGD, "adam")
    )
    assert len(ours.train_loss) == len(adams.train_loss) == 151


def test_a_step_out_of_a_named_edges_domain_is_taken_back_at_a_lower_rate():
    x, model = np.linspace(0.01, 1, 50), kp.from_formula("log(x1)")
    method = kp.TorchOptimizer(partial(optim.SGD, lr=1), SCHEDULERS["lambda"], epochs=40)
    losses = kp.fit(model, x, np.log(x + 0.3) - 2, optimizer=method).train_loss
    assert np.isfinite(losses).all() and min(losses) < losses[0]


def test_a_checkpoint_of_another_rate_is_refused(tmp_path):
    def fit(rate):
        method = kp.TorchOptimizer(lambda parameters: optim.SGD(parameters, rate), epochs=2)
        kp.fit(layer(), X, Y, optimizer=method, checkpoint=tmp_path / "c")

    fit(0.1)
    with pytest.raises(ValueError, match="other schedule"):
        fit(0.2)


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (lambda model: SGD(model.parameters()), "must be a function of the parameters"),
        (lambda model: lambda parameters: None, "must give a torch.optim.Optimizer"),
        (lambda model: lambda parameters: SGD(layer().parameters()), "none of the model's parameters"),
        (lambda model: kp.TorchOptimizer(SGD, lambda held: 0.1), "scheduler must give"),
    ],
)
def test_refusals_name_the_cause_and_change_nothing(optimizer, message):
    before = copy.deepcopy((model := kp.KAN([2, 1], seed=0)).state_dict())
    with pytest.raises((TypeError, ValueError), match=message):
        kp.fit(model, X, Y, optimizer=optimizer(model))
    torch.testing.assert_close(model.state_dict(), before)
