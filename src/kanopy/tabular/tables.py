"""Reading and writing delimited text."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MIN_ROWS, MAX_COLUMNS = 10, 2000
_SEPARATORS = "\t;,|"
_NAMES_SHOWN = 12


class Columns(NamedTuple):
    names: list[str]
    target: str
    x: NDArray[np.float64]
    y: NDArray[np.float64]  # (rows, 1)


@dataclass(frozen=True)
class Table:
    """A file's cells as they were written, indexed by their row in the file."""

    path: Path
    cells: pd.DataFrame
    decimal: str

    def find(self, name: str) -> str:
        """The column with this name, or the only one that differs from it in nothing but case and spacing."""
        names = list(self.cells.columns)
        matches = [name] if name in names else [each for each in names if _plain(each) == _plain(name)]
        if len(matches) > 1:
            raise ValueError(f"{self.path} has several columns that could be {name!r}: {', '.join(map(repr, matches))}")
        if not matches:
            shown = ", ".join(map(repr, names[:_NAMES_SHOWN])) + (", ..." if len(names) > _NAMES_SHOWN else "")
            raise ValueError(f"{self.path} has no column {name!r}; its first row names {shown}")
        return matches[0]

    def numbers(self, names: Sequence[str]) -> NDArray[np.float64]:
        return np.stack([self._column(self.find(name)) for name in names], axis=1)

    def inputs_and_target(self, target: str, ignored: Sequence[str] = ()) -> Columns:
        target = self.find(target)
        left_out = {target, "", *map(self.find, ignored)}  # a nameless column is the row numbers of pandas and R
        names = [name for name in self.cells.columns if name not in left_out]
        if not names:
            raise ValueError(f"{self.path} has no column to predict {target!r} from")
        if len(self.cells) < MIN_ROWS:
            raise ValueError(f"a fit needs at least {MIN_ROWS} rows, but {self.path} has {len(self.cells)}")
        return Columns(names, target, self.numbers(names), self.numbers([target]))

    def _column(self, name: str) -> NDArray[np.float64]:
        cells = self.cells[name]
        values = _parse(cells, self.decimal)
        faults = np.flatnonzero(~np.isfinite(values))
        if not len(faults):
            return values
        cell, other = cells.iloc[faults[0]], "," if self.decimal == "." else "."
        place = f"{self.path}, row {cells.index[faults[0]]}, column {name!r}"
        if not cell.strip():
            raise ValueError(f"{place} is empty; every cell in use must hold a number")
        advice = "" if np.isfinite(values).any() else "; --ignore leaves a column out of a fit"
        if np.isfinite(_parse(pd.Series([cell]), other)).all():
            advice = f"; if {other!r} marks its decimals, pass --decimal {other}"
        raise ValueError(f"{place}: {cell[:40]!r} is not a finite number{advice}")


def read_table(path: Path, decimal: str = ".", encoding: str = "utf-8") -> Table:
    """Read a table with one row of names. Empty rows and nameless empty columns are dropped."""
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text; save it as UTF-8 CSV, or pass --encoding") from error
    except LookupError as error:
        raise ValueError(f"{encoding!r} is not the name of a text encoding") from error
    filled = ((number, line) for number, line in enumerate(StringIO(text)) if line.strip(_SEPARATORS + ' "\n'))
    opening = dict(islice(filled, 2))
    if not opening:
        raise ValueError(f"{path} is empty")
    try:
        separator, skipped = _separator(path, list(opening.values())), min(opening)
        options: Any = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        cells = pd.read_csv(StringIO(text), sep=separator, header=None, skiprows=skipped, **options)
        table = Table(path, _with_names(path, cells.set_axis(cells.index + skipped + 1)), decimal)
        if (table.cells.iloc[:, -1] == "").any():
            _check_short_rows(table, text, separator, skipped)
    except (pd.errors.ParserError, csv.Error) as error:
        detail = str(error).split("error: ")[-1].strip()
        raise ValueError(f"{path} is not a table with one row of names above rows of equal length: {detail}") from error
    return table


def _separator(path: Path, lines: list[str]) -> str:
    """The character that splits the names, and the first row alike."""
    counts = {each: [len(next(csv.reader([line], delimiter=each))) for line in lines] for each in _SEPARATORS}
    separator = max(
        counts, key=lambda each: (counts[each][0] == counts[each][-1] > 1, counts[each][0] > 1, counts[each][-1])
    )
    if counts[separator][0] > MAX_COLUMNS:
        raise ValueError(f"{path} has {counts[separator][0]} columns; the limit is {MAX_COLUMNS}")
    return separator


def _check_short_rows(table: Table, text: str, separator: str, skipped: int) -> None:
    """pandas fills a short row at its end, though the cell that is missing may be any of them."""
    rows = list(csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True))
    needed = max(index for index, name in enumerate(rows[skipped], 1) if name.strip())
    for number in table.cells.index:
        if len(rows[number - 1]) < needed:
            raise csv.Error(f"row {number} has {len(rows[number - 1])} cells, not {needed}")


def _with_names(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    filled = cells.apply(lambda column: column.str.strip() != "")
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    names = pd.Index(cells.iloc[0].str.strip().to_list())
    if names.has_duplicates:
        repeated = names[names.duplicated()][0]
        fault = f"names two columns {repeated!r}" if repeated else "leaves several columns without a name"
        raise ValueError(f"the first row of {path} {fault}; it must hold the columns' names")
    return cells.iloc[1:].set_axis(names, axis=1)


def write_csv(columns: Mapping[Any, Any], stream: TextIO, decimal: str = ".") -> None:
    """Write named columns of text or numbers. A spreadsheet will run none of the cells as a formula."""

    def as_text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
        if pd.api.types.is_numeric_dtype(cells):
            return cells
        suspects = cells[cells.str.match(r"\s*[=+\-@]|[\t\r]")]
        suspects = suspects[np.isnan(_parse(suspects, decimal))]
        return cells.mask(cells.index.isin(suspects.index), "'" + cells) if len(suspects) else cells

    frame = pd.DataFrame({name: as_text(cells) for name, cells in pd.DataFrame(dict(columns)).items()})
    names = as_text(pd.Series(frame.columns, dtype=str)).to_list()
    separator = "," if decimal == "." else ";"  # as a spreadsheet with decimal commas expects
    frame.to_csv(stream, sep=separator, header=names, index=False, decimal=decimal, lineterminator="\n")


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def _parse(cells: "pd.Series[str]", decimal: str) -> NDArray[np.float64]:
    """NaN where a cell is no number."""
    if decimal == ",":  # a point may then group thousands, so it must not pass as a decimal mark
        cells = cells.str.translate(str.maketrans(",.", ".,"))
    return pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)
