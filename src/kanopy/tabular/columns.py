"""What a column holds, and its cells as values of that kind."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from kanopy.tabular.cells import NO_VALUE, CellError, Column, plain, sample
from kanopy.tabular.dates import are_dates, day_comes_first, read_dates
from kanopy.tabular.numbers import Array, are_numbers, decimal_mark, read_numbers, without_units

Kind = Literal["number", "date", "category"]
_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Spelling:
    """How a table writes its values, where that is known. What is usual elsewhere settles a column that is open."""

    decimal: str | None = None
    is_day_first: bool | None = None
    is_point_likely: bool = True  # so that 1.234 needs no more evidence
    usual_decimal: Callable[[], str | None] = lambda: None
    is_day_first_usual: bool | None = None


_UNKNOWN = Spelling()


def is_text(column: Column) -> bool:
    return types.is_object_dtype(column) or isinstance(column.dtype, pd.StringDtype)


def _in_numpy(column: Column) -> Column:
    """Arrow's dtypes answer few of pandas's questions about types."""
    if isinstance(column.dtype, pd.ArrowDtype) or types.infer_dtype(column) == "timedelta":
        return pd.Series(column.astype(object).where(column.notna(), None).to_list(), column.index, name=column.name)
    return column


def _has_dates(column: Column) -> bool:
    return types.infer_dtype(column) in ("date", "datetime", "datetime64", "period")


def kind_of(column: Column) -> Kind:
    """What most of the cells are, so that a few strays do not turn numbers into categories."""
    column = _in_numpy(column)
    if types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column):
        return "number"
    if _has_dates(column):
        return "date"
    if not is_text(column):
        return "category"
    text = sample(column)
    if 2 * are_numbers(sample(without_units(text))).sum() > len(text) or text.str.lower().isin(_TRUTHS).all():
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
    column = without_units(column)
    decimal = spelling.decimal or decimal_mark(column) or spelling.usual_decimal()
    return read_numbers(column, decimal, spelling.is_point_likely)


def as_dates(column: Column, spelling: Spelling = _UNKNOWN) -> Column:
    """By the clock on the wall."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.Series(column.dt.to_timestamp())
    if types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None)
    orders = spelling.is_day_first, day_comes_first(column), spelling.is_day_first_usual
    return read_dates(column, next((each for each in orders if each is not None), None))


def as_labels(column: Column) -> Column:
    """A categorical column of text, in which an empty cell is ""."""
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise ValueError(f"column {column.name!r} holds lists or records, not single values; leave it out") from error
    categories, merged = np.unique(np.array([*map(_label, values.tolist()), ""], object), return_inverse=True)
    return pd.Series(pd.Categorical.from_codes(merged[codes], pd.Index(categories)), column.index, name=column.name)


def without_markers(labels: Column) -> Column:
    """With NA, null and the like as empty cells. Among other codes of two capitals, NA is a region."""
    names = labels.cat.categories
    has_codes = any(len(each) == 2 and each.isupper() and each != "NA" for each in names)
    markers = [each for each in names if each and each.lower() in NO_VALUE and not (has_codes and each == "NA")]
    return labels.cat.remove_categories(markers).fillna("")


def in_one_spelling(labels: Column) -> Column:
    """With Male, male and MALE as the commonest of them. In short or mixed codes, such as Aa and AaBb, case counts."""
    names = pd.Series(labels.value_counts().index.astype(object))
    keys = names.map(plain)
    is_word = names.map(lambda name: len(name) > 2 and (name[1:].islower() or name.isupper() or name.istitle()))
    usual = names.groupby(keys).transform("first").where(is_word.groupby(keys).transform("all"), names)
    return as_labels(labels.map(dict(zip(names, usual, strict=True))))


def _label(value: Any) -> str:
    """One empty cell turns a column of whole numbers into floats, which must not make them other categories."""
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value)) if is_whole else unicodedata.normalize("NFC", str(value).strip())


def as_kind(column: Column, kind: Kind, spelling: Spelling = _UNKNOWN) -> Column:
    column = _in_numpy(column)
    if kind == "number":
        return pd.Series(as_numbers(column, spelling), column.index, name=column.name)
    return as_dates(column, spelling) if kind == "date" else as_labels(column)
