"""Choosing among random starts.

A narrow KAN can settle on a wrong shape, such as x**2 - y**2 where x**2 + y**2 is needed, and no later step undoes it.
A few cheap steps tell such a start from a good one.
"""

import copy
import zlib
from collections import deque

import torch

from kanopy.network import KAN, move_knots
from kanopy.training.data import Rows
from kanopy.training.levenberg_marquardt import LevenbergMarquardt
from kanopy.training.smoothing import Smoothing
from kanopy.training.task import Task, flat_weights

_STARTS = 5
_STEPS = 10
_ROWS = 1000
_GOOD_ENOUGH = 0.003  # of the targets' variance left unexplained
_MOST_EDGES = 32  # with more, there are so many ways down that the start hardly matters


def choose_start(model: KAN, task: Task, grid: int | None, placement: str) -> None:
    """Try the model's own weights and, if they do badly, others. Leave the most promising in the model."""
    edges = sum(layer.edge_count for layer in model.layers)
    is_linear = len(model.layers) == 1 and not model.arities[0]
    if (
        is_linear
        or edges > _MOST_EDGES
        or model.is_edited
        or not all(each.requires_grad for each in model.parameters())
    ):
        return
    # Seeded by the weights, so that the model's own seed decides everything.
    generator = torch.Generator().manual_seed(zlib.crc32(flat_weights(task.parameters()).cpu().numpy().tobytes()))
    rows: Rows = task.data.survey()
    if len(rows) > _ROWS:
        rows = rows.select(torch.randint(len(rows), (_ROWS,), generator=generator))
    results = []
    for start in range(_STARTS):
        candidate = copy.deepcopy(model)
        for layer in candidate.layers if start else ():
            layer.reset_parameters(generator)
        move_knots(candidate, rows.inputs[0], grid, placement, None)
        trial = Task(candidate, rows, task.loss, Smoothing(candidate, task.smoothing.strength, len(rows)))
        trial.smoothing.follow_knots(len(rows))
        results.append((deque(LevenbergMarquardt(_STEPS).run(trial, True), maxlen=1)[0].score.balanced, candidate))
        if results[-1][0] < _GOOD_ENOUGH:
            break
    model.load_state_dict(min(results, key=lambda result: result[0])[1].state_dict())
