"""What each input does to the predictions."""

from dataclasses import dataclass
from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kanopy.arrays import Array
from kanopy.tables.cells import Column
from kanopy.tables.dates import clocks
from kanopy.tabular.predictors import Predictor

_POINTS, _CATEGORIES = 48, 12
_TAIL = 0.005  # of the rows at each end, left out so that an outlier does not squeeze the rest


@dataclass(frozen=True)
class Effect:
    """Partial dependence: the mean prediction over some rows, with this input set to each point in turn."""

    column: Column  # the data, for its distribution
    points: NDArray[Any]
    is_discrete: bool
    mean: Array  # (points, outputs)
    band: Array  # (2, points, outputs): between which four fifths of the rows' own curves run, each moved to the mean


def _points(column: Column) -> tuple[Any, bool]:
    if column.dtype == "category":
        return column.value_counts().loc[lambda counts: counts > 0].index[:_CATEGORIES].to_numpy(object), True
    values = np.sort(column.dropna().unique())
    if len(values) <= 2:
        return values, True
    ends = column.quantile([_TAIL, 1 - _TAIL], interpolation="nearest")
    low, high = ends if ends.is_unique else column.agg(["min", "max"])
    if len(values) <= _POINTS:  # the model has learned nothing in between
        return values[(values >= low) & (values <= high)], False
    if column.dtype.kind == "M":
        precision = "D" if (column.dt.hour == 0).all() else "s"
        return pd.date_range(pd.Timestamp(low), pd.Timestamp(high), 8 * _POINTS).round(precision).to_numpy(), False
    return np.linspace(low, high, _POINTS), False


def effect_of(predictor: Predictor, column: Column, rows: pd.DataFrame) -> Effect | None:
    zone = None
    if column.dtype != "category" and column.dtype.kind in "MO":  # drawn by the wall clock, at the commonest offset
        column, offsets = clocks(column)
        zone = timezone(offsets.mode()[0].to_pytimedelta()) if offsets.notna().any() else None
    points, is_discrete = _points(column)
    if len(points) < 2:
        return None
    varied = rows.iloc[np.tile(np.arange(len(rows)), len(points))].copy()
    values = pd.Series(np.repeat(points, len(rows)), varied.index).astype(column.dtype)
    varied[column.name] = (values.dt.tz_localize(zone) if zone else values).array
    curves = predictor.outputs(varied).reshape(len(points), len(rows), -1)
    centred = curves - curves.mean(0) + curves.mean((0, 1))
    return Effect(column, points, is_discrete, curves.mean(1), np.quantile(centred, [0.1, 0.9], axis=1))
