"""A file's cells, and its columns by name as numbers, dates and categories."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kanopy.tabular.cells import CellError, Column, plain
from kanopy.tabular.columns import Kind, Spelling, as_kind, is_text, kind_of
from kanopy.tabular.numbers import Array, decimal_mark

MIN_ROWS = 10
_NAMES_SHOWN = 12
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
    spelling: Spelling = field(default_factory=Spelling)

    def matches(self, name: str) -> list[str]:
        """The column with this name, or those that differ from it in nothing but case and spacing."""
        return [name] if name in self.cells else [each for each in self.cells.columns if plain(each) == plain(name)]

    def find(self, name: str) -> str:
        matches, names = self.matches(name), list(self.cells.columns)
        if len(matches) > 1:
            raise ValueError(f"{self.path} has several columns that could be {name!r}: {', '.join(map(repr, matches))}")
        if not matches:
            shown = ", ".join(map(repr, names[:_NAMES_SHOWN])) + (", ..." if len(names) > _NAMES_SHOWN else "")
            raise ValueError(f"{self.path} has no column {name!r}; it names {shown}")
        return matches[0]

    def column(self, name: str, kind: Kind | None = None) -> Column:
        cells = self.cells[self.find(name)]
        try:
            return as_kind(cells, kind or kind_of(cells), replace(self.spelling, usual_decimal=lambda: self.decimal))
        except CellError as error:
            raise ValueError(f"{self.path}, {error}{'; ' if error.advice else ''}{error.advice}") from error

    def frame(self, kinds: Mapping[str, Kind | None]) -> pd.DataFrame:
        """These columns, under the names that are asked for."""
        return pd.DataFrame({name: self.column(name, kind) for name, kind in kinds.items()}, copy=False)

    def numbers(self, names: Sequence[str]) -> Array:
        """For models that take a number in every cell."""
        values = self.frame(dict.fromkeys(names, "number")).to_numpy()
        for row, column in np.argwhere(np.isnan(values))[:1]:
            place = f"{self.path}, row {self.cells.index[row]}, column {self.find(names[column])!r}"
            raise ValueError(f"{place} is empty; every cell in use must hold a number")
        return values

    def without_total(self) -> tuple["Table", list[str]]:
        """Without a last row that starts with a word such as Total, which its column holds nowhere else; and a note."""
        if self.cells.empty:
            return self, []
        name, cell = next(iter(self.cells.iloc[-1].loc[lambda row: row.notna() & (row != "")].items()))
        if not isinstance(cell, str) or not _TOTAL.fullmatch(cell) or (self.cells[name] == cell).sum() > 1:
            return self, []
        note = f"Row {self.cells.index[-1]} is left out, as a summary of the others."
        return replace(self, cells=self.cells.iloc[:-1]), [note]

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
        if self.spelling.decimal:
            return self.spelling.decimal
        numeric = (each for _, each in self.cells.items() if is_text(each) and kind_of(each) == "number")
        marks = Counter(filter(None, map(decimal_mark, numeric)))
        return next(iter(marks)) if len(marks) == 1 else None
