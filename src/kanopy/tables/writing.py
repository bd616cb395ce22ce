"""CSV output."""

import re
from collections.abc import Mapping
from typing import Any, TextIO

import pandas as pd
from pandas.api import types

from kanopy.tables.cells import Column

# Of cells between NULs, one that a spreadsheet would run: it starts like a formula, and is no plain number.
_FORMULA = re.compile(r"\0(?!\s*[+-]?[$€£]?[\d.,' ]*(?:[eE][+-]?\d+)?%?\s*\0)(?:\s*[=+\-@]|[\t\r])")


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
    joined = "\0".join(["", *map(str, cells.tolist()), ""])  # one search is far quicker than one for each cell
    if not _FORMULA.search(joined) and joined.count("\0") == len(cells) + 1:
        return cells
    return cells.map(lambda cell: f"'{cell}" if _FORMULA.match(f"\0{str(cell).replace(chr(0), '?')}\0") else cell)
