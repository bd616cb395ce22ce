"""How a checkpoint knows its own fit: by settings where they can be read, and else by values on a few rows."""

import inspect
import re
import zlib
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from kanopy.training.objective.data import Batch
from kanopy.training.objective.task import Optimizer, Task
from kanopy.training.runtime.seeding import seeded

_ROWS, _NUMBERS = 64, 1 << 14  # the most rows to compare on, and about the most outputs


def described(value: Any) -> str:
    """The same in every process. Lambdas all have one name, so a function's code counts too."""
    code = getattr(value, "__code__", None)
    body = f" {zlib.crc32(code.co_code + described((code.co_consts, code.co_names)).encode())}" if code else ""
    return re.sub(r" at 0x\w+", "", repr(value)) + body


def with_captures(value: Any, depth: int = 3) -> str:
    """`described`, with all else that a function reads. For a schedule, which may have state and so is not called."""
    if inspect.isfunction(value):
        names = inspect.getclosurevars(value)
        parts = [*names.nonlocals.values(), *names.globals.values(), value.__defaults__, value.__kwdefaults__]
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    else:
        is_opaque = inspect.isclass(value) or isinstance(value, Module)
        parts = [] if is_opaque else list(getattr(value, "__dict__", {}).values())
    inner = [with_captures(part, depth - 1) for part in parts if depth and not inspect.ismodule(part)]
    return described(value) + (f" on {zlib.crc32(repr(inner).encode())}" if inner else "")


def schedule_of(method: Optimizer) -> list[str]:
    """An optimiser's settings that are functions."""
    return [with_captures(setting) for setting in vars(method).values() if callable(setting)]


def structure_of(model: Module) -> int:
    kinds = [(parameter.requires_grad, parameter.dtype) for parameter in model.parameters()]
    settings = (item for module in model.modules() for item in sorted(vars(module).items()))
    # Such as a rate of dropout, which no value in evaluation mode would show.
    numbers = [value for name, value in settings if type(value) in (int, float) and not name.startswith("_")]
    return zlib.crc32(described([model, kinds, numbers]).encode())


def _sample(task: Task) -> Batch:
    """Rows from the lowest target to the highest."""
    rows = task.data.sample()
    order = rows.targets.cpu().reshape(len(rows), -1).sum(1).argsort(stable=True)
    count = min(max(_NUMBERS // rows.batch(slice(2)).through(task.model)[0].numel(), 2), _ROWS, len(rows))
    return rows.batch(order[torch.linspace(0, len(rows) - 1, count, dtype=torch.float64).long()])


def _losses(task: Task, outputs: Tensor, targets: Tensor) -> list[Tensor]:
    """Against each row's own target and against the opposite row's, so on errors both small and large."""
    with torch.enable_grad():  # the loss may differentiate the model itself
        return [task.loss.reported(prediction, targets).detach() for prediction in (outputs, outputs.flip(0))]


@torch.no_grad()
def values(task: Task) -> list[Tensor]:
    with seeded(0, task.data.feeder.device):
        batch = _sample(task)
        outputs = batch.through(task.model)
        return [outputs, *_losses(task, outputs, batch.targets)]


@torch.no_grad()
def what_differs(task: Task, saved: list[Tensor]) -> str | None:
    """Between the present model and loss, and the `values` that were saved with the same weights."""
    with seeded(0, task.data.feeder.device):
        batch = _sample(task)
        outputs = batch.through(task.model)
        if not _agree(outputs, saved[0], 1e-3):  # another processor rounds differently
            return "another model, which gives other outputs with the same weights"
        losses = _losses(task, saved[0].to(outputs), batch.targets)
    is_same = all(_agree(ours, theirs, 1e-5) for ours, theirs in zip(losses, saved[1:], strict=True))
    return None if is_same else "a fit with other loss, which gives other values"


def _agree(ours: Tensor, saved: Tensor, tolerance: float) -> bool:
    size = saved.nan_to_num(0, 0, 0).abs().max().item()
    return ours.shape == saved.shape and torch.allclose(ours.cpu().to(saved), saved, 0, tolerance * size, True)
