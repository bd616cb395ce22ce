"""A table's columns as the numbers that a network takes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, RobustScaler, StandardScaler

Array = NDArray[np.float64]
MAX_CATEGORIES = 64  # of one column, each with an input of its own; rarer ones share one
_SAMPLE_ROWS = 100_000  # from which the scalings are learned
_CYCLES = (365.2425, 7.0, 1.0)  # in days
_FARTHEST = 1e15  # from the median, in spreads; asinh brings that to 35


def kind_of(column: "pd.Series[Any]") -> str:
    """One of "number", "date" and "category". A few stray cells do not turn numbers into categories."""
    if types.is_datetime64_any_dtype(column) or types.infer_dtype(column) in ("date", "datetime"):
        return "date"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column):
        return "number"
    cells = column.dropna().iloc[:_SAMPLE_ROWS]
    return "category" if pd.to_numeric(cells, errors="coerce").notna().sum() < 0.8 * len(cells) else "number"


def _numbers(column: "pd.Series[Any]") -> Array:
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    for row in np.flatnonzero(~np.isfinite(values) & column.notna().to_numpy()).tolist():
        cell = column.iloc[row]
        if not isinstance(cell, str):
            float(cell)  # for Python's own error on something that is neither text nor a number
        if str(cell).strip():
            raise ValueError(f"column {column.name!r} holds numbers, but row {column.index[row]} has {cell!r}")
    return values


def _days(column: "pd.Series[Any]") -> Array:
    """Since 1970, by the clock on the wall."""
    if kind_of(column) != "date" and column.notna().any():
        raise ValueError(f"column {column.name!r} must hold dates, but has dtype {column.dtype}")
    dates = pd.to_datetime(column).dt.tz_localize(None)
    return np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1), np.float64)


def _labels(frame: pd.DataFrame) -> NDArray[Any]:
    return frame.astype(object).where(frame.notna(), "").astype(str).to_numpy(object)


def _squash(values: Array) -> Array:
    return np.arcsinh(values.clip(-_FARTHEST, _FARTHEST))


class Features:
    """Numbers are centred, and their tails drawn in smoothly. An empty cell takes the median, and raises a flag.

    A date is a number of days, with its place in each cycle that the dates span twice. A category is one-hot.

    Attributes:
        sources: for each feature, the position of its column.
    """

    def __init__(self, frame: pd.DataFrame, generator: np.random.Generator) -> None:
        frame = frame.iloc[np.sort(generator.permutation(len(frame))[:_SAMPLE_ROWS])]
        self.kinds = [kind_of(column) for _, column in frame.items()]
        self._cycles: dict[int, list[float]] = {}
        for place in self._places("date"):
            days = np.unique(np.nan_to_num(_days(frame.iloc[:, place]), nan=np.inf))
            days = days[np.isfinite(days)]
            self._cycles[place] = [
                each for each in _CYCLES if len(days) > 1 and 2 * np.diff(days).min() < each < np.ptp(days) / 2
            ]
        numbers, self.sources = self._numbers(frame)
        if self.sources:
            imputer = SimpleImputer(strategy="median", keep_empty_features=True)
            # The first scaling gives a spread to a column that is mostly one value, which the second cannot.
            scalers = StandardScaler(), RobustScaler(quantile_range=(16, 84), unit_variance=True)
            self._scaling = make_pipeline(imputer, *scalers, FunctionTransformer(_squash), StandardScaler()).fit(
                numbers
            )
            self._flags = MissingIndicator(error_on_new=False).fit(numbers)
            self.sources += [self.sources[each] for each in self._flags.features_]
        if places := self._places("category"):
            encoder = OneHotEncoder(
                max_categories=MAX_CATEGORIES, handle_unknown="infrequent_if_exist", sparse_output=False
            )
            self._encoder = encoder.fit(_labels(frame.iloc[:, places]))
            counts = [min(len(each), MAX_CATEGORIES) for each in encoder.categories_]
            self.sources += np.repeat(places, counts).tolist()

    def _places(self, *kinds: str) -> list[int]:
        return [place for place, kind in enumerate(self.kinds) if kind in kinds]

    def _numbers(self, frame: pd.DataFrame) -> tuple[Array, list[int]]:
        columns = [(_numbers(frame.iloc[:, place]), place) for place in self._places("number")]
        for place, cycles in self._cycles.items():
            days = _days(frame.iloc[:, place])
            waves = (wave(2 * np.pi * days / cycle) for cycle in cycles for wave in (np.sin, np.cos))
            columns += [(each, place) for each in (days, *waves)]
        return np.reshape([values for values, _ in columns], (len(columns), len(frame))).T, [
            place for _, place in columns
        ]

    def __call__(self, frame: pd.DataFrame) -> Array:
        numbers, sources = self._numbers(frame)
        parts: list[Any] = []
        if sources:
            parts += self._scaling.transform(numbers), np.isnan(numbers[:, self._flags.features_])
        if places := self._places("category"):
            parts.append(self._encoder.transform(_labels(frame.iloc[:, places])))
        return np.concatenate(parts, axis=1, dtype=np.float64)
