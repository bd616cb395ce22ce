"""A file's cells, and its columns by name as numbers, dates and categories."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kanopy.tables.cells import NO_MEASUREMENT, CellError, Column, Notation, bare_name, distinct
from kanopy.tables.columns import UNKNOWN, Kind, kind_of, read_column
from kanopy.tables.dates import DATE
from kanopy.tables.numbers import Array, amount

MIN_ROWS = 10
_NAMES_SHOWN = 12
_UNIT_NAME = (
    r"(?:[pnµumcdhkMG]?(?:[gmslLAVWJNKTΩ]|Wh|Pa|Hz|mol|eV|bar|rad)|°\w?|[%$€£¥₹CFdh1]|USD|EUR|GBP|dB|rpm|mph|ppm"
    r"|(?i:(?:kilo|centi|milli)?(?:met(?:er|re)|gram|lit(?:er|re)|sec(?:ond)?|volt|watt)|deg(?:ree)?[CF]?|min(?:ute)?"
    r"|hour|hr|day|year|lb|pound|oz|ft|feet|in|inche?|mile|psi|count|dollar|euro|percent)s?)(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"[(\[].+[)\]]|(?!1$){_UNIT_NAME}(?:[/*· ]{_UNIT_NAME})*")
_TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum|average|mean):?\s*")


class Samples(NamedTuple):
    names: list[str]
    target: str
    x: Array
    y: Array  # (rows, 1)


@dataclass(frozen=True)
class Table:
    """The cells as they were written, indexed by their row in the file."""

    path: Path
    cells: pd.DataFrame
    given: Notation = UNKNOWN  # by a command's options
    doubts_points: bool = False  # whether 1.234 needs evidence, as it does between semicolons
    units: dict[str, str] = field(default_factory=dict)  # from a row of them under the names
    notes: tuple[str, ...] = ()  # on rows that were left out

    @classmethod
    def of(cls, path: Path, cells: pd.DataFrame, given: Notation, doubts_points: bool) -> "Table":
        """Without empty columns that have no name, and with any row of units taken up."""
        names = pd.Index([name.strip() for name in cells.columns])
        kept = [place for place, name in enumerate(names) if name or any(distinct(cells.iloc[:, place])[1])]
        cells = cells.iloc[:, kept].set_axis(names[kept], axis=1)
        for repeated in cells.columns[cells.columns.duplicated()][:1]:
            fault = f"names two columns {repeated!r}" if repeated else "leaves several columns without a name"
            raise ValueError(f"the header of {path} {fault}; if the names stand in another row, pass --header-row")
        if (units := _units(cells)) is None:
            return cls(path, cells, given, doubts_points)
        return cls(path, cells.iloc[1:], given, doubts_points, units, (f"Row {cells.index[0]} is taken as units.",))

    def matches(self, name: str) -> list[str]:
        """The column with this name, or those that differ from it in nothing but case and spacing."""
        if name in self.cells:
            return [name]
        return [column for column in self.cells.columns if bare_name(column) == bare_name(name)]

    def find(self, name: str) -> str:
        matches, names = self.matches(name), list(self.cells.columns)
        if len(matches) > 1:
            raise ValueError(f"{self.path} has several columns that could be {name!r}: {', '.join(map(repr, matches))}")
        if not matches:
            shown = ", ".join(map(repr, names[:_NAMES_SHOWN])) + (", ..." if len(names) > _NAMES_SHOWN else "")
            raise ValueError(f"{self.path} has no column {name!r}; it names {shown}")
        return matches[0]

    def read(self, name: str, kind: Kind | None = None, usual: Notation = UNKNOWN) -> tuple[Column, Notation]:
        """`usual` is what a model remembers. Of the decimal mark, only this file's other columns are evidence."""
        cells, doubts_points = self.cells[self.find(name)], self.doubts_points or usual.decimal == ","
        kind, given = kind or kind_of(cells), replace(self.given, unit=self.units.get(self.find(name)))
        usual = replace(usual, decimal=self.decimal or ("" if doubts_points else None))
        try:
            return read_column(cells, kind, given, usual)
        except CellError as error:
            raise ValueError(f"{self.path}, {error}{'; ' if error.advice else ''}{error.advice}") from error

    def frame(self, kinds: Mapping[str, Kind | None], usual: Mapping[str, Notation] = {}) -> pd.DataFrame:
        """These columns, under the names that are asked for."""
        columns = {name: self.read(name, kind, usual.get(name, UNKNOWN))[0] for name, kind in kinds.items()}
        return pd.DataFrame(columns, copy=False)

    def numbers(self, names: Sequence[str], usual: Mapping[str, Notation] = {}) -> Array:
        """For models that take a number in every cell."""
        values = self.frame(dict.fromkeys(names, "number"), usual).to_numpy()
        for row, column in np.argwhere(np.isnan(values))[:1]:
            place = f"{self.path}, row {self.cells.index[row]}, column {self.find(names[column])!r}"
            raise ValueError(f"{place} is empty; every cell in use must hold a number")
        return values

    def without_total(self) -> "Table":
        """Without a last row that starts with a word such as Total, which its column holds nowhere else."""
        last = ((name, cell) for name, column in self.cells.iloc[-1:].items() for cell in column.dropna() if str(cell))
        name, cell = next(last, ("", ""))
        if isinstance(cell, str) and _TOTAL.fullmatch(cell) and (self.cells[name] == cell).sum() == 1:
            note = f"Row {self.cells.index[-1]} is left out, as a summary of the others."
            return replace(self, cells=self.cells.iloc[:-1], notes=(*self.notes, note))
        return self

    def input_names(self, target: str, ignored: Sequence[str]) -> list[str]:
        left_out = {self.find(target), "", *map(self.find, ignored)}  # pandas and R write nameless row numbers
        names = [name for name in self.cells.columns if name not in left_out]
        if not names:
            raise ValueError(f"{self.path} has no column to predict {target!r} from")
        if len(self.cells) < MIN_ROWS:
            raise ValueError(f"a fit needs at least {MIN_ROWS} rows, but {self.path} has {len(self.cells)}")
        return names

    def samples(self, target: str, ignored: Sequence[str] = ()) -> Samples:
        names, target = self.input_names(target, ignored), self.find(target)
        for name in names:
            if (kind := kind_of(self.cells[name])) != "number":
                raise ValueError(f"{self.path}: {name!r} is a {kind}, not a number; --ignore leaves a column out")
        return Samples(names, target, self.numbers(names), self.numbers([target]))

    @cached_property
    def decimal(self) -> str | None:
        """The mark of the columns that show theirs, if they agree."""
        marks, rows = set(), self.cells.iloc[:: 1 + len(self.cells) * self.cells.shape[1] // 5000]
        for cell in rows.select_dtypes(["object", "string"]).to_numpy().flat:
            point, comma, _ = amount(cell.strip()) if isinstance(cell, str) else (0, 0, "")
            marks |= {"." if comma != comma else ","} if (point != point) != (comma != comma) else set()
        return self.given.decimal or (marks.pop() if len(marks) == 1 else None)


def _units(cells: pd.DataFrame) -> dict[str, str] | None:
    """Those of the columns of numbers, if the first row holds a known unit, and no number or date."""
    first = {str(name): str(cell).strip("# ") for name, column in cells.iloc[:1].items() for cell in column.dropna()}
    words = {name: word for name, word in first.items() if word.lower() not in NO_MEASUREMENT | {"1"}}
    if len(cells) < 2 or any(DATE.fullmatch(word) or np.isfinite(amount(word)[:2]).any() for word in words.values()):
        return None
    units = {name: word for name, word in words.items() if kind_of(cells[name].iloc[1:]) == "number"}
    if any(map(_UNIT.fullmatch, units.values())):  # under "%" a cell holds 12, where with the sign it would be 0.12
        return {name: amount(f"1 {word.strip('[]()')}")[2].replace("%", "percent") for name, word in units.items()}
    return {} if set(first.values()) - {""} == {"-"} else None
