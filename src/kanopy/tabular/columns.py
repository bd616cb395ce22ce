"""What a column holds, and its cells as values of that kind."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from kanopy.tabular.cells import NO_VALUE, CellError, Column, sample
from kanopy.tabular.dates import are_dates, read_dates
from kanopy.tabular.numbers import Array, are_numbers, decimal_mark, read_numbers

Kind = Literal["number", "date", "category"]
_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Spelling:
    """How a table writes its values, where that is known."""

    decimal: str | None = None
    is_day_first: bool | None = None
    is_point_likely: bool = True  # so that 1.234 needs no more evidence
    usual_decimal: Callable[[], str | None] = lambda: None  # of the other columns, for one that leaves it open


_UNKNOWN = Spelling()


def is_text(column: Column) -> bool:
    return types.is_object_dtype(column) or isinstance(column.dtype, pd.StringDtype)


def _has_dates(column: Column) -> bool:
    return types.infer_dtype(column) in ("date", "datetime", "datetime64", "period")


def kind_of(column: Column) -> Kind:
    """What most of the cells are, so that a few strays do not turn numbers into categories."""
    if types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column):
        return "number"
    if _has_dates(column):
        return "date"
    if not is_text(column):
        return "category"
    text = sample(column)
    if 2 * are_numbers(text).sum() > len(text) or text.str.lower().isin(_TRUTHS).all():
        return "number"
    return "date" if 2 * are_dates(text).sum() > len(text) else "category"


def as_numbers(column: Column, spelling: Spelling = _UNKNOWN) -> Array:
    """NaN for an empty cell. A truth value is 0 or 1, and a duration is in seconds."""
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if types.is_complex_dtype(column):
        raise ValueError(f"Complex data not supported, but column {column.name!r} holds some")
    if types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        if np.isinf(values).any():
            raise CellError.at_first(column[np.isinf(values)], "is not a finite number")
        return values
    if types.is_object_dtype(column) and types.infer_dtype(column).startswith("mixed"):
        for cell in column.dropna():
            if not isinstance(cell, str | Number):
                float(cell)  # for Python's own error on something that is neither text nor a number
    column = column if is_text(column) else column.astype(object).where(column.notna()).map(str, "ignore")
    if sample(column).str.lower().isin(_TRUTHS).any():
        column = column.astype("string").str.strip().str.lower().replace(_TRUTHS)
    decimal = spelling.decimal or decimal_mark(column) or spelling.usual_decimal()
    return read_numbers(column, decimal, spelling.is_point_likely)


def as_dates(column: Column, spelling: Spelling = _UNKNOWN) -> Column:
    """By the clock on the wall."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.Series(column.dt.to_timestamp())
    if types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None)
    return read_dates(column, spelling.is_day_first)


def as_labels(column: Column) -> Column:
    """A categorical column of text, in which an empty cell is ""."""
    codes, values = pd.factorize(column)
    labels = [_label(each) for each in values.tolist()]
    has_codes = any(len(each) == 2 and each.isupper() and each != "NA" for each in labels)  # NA is then a region
    labels = ["" if each.lower() in NO_VALUE and not (has_codes and each == "NA") else each for each in labels]
    categories, merged = np.unique(np.array([*labels, ""], object), return_inverse=True)
    return pd.Series(pd.Categorical.from_codes(merged[codes], pd.Index(categories)), column.index, name=column.name)


def _label(value: Any) -> str:
    """One empty cell turns a column of whole numbers into floats, which must not make them other categories."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def as_kind(column: Column, kind: Kind, spelling: Spelling = _UNKNOWN) -> Column:
    if kind == "number":
        return pd.Series(as_numbers(column, spelling), column.index, name=column.name)
    return as_dates(column, spelling) if kind == "date" else as_labels(column)
