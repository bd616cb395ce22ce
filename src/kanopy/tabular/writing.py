"""CSV output."""

import re
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np
import pandas as pd
from pandas.api import types

from kanopy.tabular.cells import Column

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"\s*[+-]?[$€£]?[\d.,' ]*(?:[eE][+-]?\d+)?%?\s*")


def write_csv(columns: Mapping[Any, Any], stream: TextIO, decimal: str | None = None) -> None:
    """Write named columns of text or numbers. A spreadsheet will run none of the cells as a formula."""
    frame = pd.DataFrame({name: _defused(cells) for name, cells in pd.DataFrame(dict(columns), copy=False).items()})
    names = _defused(pd.Series(frame.columns, dtype=str)).to_list()
    separator = ";" if decimal == "," else ","  # as a spreadsheet with decimal commas expects
    frame.to_csv(stream, sep=separator, header=names, index=False, decimal=decimal or ".", lineterminator="\n")


def _defused(cells: Column) -> Column:
    if types.is_numeric_dtype(cells) or types.is_datetime64_any_dtype(cells):
        return cells
    if types.is_timedelta64_dtype(cells):
        return cells.map(str, "ignore")  # pandas would drop the clock from whole days, and "2 days" reads as 2
    values = cells.to_numpy(object, copy=True)
    initials = np.fromiter(map(str, values), "U1", len(values))  # these clear most cells far faster than a pattern
    for row in np.flatnonzero(np.isin(initials, list("=+-@")) | np.strings.isspace(initials)).tolist():
        if not _PLAIN_NUMBER.fullmatch(text := str(values[row])) and _FORMULA.match(text):
            values[row] = "'" + text
    return pd.Series(values, cells.index, object)
