import itertools

import pytest
import torch
from support import uniform

import kanopy as kp
from kanopy.training.optimizers import budget


@pytest.fixture(autouse=True)
def a_second_an_update(monkeypatch):
    monkeypatch.setattr(budget, "time", type("Clock", (), {"perf_counter": itertools.count().__next__}))


def shares_done(epochs, time_limit, **options):
    shares, x = [], uniform(40, 1)
    optimizer = kp.Adam(epochs, batch_size=10, schedule=shares_of(shares), time_limit=time_limit)
    return kp.fit(torch.nn.Linear(1, 1), x, x, optimizer=optimizer, **options), shares


def shares_of(shares):
    return lambda done: shares.append(done) or 1


def test_the_schedule_follows_the_clock_and_may_end_within_an_epoch():
    history, shares = shares_done(None, 8)
    assert (history.status, len(history.train_loss), history.progress) == ("out of time", 4, 1)
    assert shares == [0, *(eighth / 8 for eighth in range(9))]


def test_the_epochs_may_run_out_first():
    history, shares = shares_done(1, 100)
    assert (history.status, shares) == ("out of steps", [1 / 8, 3 / 8, 5 / 8, 7 / 8])


def test_a_checkpoint_remembers_the_time_spent(tmp_path):
    shares_done(None, 12, checkpoint=tmp_path / "c", callback=lambda history: len(history.grid) == 3)
    assert shares_done(None, 12, checkpoint=tmp_path / "c")[1][0] == 3 / 12
