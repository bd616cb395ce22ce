import copy

import numpy as np
import pytest
import torch
from support import uniform
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import kanopy as kp
from kanopy.training.monitoring import checkpoint

X = torch.tensor(uniform(60, 2))
Y = X.prod(1, keepdim=True)


def network():
    return kp.KAN([2, 3, 1], seed=0, dtype=torch.float64)


def test_it_equals_torchs_adamw():
    ours, theirs, settings = network(), network(), {"lr": 0.02, "betas": (0.8, 0.9), "weight_decay": 0.1}
    kp.fit(ours, X, Y, optimizer=kp.Adam(9, batch_size=16, schedule="constant", **settings), seed=0)
    factory = kp.TorchOptimizer(lambda parameters: torch.optim.AdamW(parameters, **settings), None, 9, 16)
    kp.fit(theirs, X, Y, optimizer=factory, seed=0)
    assert_close(ours.state_dict(), theirs.state_dict())


def test_the_average_is_that_of_a_direct_loop():
    model = torch.nn.Linear(2, 1).double()
    twin, mean = copy.deepcopy(model), 0
    kp.fit(model, X, Y, optimizer=kp.Adam(40, 0.1, 60, "constant", average=True))
    optimiser = torch.optim.Adam(twin.parameters(), 0.1)
    for step in range(1, 41):
        optimiser.zero_grad()
        ((twin(X) - Y).square().mean() / Y.var(correction=0)).backward()
        optimiser.step()
        mean = mean + min(1, 10 / step) * (twin.weight.detach() - mean)
    assert_close(model.weight.detach(), mean)


def test_an_epoch_of_a_fixed_length_has_that_many_whole_batches():
    model, sizes = torch.nn.Linear(2, 1), []
    model.register_forward_hook(lambda layer, inputs, _: sizes.append(len(inputs[0])) if layer.training else None)
    kp.fit(model, X, Y, optimizer=kp.Adam(3, batch_size=100, steps_per_epoch=7))
    assert sizes == [100] * 21


def test_an_averaged_run_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_A_SAVE", 0)
    options = {"optimizer": kp.Adam(8, batch_size=8, steps_per_epoch=13, average=True), "seed": 0}
    kp.fit(whole := network(), X, Y, **options)
    kp.fit(network(), X, Y, checkpoint=tmp_path / "c", callback=lambda history: len(history.grid) == 6, **options)
    kp.fit(resumed := network(), X, Y, checkpoint=tmp_path / "c", **options)
    assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_bad_settings_are_refused():
    for settings in {"betas": 0.9}, {"betas": (0.9, 1)}, {"betas": (np.nan, 0.9)}, {"steps_per_epoch": 0}:
        with pytest.raises(ValueError, match=next(iter(settings))):
            kp.Adam(**settings)
    with pytest.raises(ValueError, match="steps_per_epoch takes arrays"):
        kp.fit(network(), DataLoader(TensorDataset(X, Y), 8), optimizer=kp.Adam(steps_per_epoch=2))
