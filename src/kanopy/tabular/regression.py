"""A KAN for one numeric column of a table, from the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from kanopy.network import KAN
from kanopy.tabular.tables import Table
from kanopy.training import History, fit, predict

_HELD_OUT = 0.2
_HIDDEN_NODES = 8
_MOST_WEIGHTS = 1500  # beyond which a finer grid is not worth its time
_ROWS_A_WEIGHT = 4


@dataclass(frozen=True)
class TableFit:
    model: KAN
    history: History
    training_rows: int
    held_out_rows: int
    held_out_rmse: float
    mean_rmse: float  # of always predicting the training mean, on the same rows


def fit_table(table: Table, target: str, ignored: Sequence[str] = (), seed: int = 0) -> TableFit:
    """Train on four fifths of the rows, drawn at random, and score once on the rest."""
    names, target, x, y = table.inputs_and_target(target, ignored)
    held_out, train = np.split(np.random.default_rng(seed).permutation(len(x)), [round(_HELD_OUT * len(x))])

    hidden = min(_HIDDEN_NODES, _MOST_WEIGHTS // (9 * len(names))) if len(names) > 1 else 0  # an edge starts with nine
    widths = [len(names), hidden, 1] if hidden > 1 else [len(names), 1]
    model = KAN(widths, seed=seed, dtype=torch.float64, input_names=names, output_names=[target])
    history = fit(model, x[train], y[train], grids=_grids(model, len(train)), knots="quantiles", seed=seed)
    errors = (_rmse(guess - y[held_out]) for guess in (predict(model, x[held_out]), y[train].mean()))
    return TableFit(model, history, len(train), len(held_out), *errors)


def predict_table(model: KAN, table: Table) -> dict[str, NDArray[np.float64]]:
    """New columns for the table. Inputs are found by name or, if the model has no names, taken in order."""
    if not isinstance(model, KAN):
        raise ValueError(f"only a KAN predicts from a table, but the model is a {type(model).__name__}")
    names = model.input_names or list(table.cells.columns)
    if len(names) != model.widths[0]:
        raise ValueError(
            f"the model takes {model.widths[0]} columns and has no names for them, but {table.path} has {len(names)}"
        )
    if (
        not model.input_names
        and names != list(map(str, range(len(names))))
        and pd.to_numeric(pd.Series(names), errors="coerce").notna().all()
    ):
        raise ValueError(f"the first row of {table.path} holds numbers, but it must name the columns")
    outputs = model.output_names or [f"y{number}" for number in range(1, model.widths[-1] + 1)]
    columns = {}
    for name, values in zip(outputs, predict(model, table.numbers(names)).T, strict=True):
        label = f"predicted_{name}"
        while label in table.cells.columns:
            label += "_new"
        columns[label] = values
    return columns


def _grids(model: KAN, rows: int) -> list[int]:
    edges = sum(layer.edge_count for layer in model.layers)
    affordable = min(_MOST_WEIGHTS, rows / _ROWS_A_WEIGHT)
    return [5, *(grid for grid in (10, 20, 40) if edges * (grid + 4) <= affordable)]


def _rmse(errors: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))
