"""How `fit` and `predict` behave."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import rmse, run_python, state_of, uniform
from torch.nn.functional import l1_loss
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import kanopy as kp

X = uniform(200, 2)
Y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
QUICK = {"lm": kp.LevenbergMarquardt(steps=12), "lbfgs": kp.LBFGS(steps=8), "adam": kp.Adam(epochs=12, batch_size=32)}
every_optimizer = pytest.mark.parametrize("optimizer", QUICK.values(), ids=QUICK)


def small():
    return kp.KAN([2, 3, 1], seed=0)


def assert_same(first, second):
    assert_close(first, second, rtol=0, atol=0)


def fitted(x=X, y=Y, **options):
    model = small()
    kp.fit(model, x, y, **{"seed": 0, "optimizer": QUICK["lm"], **options})
    return model


def test_every_form_of_the_same_data_gives_the_same_model():
    whole = (X * 50).round()
    expected = state_of(fitted(whole))
    read_only = whole.astype(">f8")
    read_only.flags.writeable = False
    forms = (
        whole.astype(np.int64),
        whole.tolist(),
        pd.DataFrame(whole),
        torch.tensor(whole, requires_grad=True),
        read_only,
    )
    for x in forms:
        assert_same(state_of(fitted(x, Y[:, None])), expected)


@every_optimizer
def test_a_seeded_fit_repeats_and_leaves_no_trace(optimizer):
    random_state, model = torch.get_rng_state(), small().train()
    with torch.no_grad():
        kp.fit(model, X, Y, optimizer=optimizer, seed=0)
    assert_same(state_of(model), state_of(fitted(optimizer=optimizer)))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(module.training for module in model.modules())
    assert all(parameter.dtype == torch.float32 and parameter.grad is None for parameter in model.parameters())


def test_two_processes_reach_the_same_weights():
    code = """
        import torch, kanopy as kp
        x, model = torch.rand(3000, 2, generator=torch.Generator().manual_seed(0)), kp.KAN([2, 3, 1], seed=1)
        kp.fit(model, x, x.prod(1), grids=[3, 10])
        print([each.tolist() for each in model.parameters()])
    """
    assert run_python(code).stdout == run_python(code).stdout


@every_optimizer
def test_validation_rows_do_not_steer_a_fit_without_early_stopping(optimizer):
    first, second = (
        fitted(validation=(5 * X[:rows], Y[:rows]), patience=None, optimizer=optimizer) for rows in (1, 15)
    )
    assert_same(state_of(first), state_of(second))


@every_optimizer
def test_early_stopping_restores_the_best_weights_even_of_an_earlier_grid(optimizer):
    noisy, model = Y + np.random.default_rng(1).normal(0, 0.5, 200), small()
    options = {"validation": (X[60:], noisy[60:]), "grids": [2, 30], "smoothing": 0, "patience": 2, "seed": 0}
    history = kp.fit(model, X[:60], noisy[:60], optimizer=optimizer, **options)
    assert history.kept_step == np.argmin(history.validation_loss)
    assert history.status == "stopped early" or optimizer.name == "adam"  # twelve epochs are too few to overfit
    assert rmse(model, X[60:], noisy[60:]) ** 2 == pytest.approx(min(history.validation_loss), rel=1e-4)
    assert model.layers[0].basis.grid == history.grid[history.kept_step]


@every_optimizer
def test_frozen_parameters_stay_frozen(optimizer):
    model = small()
    model.layers[0].coefficients.requires_grad_(False)
    model.layers[1].bias.requires_grad_(False)
    before = state_of(model)
    history = kp.fit(model, X, Y, optimizer=optimizer, grids=[4, 8])
    for name in "layers.0.coefficients", "layers.0.basis.knots", "layers.1.bias":
        assert_same(model.state_dict()[name], before[name])
    assert not model.layers[1].bias.requires_grad and history.train_loss[-1] < history.train_loss[0]


def test_only_a_first_fit_or_a_grid_schedule_moves_scalings_and_knots():
    def buffers(model):
        return {name: buffer.clone() for name, buffer in model.named_buffers() if name != "is_fitted"}

    assert_same(buffers(fitted(3 * X, adapt=False)), buffers(small()))
    model = fitted()
    before = buffers(model)
    kp.fit(model, 3 * X, Y, optimizer=QUICK["lm"])
    assert_same(buffers(model), before)
    kp.fit(model, 3 * X, Y, grids=[5], optimizer=QUICK["lm"])
    assert_same(model.input_scale, before["input_scale"])
    assert model.layers[0].basis.knots.max() > 3


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs"])
def test_weights_count_like_repeated_rows(optimizer):
    x, y = np.zeros((3, 1)), np.array([1.0, 5.0, 1e9])
    model = kp.KAN([1, 1], seed=0)
    history = kp.fit(model, x, y, weights=[3, 1, 0], smoothing=0, optimizer=optimizer)
    assert kp.predict(model, x[:1]).item() == pytest.approx(2, abs=1e-3)
    assert history.train_loss[-1] == pytest.approx(3, rel=1e-4)


def test_the_history_reports_the_users_loss_in_its_own_terms():
    model, y = kp.KAN([1, 1], seed=0), np.tile([96.0, 104.0], 50)
    history = kp.fit(model, np.zeros(100), y, loss=l1_loss)
    assert (history.optimizer, history.loss) == ("lbfgs", "l1_loss")
    assert history.train_loss[-1] == pytest.approx(4)


def test_a_users_loss_may_take_outputs_in_other_units():
    x, model = uniform(500, 1), kp.KAN([1, 1], seed=0)
    counts = np.random.default_rng(0).poisson(np.exp(6 + x))
    kp.fit(model, x, counts, loss=torch.nn.PoissonNLLLoss())
    assert rmse(model, x, 6 + x) < 0.02


def test_lbfgs_backs_away_from_where_the_loss_is_not_finite():
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(model.weight, 0.5)
    kp.fit(model, np.ones((4, 1)), np.ones(4), loss=lambda w, _: (100 * w - w.log()).mean())
    assert model.weight.item() == pytest.approx(0.01, rel=0.01)


def test_a_diverging_fit_keeps_its_last_finite_weights():
    model = small()
    history = kp.fit(model, X, Y, optimizer=kp.Adam(epochs=5, lr=1e15, schedule="constant"))
    assert history.status == "diverged" and np.isfinite(kp.predict(model, X)).all()


@every_optimizer
@pytest.mark.parametrize("calls", [70, 71, 72, 85])
def test_ctrl_c_at_any_moment_keeps_a_recorded_model(optimizer, calls):
    model, counter = small(), iter(range(10**6))
    kp.fit(model, X, Y, optimizer=kp.LBFGS(steps=1))

    def interrupt(*_):
        if next(counter) == calls:
            raise KeyboardInterrupt

    hooks = [layer.register_forward_hook(interrupt) for layer in model.layers]
    history = kp.fit(model, X, Y, optimizer=optimizer, validation=(X, Y), grids=[4, 6, 9])
    for hook in hooks:
        hook.remove()
    assert history.status == "interrupted"
    assert all(parameter.requires_grad and parameter.dtype == torch.float32 for parameter in model.parameters())
    assert rmse(model, X, Y) ** 2 == pytest.approx(min(history.validation_loss), rel=1e-3)


def test_a_callback_sees_each_step_and_can_stop_the_fit():
    history = kp.fit(small(), X, Y, callback=lambda history: np.int64(len(history.train_loss)) > 3)
    assert (history.status, len(history.train_loss)) == ("stopped by callback", 4)


def test_progress_shows_only_on_a_terminal_or_on_request(capsys):
    fitted()
    assert "step" not in capsys.readouterr().err
    fitted(progress=True)
    assert "mean squared error" in capsys.readouterr().err


def test_an_epoch_visits_every_row_once():
    model, seen = torch.nn.Linear(1, 1), []
    model.register_forward_pre_hook(lambda module, args: seen.extend(args[0][:, 0].tolist() if module.training else []))
    kp.fit(model, np.arange(101)[:, None], np.zeros(101), optimizer=kp.Adam(epochs=2, batch_size=20))
    assert sorted(seen[:101]) == sorted(seen[101:]) == list(range(101)) and seen[:101] != seen[101:]


def test_a_loader_in_raw_units():
    loader = DataLoader(TensorDataset(torch.tensor(X * 1000 + 5000), torch.tensor(Y * 50)), batch_size=32, shuffle=True)
    model = small()
    kp.fit(model, loader, validation=loader, optimizer=kp.Adam(epochs=60))
    assert rmse(model, X * 1000 + 5000, Y * 50) < 1.5


def test_any_module_with_several_inputs_and_dropout():
    class Mixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.offsets, self.dropout, self.curves = (
                torch.nn.Embedding(3, 1),
                torch.nn.Dropout(0.001),
                kp.nn.KANLinear(2, 1),
            )

        def forward(self, x, group):
            return self.curves(self.dropout(x)) + self.offsets(group)

    groups, model = np.arange(200) % 3, Mixed()
    assert kp.fit(model, (X, groups), Y + groups, seed=0).optimizer == "adam"
    assert rmse(model, (X, groups), Y + groups) < 0.05


def test_predict_is_the_same_in_chunks_and_takes_no_rows():
    model, x = fitted(), uniform(150_000, 2)
    np.testing.assert_allclose(kp.predict(model, x), model(torch.tensor(x)).detach(), atol=1e-6)
    assert kp.predict(model, x[:0]).shape == (0, 1)


def with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": with_value(X, (17, 1), np.nan)}, "x has nan in row 17, column 1"),
        ({"x": with_value(X, (3, 0), 1e200)}, "row 3, column 0, which is too large for torch.float32"),
        ({"y": with_value(Y, 5, np.inf)}, "y has inf in row 5"),
        ({"validation": (with_value(X, (2, 0), np.nan), Y)}, "validation x has nan in row 2"),
        ({"validation": (X, X)}, r"validation y has shape \(200, 2\)"),
        ({"validation": X}, "a pair"),
        ({"x": X[:, :1]}, r"2 columns, but x has shape \(200, 1\)"),
        ({"x": X[:0], "y": Y[:0]}, "at least one"),
        ({"y": Y[1:]}, "200 and 199"),
        ({"y": None}, "y is missing"),
        ({"y": ["a"] * 200}, "real numbers"),
        ({"y": np.arange(200), "loss": "cross_entropy"}, "classes are 0 to 1, but y has 2 in row 2"),
        ({"weights": -np.ones(200)}, "at least 0"),
        ({"weights": np.arange(200) + 1, "loss": l1_loss}, "reduction='none'"),
        ({"loss": "mae"}, "loss must be one of"),
        ({"loss": l1_loss, "optimizer": "lm"}, "only the losses"),
        ({"optimizer": "sgd"}, "optimizer must be one of"),
        ({"grids": [5, 0]}, r"grids\[1\]"),
        ({"grids": 5}, "grids must list"),
        ({"grids": [5], "adapt": False}, "adapt=False"),
        ({"grids": [9000], "optimizer": "lm"}, "at most 20000 weights"),
        ({"smoothing": -1}, "smoothing"),
        ({"y": np.ma.masked_array(Y, np.arange(200) == 4)}, "y has nan in row 4"),
        ({"y": Y + 1e7}, "use dtype=torch.float64"),
        ({"x": pd.DataFrame({"a": Y, "b": "text"})}, r"other things in \['b'\]"),
        ({"loss": lambda prediction, y: (-prediction.abs()).log()}, "the loss is nan before any training"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(options, message):
    model = small()
    with pytest.raises(ValueError, match=message):
        kp.fit(model, **{"x": X, "y": Y, **options})
    assert_same(state_of(model), state_of(small()))


@pytest.mark.parametrize("lr", [0.3, 1e3])
def test_a_fit_that_is_cut_short_or_blows_up_keeps_its_best_weights(lr):
    def interrupt(history):
        if lr < 1 and len(history.train_loss) > 2:
            raise KeyboardInterrupt

    model = fitted()
    before = state_of(model)
    history = kp.fit(model, X, Y, optimizer=kp.Adam(epochs=5, lr=lr), callback=interrupt)
    assert (history.status, history.kept_step) == ("interrupted" if lr < 1 else "diverged", 0)
    assert_same(state_of(model), before)


def test_a_model_trained_without_adapting_is_not_rescaled_later():
    model = fitted(adapt=False)
    before = kp.predict(model, X)
    kp.fit(model, X, Y, optimizer=kp.Adam(epochs=1, lr=0))
    assert np.array_equal(kp.predict(model, X), before)


def test_a_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = fitted(frame)
    assert np.array_equal(kp.predict(model, frame[["b", "a"]].assign(c="text")), kp.predict(model, X))
    with pytest.raises(ValueError, match=r"lacks \['b'\]"):
        kp.predict(model, frame.rename(columns={"b": "c"}))


def test_booleans_are_classes_and_predict_takes_a_loader():
    model, loader = fitted(y=X[:, 0] > 0), DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y)), batch_size=64)
    assert ((kp.predict(model, loader)[:, 0] > 0) == (X[:, 0] > 0)).mean() > 0.97


def test_a_fault_in_the_first_step_changes_nothing():
    model = small()
    with pytest.raises(RuntimeError, match="does not require grad"):
        kp.fit(model, 5 * X, Y, loss=lambda prediction, y: l1_loss(prediction.detach(), y))
    assert_same(state_of(model), state_of(small()))


def test_a_subclass_that_changes_the_outputs_is_not_given_the_layers_jacobian():
    class Stretched(kp.KAN):
        def forward(self, x):
            return 2 * super().forward(x) + 1

    class Unchanged(kp.KAN):
        def forward(self, x):
            return super().forward(x)

    x = uniform(100, 1)
    history = kp.fit(Stretched([1, 1], seed=0), x, x**2)
    assert history.optimizer == "lbfgs" and history.train_loss[-1] < 1e-5
    assert kp.fit(Unchanged([1, 1], seed=0), x, x**2).optimizer == "lm"
    with pytest.raises(ValueError, match="changes the outputs"):
        kp.fit(Stretched([1, 1]), x, x**2, optimizer="lm")
