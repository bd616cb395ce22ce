"""What a column holds, and its cells as values of that kind."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from kanopy.tables.cells import NO_VALUE, Column, Notation, distinct, factorized, plain
from kanopy.tables.dates import DATE, as_instants, clocks, read_dates
from kanopy.tables.numbers import SYMBOL, amount, checked_numbers, read_numbers

Kind = Literal["number", "date", "category"]
UNKNOWN = Notation()
_SAMPLE, _FEW = 300, 30  # cells that tell what a column holds; different values that may be a question's answers
_RANGE = re.compile(
    r"(?i)-?[^-]*\d\D{0,8}?((?<!\de)-|\N{EN DASH}| to )\D{0,2}\d[^-]*"
    r"|([<>≤≥]|(under|over|below|above|up to|\w+ than) ).+"
    r"|.*\d.*(\+|(?<![a-z])(more|less|fewer|over|older|under|above|below|plus)\b)\D*"
)


def _in_numpy(column: Column) -> Column:
    """Arrow's dtypes answer few of pandas's questions about types."""
    if isinstance(column.dtype, pd.ArrowDtype) and "dictionary" not in str(column.dtype):
        column = pd.Series(column.astype(object).where(column.notna(), None).to_list(), column.index, name=column.name)
    return column if any(isinstance(cell, str) for cell in column.array[:1]) else column.infer_objects()


def kind_of(column: Column) -> Kind:
    """What most of the cells are, so that a few strays do not turn numbers into categories."""
    column = _in_numpy(column)
    if types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column):
        return "number"
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    if not (types.is_object_dtype(column) or isinstance(column.dtype, pd.StringDtype)):
        return "category"
    order = np.random.default_rng(0).permutation(len(column))
    for rows in order[:_SAMPLE], order:  # all of them only if few are filled
        places, texts = distinct(column.iloc[rows])
        if len(sample := [texts[place] for place in places if texts[place]][:_SAMPLE]) > _SAMPLE // 10:
            break
    if 2 * sum(map(bool, map(DATE.fullmatch, sample))) > len(sample):
        return "date"
    is_few = len(set(sample)) <= min(_FEW, len(sample) / 2)
    texts = distinct(column)[1] if is_few else []
    has_fractions = (amount(text)[0] % 1 > 0 and "%" not in text for text in texts)  # <0.1 among such is a stray
    if len(texts) <= 2 * _FEW and any(map(_RANGE.fullmatch, texts)) and not any(has_fractions):
        return "category"
    units = Counter(unit for point, comma, unit in map(amount, sample) if point == point or comma == comma)
    words = [count for unit, count in units.items() if unit and unit != "s" and not SYMBOL.fullmatch(unit)]
    # Few values or many endings, as in 12A and 3rd, make codes. Else they are units, and must agree.
    has_units = max(words, default=0) >= 0.9 * len(sample) or (len(words) <= 3 and not is_few)
    return (
        "number" if 2 * (units.total() - (0 if has_units else sum(words))) > len(sample) or not sample else "category"
    )


def read_column(
    column: Column, kind: Kind, given: Notation = UNKNOWN, usual: Notation = UNKNOWN
) -> tuple[Column, Notation]:
    """The values, and how they were written. What is `given` overrules the cells, and the `usual` completes them."""
    column = _in_numpy(column)
    if kind == "category":
        return as_labels(column), UNKNOWN
    return (_as_numbers if kind == "number" else _as_dates)(column, given, usual)


def _as_numbers(column: Column, given: Notation, usual: Notation) -> tuple[Column, Notation]:
    """NaN for an empty cell. A truth value is 0 or 1, and a duration is in seconds."""
    if types.is_complex_dtype(column):
        raise ValueError(f"Complex data not supported, but column {column.name!r} holds some")
    column, unit = (column.dt.total_seconds(), "s") if types.is_timedelta64_dtype(column) else (column, None)
    if types.is_numeric_dtype(column):
        values, shown = np.asarray(column.to_numpy(float, na_value=np.nan), np.float64), Notation(unit=unit)
    else:
        values, shown = read_numbers(column, given, usual)
    notation = checked_numbers(column, values, replace(shown, unit=given.unit or shown.unit), usual)
    return pd.Series(values, column.index, name=column.name), notation


def are_serials(column: Column) -> bool:
    """Whether they could be the day numbers of a spreadsheet that has lost its formats, from 1982 to 2064."""
    texts = (str(cell).strip() for cell in column.dropna())
    return bool(column.notna().any()) and all(re.fullmatch(r"([345]\d{4}([.,]\d+)?)?", text) for text in texts)


def _as_dates(column: Column, given: Notation, usual: Notation) -> tuple[Column, Notation]:
    column = pd.Series(column.dt.to_timestamp()) if isinstance(column.dtype, pd.PeriodDtype) else column
    if are_serials(column):
        column = pd.to_datetime(_as_numbers(column, given, UNKNOWN)[0], unit="D", origin="1899-12-30").dt.round("s")
    if not types.is_datetime64_any_dtype(column):
        return as_instants(column, *read_dates(column, given, usual), usual)
    name = getattr(column.dt.tz, "key", getattr(column.dt.tz, "zone", None))  # in zoneinfo, and in pytz
    return as_instants(column, *clocks(column), Notation(zone=name), usual)


def as_labels(column: Column) -> Column:
    """A categorical column of text, in which an empty cell is ""."""
    codes, values = factorized(column)
    categories, merged = np.unique(np.array([*map(_label, values), ""], object), return_inverse=True)
    return pd.Series(pd.Categorical.from_codes(merged[codes], pd.Index(categories)), column.index, name=column.name)


def without_markers(labels: Column) -> Column:
    """With NA, null and the like as empty cells. Among other codes of two capitals, NA is a region."""
    names = labels.cat.categories
    has_codes = any(len(name) == 2 and name.isupper() and name != "NA" for name in names)
    markers = [name for name in names if name and name.lower() in NO_VALUE and not (has_codes and name == "NA")]
    return labels.cat.remove_categories(markers).fillna("")


def in_one_spelling(labels: Column) -> Column:
    """With Male and MALE, or 3 and 3.0, as the commoner. In short or mixed codes, such as Aa and AaBb, case counts."""
    names = pd.Series(labels.value_counts().index.astype(object))
    keys = names.map(lambda name: re.sub(r"^(-?\d+)\.0+$", r"\1", plain(name)))
    has_no_code = names.map(lambda name: len(name) > 2 and (name[1:].islower() or name.isupper() or name.istitle()))
    is_word = has_no_code | ~names.str.contains(r"[^\W\d]")
    usual = names.groupby(keys).transform("first").where(is_word.groupby(keys).transform("all"), names)
    return as_labels(labels.map(dict(zip(names, usual, strict=True))))


def _label(value: Any) -> str:
    """One empty cell turns a column of whole numbers into floats, which must not make them other categories."""
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value)) if is_whole else unicodedata.normalize("NFC", str(value).strip())
