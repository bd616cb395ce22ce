"""Choosing among random starts.

A narrow KAN can settle on a wrong shape, such as x**2 - y**2 where x**2 + y**2 is needed, and no later step undoes it.
A few cheap steps tell such a start from a good one.
"""

import copy
import zlib
from typing import Any

import torch

from kanopy.network import KAN, move_knots
from kanopy.training.objective.data import Rows
from kanopy.training.objective.smoothing import Smoothing
from kanopy.training.objective.task import Task, flat_weights
from kanopy.training.optimizers.levenberg_marquardt import LevenbergMarquardt

_STARTS = 5
_STEPS = 10
_ROWS = 1000
_GOOD_ENOUGH = 0.003  # of the targets' variance left unexplained
_MAX_EDGES = 32  # with more, there are so many ways down that the start hardly matters


def choose_start(model: KAN, task: Task, grid: int | None, placement: str) -> None:
    """Try the model's own weights and, if they do badly, others. Leave the most promising in the model."""
    edges = sum(layer.edge_count for layer in model.layers)
    is_linear = len(model.layers) == 1 and not model.arities[0]
    is_trained = all(parameter.requires_grad for parameter in model.parameters())
    if is_linear or edges > _MAX_EDGES or model.is_edited or not is_trained:
        return
    # Seeded by the weights, so that the model's own seed decides everything.
    generator = torch.Generator().manual_seed(zlib.crc32(flat_weights(task.parameters()).cpu().numpy().tobytes()))
    rows: Rows = task.data.sample()
    if len(rows) > _ROWS:
        rows = rows.select(torch.randint(len(rows), (_ROWS,), generator=generator))
    candidates, group = [copy.deepcopy(model) for _ in range(_STARTS)], task.group
    for layer in (layer for candidate in candidates[1:] for layer in candidate.layers):
        layer.reset_parameters(generator)

    def tried(candidate: KAN) -> tuple[float, dict[str, Any]]:
        move_knots(candidate, rows.inputs[0], grid, placement, None)
        trial = type(task)(candidate, rows, task.loss, Smoothing(candidate, task.smoothing.strength, len(rows)))
        trial.smoothing.follow_knots(len(rows))
        *_, last = LevenbergMarquardt(_STEPS).run(trial, True)
        return last.score.normalised, candidate.cpu().state_dict()

    results: list[tuple[float, dict[str, Any]]] = []
    for start in range(group.rank, _STARTS + group.rank, group.size):  # each process tries one at a time
        results += filter(None, group.all_gather(tried(candidates[start]) if start < _STARTS else None))
        if good := [result for result in results if result[0] < _GOOD_ENOUGH]:
            results = good[:1]
            break
    model.load_state_dict(min(results, key=lambda result: result[0])[1])
