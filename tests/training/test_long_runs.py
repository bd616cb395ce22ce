import copy
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support import run_python, state_of, uniform
from torch.utils.data import DataLoader, TensorDataset

import kanopy as kp
from kanopy.training.monitoring import checkpoint
from kanopy.training.monitoring.starting_weights import is_same_start, start_of
from kanopy.training.runtime import processes

X = uniform(301, 2)
Y = np.exp(np.sin(3 * X[:, 0]) + X[:, 1] ** 2) + 0.05 * uniform(301, 1, 1)[:, 0]


def with_dropout():
    torch.manual_seed(1)
    layers = kp.nn.KANLinear(2, 6), torch.nn.BatchNorm1d(6), torch.nn.Dropout(0.2), kp.nn.KANLinear(6, 1)
    return torch.nn.Sequential(*layers)


def network():
    return kp.KAN([2, 3, 1], seed=0)


def loader():
    return DataLoader(
        TensorDataset(torch.tensor(X), torch.tensor(Y)), 64, True, generator=torch.Generator().manual_seed(3)
    )


FITS = {
    "lm": lambda **options: (
        model := network(),
        kp.fit(model, X, Y, grids=[3, 6], optimizer=kp.LevenbergMarquardt(12), **options),
    ),
    "lbfgs": lambda **options: (
        model := network(),
        kp.fit(model, X, Y, grids=[3, 6], optimizer=kp.LBFGS(5), loss=torch.nn.L1Loss(), sparsity=1e-3, **options),
    ),
    "adam": lambda **options: (
        model := network(),
        kp.fit(model, loader(), grids=[3, 6], optimizer=kp.Adam(5), seed=2, **options),
    ),
    "dropout": lambda **options: (
        model := with_dropout(),
        kp.fit(model, X, Y, validation=(X[:9], Y[:9]), optimizer=kp.Adam(9), **options),
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_that_dies_after_every_other_step_ends_on_the_same_weights(name, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_A_SAVE", 0)
    (expected, whole), deaths = FITS[name](), 0
    while True:
        lives = iter(range(4))
        try:
            model, history = FITS[name](
                checkpoint=tmp_path / "c", callback=lambda _, lives=lives: 1 / (3 - next(lives))
            )
            break
        except ZeroDivisionError:
            deaths += 1
    assert deaths >= 2 and (history.train_loss, history.status) == (whole.train_loss, whole.status)
    for trained in model, FITS[name](checkpoint=tmp_path / "c")[0]:  # the second finds it finished
        torch.testing.assert_close(trained.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path):
    kp.fit(network(), X, Y, checkpoint=(path := tmp_path / "c"))
    kp.save(network(), tmp_path / "m")
    before = path.read_bytes()
    for call, message in (
        (lambda: kp.fit(network(), X, -Y, checkpoint=path), "other data"),
        (lambda: kp.fit(network(), X, Y, grids=[4], checkpoint=path), "other grids"),
        (lambda: kp.fit(kp.KAN([2, 4, 1]), X, Y, checkpoint=path), "another model"),
        (lambda: kp.fit(network(), X, Y, checkpoint=tmp_path / "m"), "a model, not a checkpoint"),
        (lambda: kp.fit(kp.KAN([2, 3, 1], kp.ReLUBasis()), X, Y, checkpoint=path), "another model"),
        (lambda: kp.load(path), "checkpoint of a fit"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert path.read_bytes() == before


def scaled_error(factor):
    return lambda prediction, targets: (prediction - factor * targets).square().mean()


def rows_of(targets):
    return DataLoader(TensorDataset(torch.tensor(X), torch.tensor(targets)), 64)


class Tempered(torch.nn.Linear):
    def __init__(self, temperatures, rate=0):
        super().__init__(2, 1)
        self.temperatures, self.rate = temperatures, rate

    def forward(self, x):
        return super().forward(torch.dropout(x, self.rate, self.training)) / self.temperatures[0]


def seeded_module(seed):
    torch.manual_seed(seed)
    return torch.nn.Linear(2, 1)


def pretrained(sign):
    kp.fit(model := with_dropout(), X, sign * Y, optimizer=kp.Adam(1), seed=0)
    return model


def pretrained_linear(slope, bias):
    """As if loaded in a script that sets no seed."""
    torch.seed()
    model = torch.nn.Linear(2, 1, bias)
    model.load_state_dict({name: torch.full_like(value, slope) for name, value in model.state_dict().items()})
    return model


@pytest.mark.parametrize(
    ("arguments", "values", "message"),
    [
        (lambda delta: {"loss": torch.nn.HuberLoss(delta=delta)}, (1, 0.01), "other loss"),
        (lambda delta: {"loss": torch.nn.HuberLoss(delta=delta)}, (2, 3), "other loss"),
        (lambda scale: {"loss": scaled_error(scale)}, (1, 1.001), "other loss"),
        (lambda sign: {"x": rows_of(sign * Y), "y": None}, (1, -1), "other data"),
        (lambda first: {"validation": rows_of(np.r_[first, Y[1:]])}, (1, 2), "other validation"),
        (lambda rate: {"optimizer": kp.Adam(2, schedule=lambda done: rate**done)}, (0.5, 0.1), "other schedule"),
        (lambda temperature: {"model": Tempered([temperature])}, (1, 2), "other outputs"),
        (lambda rate: {"model": Tempered([1], rate)}, (0.1, 0.8), "another model"),
        (lambda seed: {"model": kp.KAN([2, 1], seed=seed)}, (0, 1), "other starting weights"),
        (lambda seed: {"model": seeded_module(seed)}, (0, 1), "other starting weights"),
        (lambda sign: {"model": pretrained(sign)}, (1, -1), "other starting weights"),
        (lambda slope: {"model": pretrained_linear(slope, True)}, (0.9, -0.9), "other starting weights"),
        (lambda slope: {"model": pretrained_linear(slope, False)}, (0.9, -0.9), "other starting weights"),
    ],
)
def test_a_fit_that_differs_only_in_a_value_is_refused_and_changes_nothing(arguments, values, message, tmp_path):
    usual = {"x": X, "y": Y, "optimizer": kp.Adam(2), "seed": 0, "checkpoint": tmp_path / "c"}
    first, second = (usual | {"model": network()} | arguments(value) for value in values[:1] * 2)
    kp.fit(**first), kp.fit(**first | {"model": second["model"]}), kp.fit(**first)
    other = usual | {"model": network()} | arguments(values[1])
    state, file = state_of(other["model"]), (tmp_path / "c").read_bytes()
    with pytest.raises(ValueError, match=message):
        kp.fit(**other)
    torch.testing.assert_close(state_of(other["model"]), state)
    assert (tmp_path / "c").read_bytes() == file


def test_a_script_with_no_seed_and_a_loss_that_reads_the_model_goes_on(tmp_path):
    def script(**options):
        torch.seed()
        model = kp.KAN([2, 3, 1])

        def loss(prediction, targets):
            return (prediction - targets).square().mean() + 1e-3 * model.layers[0].coefficients.square().sum()

        return kp.fit(model, X, Y, loss=loss, optimizer=kp.Adam(5), checkpoint=tmp_path / "c", **options).train_loss

    begun = script(callback=lambda history: len(history.grid) == 3)
    assert script()[:2] == begun[:2]


def test_a_full_disk_does_not_end_the_fit(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.warns(UserWarning, match="No space left"):
        assert kp.fit(network(), X, Y, optimizer=kp.Adam(3), checkpoint=tmp_path / "c").status == "out of steps"


@pytest.mark.parametrize(
    ("backend", "model", "carrier"),
    [
        ("cuda:nccl", "cuda:1", "cuda:1"),
        ("cpu:gloo,cuda:nccl", "cuda:1", "cuda:1"),
        ("cuda:nccl", "cpu", "cuda:3"),
        ("cpu:gloo,cuda:gloo", "mps", "cpu"),
    ],
)
def test_sums_travel_on_the_models_device_however_the_backend_is_spelled(backend, model, carrier, monkeypatch):
    sent, sums = [], Mock()
    answers = {"is_initialized": True, "get_rank": 1, "get_world_size": 2, "get_backend_config": backend}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.distributed, name, Mock(return_value=answer))
    monkeypatch.setattr(torch.distributed, "all_reduce", sent.append)
    monkeypatch.setenv("LOCAL_RANK", "3")
    processes.join(torch.device(model)).all_reduce(sums)
    sums.to.assert_called_once_with(torch.device(carrier))
    assert sent == [sums.to.return_value]


def test_sigkill_at_twenty_random_moments(tmp_path):
    """In a process of its own, because torch cannot train in the fork of one that has used threads."""
    code = "import runpy, sys; print(runpy.run_path(sys.argv[1])['kill_and_resume'](sys.argv[2]))"
    tests = str(Path(__file__).parents[1])
    assert run_python(code, __file__, tmp_path, OMP_NUM_THREADS="1", PYTHONPATH=tests).stdout == "20\n"


def kill_and_resume(folder):
    """Each child saves after every step, and spends much of its time doing so. Returns the number that were killed."""
    checkpoint._WORK_A_SAVE, tmp_path = 0, Path(folder)

    def run(model, **options):
        kp.fit(model, X[:40], Y[:40], optimizer=kp.Adam(1000), patience=None, seed=0, **options)
        return model.state_dict()

    expected, moments, steps = run(with_dropout()), random.Random(0), []
    for _ in range(20):
        ready, tell = os.pipe()
        if not (child := os.fork()):
            try:
                run(with_dropout(), checkpoint=tmp_path / "c", callback=lambda _, tell=tell: os.write(tell, b"."))
            finally:
                os._exit(1)
        os.close(tell)
        assert all(os.read(ready, 1) for _ in range(2))
        time.sleep(moments.uniform(0, 0.02))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        os.close(ready)
        steps += [len(checkpoint.read_checkpoint(file)["history"]["grid"]) for file in tmp_path.glob("c")]
    assert steps == sorted(steps) and 10 < steps[-1] < 1000
    torch.testing.assert_close(run(with_dropout(), checkpoint=tmp_path / "c"), expected, rtol=0, atol=0)
    return len(steps)


def in_two_processes(*arguments, folder):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    shared = {
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    processes = [
        subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | shared | {"RANK": rank},
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        outputs = [process.communicate(timeout=200)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    return outputs


def test_two_processes_with_uneven_shards_train_as_one(tmp_path):
    script = """
import os, numpy as np, pytest, torch, kanopy as kp
from kanopy.training.runtime.processes import Group
x, y = np.load("x.npy"), np.load("y.npy")
rank, results = int(os.environ["RANK"]), []
for optimizer in "lm", kp.LBFGS(1), kp.Adam(3, batch_size=51), kp.Adam(1, batch_size=1):
    for distributed in True, False:
        model = kp.KAN([2, 3, 1], seed=rank * distributed, dtype=torch.float64)
        options = dict(weights=x[:, 0] + 2, grids=[3, 6], optimizer=optimizer, seed=0)
        history = kp.fit(model, x, y, distributed=distributed, **options)
        assert history.processes == 1 + distributed
        results.append(kp.predict(model, x))
for stop in None, lambda history: rank == 1 and len(history.grid) == 4, None:
    torch.manual_seed(rank)
    layers = kp.nn.KANLinear(2, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(), torch.nn.Linear(4, 1)
    model = torch.nn.Sequential(*layers)
    path = None if len(results) == 8 else "c"
    kp.fit(model, x, y, optimizer=kp.Adam(6), checkpoint=path, callback=stop)
    results += [] if stop else [kp.predict(model, x)]
seen = []
def loss(prediction, targets):
    seen.extend(targets[:, 0].tolist() if model.training else [])
    return (prediction - targets).square().mean()
rows = torch.utils.data.TensorDataset(torch.tensor(x[:64]), torch.arange(64.0))
kp.fit(model, torch.utils.data.DataLoader(rows, 16, shuffle=True), loss=loss, optimizer=kp.Adam(1), seed=0)
assert set(sum(Group(rank, 2).all_gather(seen), [])) == set(range(64))
with pytest.raises(ValueError, match="DistributedSampler"):
    kp.fit(model, torch.utils.data.DataLoader(rows, 16, sampler=torch.utils.data.DistributedSampler(rows)))
with pytest.raises(RuntimeError if rank else ZeroDivisionError):
    kp.fit(model, x, y, optimizer=kp.Adam(2), callback=lambda _: 1 / rank and None)
np.save(f"{rank}.npy", results)
"""
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    in_two_processes("-c", script, folder=tmp_path)
    first, second = (np.load(tmp_path / f"{rank}.npy") for rank in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first[::2], first[1::2], rtol=0, atol=1e-8)


def test_only_the_first_process_of_a_command_prints_and_writes(tmp_path):
    command = "-m kanopy images --model mlp --epochs 2 --json s.json --checkpoint c"
    first, second = in_two_processes(*command.split(), folder=tmp_path)
    assert "Test accuracy" in first and not second and {file.name for file in tmp_path.iterdir()} == {"s.json", "c"}


def initialised(initialise, bias=True):
    model = torch.nn.Linear(40, 30, bias)
    initialise(model.weight)
    return model


def tuned(model, rate):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(rate * torch.randn_like(parameter))
    return model


BACKBONE = torch.nn.Sequential(torch.nn.Linear(40, 30), tuned(torch.nn.LayerNorm(30), 0.1))
UNSEEDED = {
    "transformer": lambda: torch.nn.Transformer(16, 2, 1, 1, 32, batch_first=True),
    "xavier": lambda: initialised(torch.nn.init.xavier_uniform_),
    "kaiming": lambda: initialised(torch.nn.init.kaiming_normal_, bias=False),
    "sparse": lambda: initialised(lambda weight: torch.nn.init.sparse_(weight, 0.5)),
    "weight norm": lambda: torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(40, 300)),
    "orthogonal": lambda: torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(40, 30)),
    "lazy": lambda: torch.nn.Sequential(torch.nn.LazyLinear(3), torch.nn.Linear(3, 1)),
    "embedding": lambda: torch.nn.Embedding(50, 20, padding_idx=0),
    "layers": lambda: torch.nn.Sequential(kp.KAN([9, 30, 9]), kp.nn.kanify(torch.nn.Linear(9, 9)), kp.nn.KANGRU(9, 9)),
    "a new head": lambda: torch.nn.Sequential(copy.deepcopy(BACKBONE), torch.nn.Linear(30, 2)),
}


@pytest.mark.parametrize("build", UNSEEDED.values(), ids=UNSEEDED)
def test_two_random_starts_of_one_script_are_the_same_call(build):
    assert all(is_same_start(start_of(build(), None), start_of(build(), None)) for _ in range(5))


@pytest.mark.parametrize("name", ["transformer", "kaiming", "embedding", "a new head"])
@pytest.mark.parametrize("rate", [1e-5, 1e-2, 1])
def test_weights_that_were_tuned_from_others_are_another_call(name, rate):
    start = start_of(model := UNSEEDED[name](), None)
    assert not is_same_start(start_of(tuned(model, rate), None), start)
