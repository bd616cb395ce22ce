"""`fit`: checks everything, chooses an optimiser, and runs it stage by stage."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from os import PathLike
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.data import DataLoader, DistributedSampler

from kanopy.checks import non_negative, one_of, whole_number
from kanopy.network import PLACEMENTS, checked_grids
from kanopy.nn import EdgeLayer
from kanopy.training.dispatch import interface_of
from kanopy.training.monitoring.checkpoint import Checkpoint
from kanopy.training.monitoring.history import History
from kanopy.training.monitoring.identity import schedule_of
from kanopy.training.monitoring.monitor import Callback, EarlyStopping, Monitor, copy_state
from kanopy.training.monitoring.progress import progress_bar
from kanopy.training.monitoring.starting_weights import chosen_seed
from kanopy.training.objective.abilities import GivesJacobian, HasKnots
from kanopy.training.objective.data import Data, Rows, hold_out, read_data
from kanopy.training.objective.feeder import Feeder
from kanopy.training.objective.losses import Loss, choose_loss
from kanopy.training.objective.smoothing import Smoothing
from kanopy.training.objective.sparsity import Sparsity
from kanopy.training.objective.task import Optimizer, Task, probe
from kanopy.training.optimizers.choice import can_interpolate, choose_optimizer
from kanopy.training.runtime.modes import in_mode
from kanopy.training.runtime.processes import ALONE, Group, join
from kanopy.training.runtime.seeding import global_generators, seeded
from kanopy.training.stages import train, working_precision


def fit(
    model: Module,
    x: Any,
    y: Any = None,
    *,
    validation: Any = None,
    weights: Any = None,
    loss: str | Loss | Callable[[Tensor, Tensor], Tensor] = "auto",
    optimizer: str | Optimizer | Callable[..., torch.optim.Optimizer] = "auto",
    grids: Sequence[int] | None = None,
    knots: str = "auto",
    smoothing: float | str = "auto",
    sparsity: float = 0.0,
    adapt: bool = True,
    patience: int | EarlyStopping | None = 20,
    callback: Callback | None = None,
    progress: bool | None = None,
    seed: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    distributed: bool = True,
) -> History:
    """Train a model in place. Ctrl-C ends the fit and leaves the best model so far.

    Args:
        x: an array or tensor in raw units, a tuple of them for a model with several inputs, or a DataLoader of
            (input, ..., target).
        y: the targets, shaped like the outputs, or class numbers. (rows,) and (rows, 1) are the same.
        validation: (x, y), (x, y, weights) or a DataLoader. The model with the lowest validation loss is kept. Without
            it, a `KAN` that L-BFGS or Adam could make memorise its rows holds a tenth of them out for this.
        weights: a relative weight for each row, or a mask of those that count, such as a graph's training nodes.
        loss: "mse", "cross_entropy", or a function of (prediction, targets) that gives the mean loss or one for each
            row. "auto" takes cross-entropy for one whole number a row against several outputs, and for booleans.
        optimizer: "lm", "lbfgs", "adam", or a `LevenbergMarquardt`, `LBFGS` or `Adam` with settings. "auto" takes the
            first of these that suits the problem and its size. For any of torch's, pass a function from the parameters
            to it, or a `TorchOptimizer`.
        grids: numbers of intervals to train a `KAN` on, one after another. Without it, only a first fit moves knots.
        knots: where they go: "auto", "range", "quantiles" or "error", as in `refine`.
        smoothing: the weight of the curves' mean squared curvature, beside a loss of order one. "auto" sets it from
            the data for a `KAN`, and is 0 for other modules.
        sparsity: the weight of a penalty that drives needless edges to nothing, before `prune`. Try 1e-3.
        adapt: False leaves scalings and knots alone, and makes the automatic smoothing 0. Levenberg-Marquardt then
            changes one layer of B-splines only near the new rows, as continual learning needs.
        patience: leave a grid after this many steps without a lower validation loss. None turns early stopping off,
            and keeps the last weights.
        callback: called with the history after each step. It ends the fit by returning True.
        progress: whether to draw a bar on standard error; by default, if that is a terminal.
        seed: for shuffling and dropout, in place of torch's global generator.
        checkpoint: a file in which the fit saves its progress. The same call then goes on from there.
        distributed: whether to share the rows with the other processes, under torchrun or in a process group.

    >>> from kanopy import KAN
    >>> x = torch.linspace(0, 10, 200)
    >>> history = fit(KAN([1, 1], seed=0), x, x.sin(), grids=[5, 20])
    >>> history.status, history.train_loss[-1] < 1e-7
    ('converged', True)
    """
    interface = interface_of(model)
    feeder, knots = interface.feeder(model), one_of("knots", knots, PLACEMENTS)
    stopping = patience if patience is None or isinstance(patience, EarlyStopping) else EarlyStopping(patience)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the history, but got {callback!r}")
    automatic = None if adapt and issubclass(interface.task, GivesJacobian) else 0.0
    strength = automatic if smoothing == "auto" else non_negative("smoothing, if not 'auto',", smoothing)

    group = join(feeder.device) if distributed else ALONE
    group.broadcast_state(model)

    global_seed, loaders = chosen_seed(), [source for source in (x, validation) if isinstance(source, DataLoader)]
    with ExitStack() as stack, torch.enable_grad():
        generators = _seeded(stack, seed, feeder, group, has_own_draws=callable(loss) or bool(loaders))
        stack.enter_context(in_mode(model, training=False))
        generators += [generator for loader in loaders for generator in _own_generators(loader)]
        store = None if checkpoint is None else Checkpoint(checkpoint, model, group, generators, global_seed)
        stack.enter_context(store or nullcontext())
        data, held_out = read_data(feeder, x, y, weights), _read_validation(feeder, validation)
        is_weighted = any(isinstance(rows, Rows) and rows.weights is not None for rows in (data, held_out))
        criterion = _checked_loss(loss, data, held_out, needs_rows=is_weighted or knots == "error")
        task = interface.task(model, data, criterion, Smoothing(model, strength, len(data)), None, group, adapt)
        grids = _checked_grids(task, grids, knots)
        method = choose_optimizer(optimizer, task, grids)
        _check_same_data(group, data, loaders)
        if store:
            store.identify(data=group.all_gather(data.checksum()))
            store.identify(validation=group.all_gather(held_out and held_out.checksum()))
            store.identify(optimizer=method, schedule=schedule_of(method), loss=loss)
            store.identify(grids=grids, knots=knots, smoothing=strength, sparsity=sparsity)
            store.identify(adapt=adapt, patience=patience, seed=seed)
        if held_out is None and patience is not None and can_interpolate(task, method, grids):
            data, held_out = hold_out(data.sample())
            task.data, task.smoothing = data, Smoothing(model, strength, len(data))
        task.generator = generators[0]
        if non_negative("sparsity", sparsity):
            task.sparsity = Sparsity(model, data, float(sparsity))
        history = History(method.name, criterion.name, processes=group.size)
        progress = False if group.rank else progress
        with _undone_if_refused(task, history), working_precision(task, method), progress_bar(progress) as callbacks:
            monitor = Monitor(task, history, held_out, stopping, [*callbacks, *([callback] if callback else [])], store)
            try:
                history.status = train(task, method, monitor, grids, knots)
            except KeyboardInterrupt:
                history.status = "interrupted"
            finally:
                monitor.finish()
                model.zero_grad()
    for layer in (module for module in model.modules() if isinstance(module, EdgeLayer)):
        layer.basis.train(layer.training)  # a new grid is a new module
    feeder.learn_names(x)
    return history


@contextmanager
def _undone_if_refused(task: Task, history: History) -> Iterator[None]:
    """Some faults, such as a loss with no gradient, show only in the first step. By then the scalings may be new."""
    state = copy_state(task.model) if isinstance(task, HasKnots) else None
    try:
        yield
    except Exception:
        if state is not None and len(history.train_loss) < 2:
            task.model.load_state_dict(state)
        raise


def _check_same_data(group: Group, data: Data, loaders: list[DataLoader[Any]]) -> None:
    if group.size == 1:
        return
    samplers = [
        sampler for loader in loaders for sampler in (loader.sampler, getattr(loader.batch_sampler, "sampler", None))
    ]
    if any(isinstance(sampler, DistributedSampler) for sampler in samplers):
        raise ValueError("fit shares out each batch itself, so with a DistributedSampler it would skip most rows")
    # Each process's loader may rightly have an order of its own.
    if len(set(group.all_gather((len(data), data.checksum() if isinstance(data, Rows) else data.batch_count(0))))) > 1:
        raise ValueError("every process must pass the same data, and fit shares it out; or pass distributed=False")


def _checked_loss(loss: Any, data: Data, held_out: Data | None, needs_rows: bool) -> Loss:
    criterion = choose_loss(loss, probe(data), data.sample().targets, needs_rows)
    for name, rows in ("y", data), ("validation y", held_out):
        if rows is not None:
            criterion.check(probe(rows), rows.sample().targets, name)
    return criterion


def _checked_grids(task: Task, grids: Any, knots: str) -> list[int]:
    if grids is None and knots == "auto":
        return []
    setting = f"knots={knots!r}" if grids is None else "grids"
    if not task.adapts:
        raise ValueError(f"{setting} moves knots, which adapt=False forbids")
    if not isinstance(task, HasKnots) or not task.layers_with_knots():
        raise ValueError(f"{setting} needs a kanopy.KAN with a layer that has knots and is not frozen")
    if grids is None:
        if not task.is_first_fit:
            raise ValueError(f"only a first fit moves knots by itself: give grids as well as {setting}")
        return []
    return checked_grids(grids)


def _read_validation(feeder: Feeder, validation: Any) -> Data | None:
    if validation is None:
        return None
    if isinstance(validation, DataLoader):
        validation = validation, None
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError(
            f"validation must be a pair (x, y), (x, y, weights) or a DataLoader, but got a {type(validation).__name__}"
        )
    x, y, weights = (*validation, None)[:3]
    return read_data(feeder, x, y, weights, "validation ")


def _seeded(
    stack: ExitStack, seed: int | None, feeder: Feeder, group: Group, has_own_draws: bool
) -> list[torch.Generator]:
    """The generators that the fit draws from. The first shuffles the rows."""
    if seed is None:
        return global_generators(feeder.device)
    own = torch.Generator().manual_seed(seed := whole_number("seed", seed, 0) + group.rank)
    if not (feeder.draws_globally or has_own_draws):  # so that such fits can run side by side in threads
        return [own]
    stack.enter_context(seeded(seed, feeder.device))
    return [own, *global_generators(feeder.device)]


def _own_generators(loader: DataLoader[Any]) -> list[torch.Generator]:
    owners = loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None)
    return [generator for owner in owners if (generator := getattr(owner, "generator", None)) is not None]
