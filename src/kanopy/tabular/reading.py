"""Tables from CSV, TSV, Excel and Parquet files."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median, mode
from typing import Any

import numpy as np
import pandas as pd

from kanopy.tabular.cells import plain
from kanopy.tabular.columns import Spelling, is_text
from kanopy.tabular.tables import Table

MAX_COLUMNS = 2000
_SEPARATORS = "\t;,|"
_OPENING_ROWS = 60  # among which the names are looked for
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
Rows = dict[int, list[str]]  # those that are not empty, by their place from 0


def read_table(
    path: Path,
    expected: Sequence[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str = "utf-8",
    header_row: int | None = None,
    sheet: str | None = None,
) -> Table:
    """Names that are `expected` help to tell the header from a title. Empty rows and columns are dropped."""
    path.open("rb").close()  # for Python's own errors on a missing or unreadable file
    separator = None
    if path.suffix.lower() in (".parquet", ".pq"):
        names, cells = _read_parquet(path)
    elif path.suffix.lower() in _WORKBOOKS:
        names, cells = _read_workbook(path, sheet, expected, header_row)
    else:
        with _text_errors(path, encoding):
            names, cells, separator = _read_text(path, encoding, expected, header_row)
    spelling = Spelling(decimal, None if dates is None else dates == "day-first", is_point_likely=separator != ";")
    return Table(path, _named(path, names, cells), spelling)


def _check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"{path} has {columns} columns; the limit is {MAX_COLUMNS}")


def _header(path: Path, rows: Rows, expected: Sequence[str], header_row: int | None) -> int:
    """The place of the names: the first row that is about as full as the others, and holds what is expected."""
    if not rows:
        raise ValueError(f"{path} is empty")
    if header_row is not None:
        if header_row - 1 not in rows:
            raise ValueError(f"--header-row {header_row} is not among the first rows of {path} that hold anything")
        return header_row - 1
    names = {place: [plain(cell) for cell in row if cell.strip()] for place, row in rows.items()}
    usual, wanted = median(map(len, names.values())), set(map(plain, expected))

    def likelihood(place: int) -> tuple[int, float]:
        found, count = len(wanted.intersection(names[place])), len(names[place])
        return found, min(count, usual) if found else 2 * count > usual

    return max(rows, key=likelihood)


@contextmanager
def _text_errors(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text; save it as UTF-8 CSV, or pass --encoding") from error
    except (pd.errors.ParserError, csv.Error) as error:
        detail = str(error).split("error: ")[-1].strip()
        raise ValueError(f"{path} is not a table with one row of names above rows of equal length: {detail}") from error


def _read_text(
    path: Path, encoding: str, expected: Sequence[str], header_row: int | None
) -> tuple[list[str], pd.DataFrame, str]:
    try:
        file = path.open(encoding=encoding)
    except LookupError as error:
        raise ValueError(f"{encoding!r} is not the name of a text encoding") from error
    with file:
        lines = [line.removeprefix("\ufeff") for line in islice(file, 10 * _OPENING_ROWS)]
        if any("\0" in line for line in lines[:2]):
            raise UnicodeError
        lines = ["\n" if re.fullmatch(r'"?sep=."?\s*', line) else line for line in lines]  # a hint for Excel
        separator, rows = _split(lines)
        header = _header(path, rows, expected, header_row)
        names = rows[header]
        _check_width(path, width := max(len(row) for place, row in rows.items() if place >= header))
        file.seek(0)
        options: Any = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        cells = pd.read_csv(file, sep=separator, names=range(width), skiprows=header, index_col=False, **options)
        cells = cells.set_axis(cells.index + header + 1).iloc[1:]
        if width > len(names) or (cells.iloc[:, -1] == "").any():
            file.seek(0)
            _check_lengths(csv.reader(file, delimiter=separator, skipinitialspace=True), names, header)
    return names + [""] * (width - len(names)), cells, separator


def _split(lines: list[str]) -> tuple[str, Rows]:
    """The character that cuts the most rows into the same number of cells, and those rows."""

    def rows_by(separator: str) -> Rows:
        rows = enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        return dict(islice(((place, row) for place, row in rows if "".join(row).strip()), _OPENING_ROWS))

    def evenness(separator: str) -> tuple[int, bool]:
        lengths = [len(row) for row in rows_by(separator).values()]
        width = mode(lengths[::-1] or [0])
        # Decimal commas cut the rows evenly too, but not the names.
        has_names = any(len(row) == width and not re.search(r"\d$", row[0]) for row in rows_by(separator).values())
        is_one_column = separator == "," and width == 2 and not has_names and lengths[0] == 1
        return lengths.count(width) * (width > 1 and not is_one_column), has_names

    separator = max(_SEPARATORS, key=evenness)
    return separator, rows_by(separator)


def _check_lengths(rows: Iterator[list[str]], names: list[str], header: int) -> None:
    """pandas fills a short row at its end, though the cell that is missing may be any of them."""
    needed = max(place for place, name in enumerate(names, 1) if name.strip())
    filled = (pair for pair in enumerate(islice(rows, header + 1, None), header + 2) if "".join(pair[1]).strip())
    longest = 0
    for number, row in filled:
        longest = longest or max(len(row), len(names))  # every row may end in a spare separator
        if not needed <= len(row) <= longest or "".join(row[len(names) :]).strip():
            raise csv.Error(f"row {number} has {len(row)} cells, not {needed}")


@contextmanager
def _library_errors(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ValueError(f"to read {path}, install the extra: pip install 'kanopy[{kind.lower()}]'") from error
    except Exception as error:  # each reader has errors of its own
        raise ValueError(f"{path} is not a whole {kind} file: {str(error).splitlines()[0]}") from error


def _read_parquet(path: Path) -> tuple[list[str], pd.DataFrame]:
    with _library_errors(path, "Parquet"):
        cells = pd.read_parquet(path)
    cells = cells.reset_index() if any(cells.index.names) else cells
    _check_width(path, cells.shape[1])
    return list(map(str, cells.columns)), cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def _read_workbook(
    path: Path, sheet: str | None, expected: Sequence[str], header_row: int | None
) -> tuple[list[str], pd.DataFrame]:
    with _library_errors(path, "Excel"):
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    openings = {
        name: {place: row for place, row in enumerate(_texts(each.iloc[:_OPENING_ROWS])) if "".join(row).strip()}
        for name, each in sheets.items()
    }
    chosen = [name for name in sheets if (plain(str(name)) == plain(sheet) if sheet else openings[name])]
    if len(chosen) > 1:
        wanted = set(map(plain, expected))
        chosen = [name for name in chosen if any(wanted <= set(map(plain, row)) for row in openings[name].values())]
    if len(chosen) != 1 and (sheet or len(sheets) > 1):
        raise ValueError(f"{path} has the sheets {', '.join(map(repr, sheets))}; name one of them with --sheet")
    name = (chosen or list(sheets))[0]
    header = _header(path, openings[name], expected, header_row)
    cells = sheets[name].iloc[header + 1 :]
    _check_width(path, cells.shape[1])
    return openings[name][header], cells.mask(cells == "").convert_dtypes().set_axis(cells.index + 1)


def _texts(cells: pd.DataFrame) -> list[list[str]]:
    return [["" if pd.isna(cell) else str(cell) for cell in row] for row in cells.to_numpy().tolist()]


def _named(path: Path, names: list[str], cells: pd.DataFrame) -> pd.DataFrame:
    def are_empty(column: "pd.Series[Any]") -> Any:
        return (column.isna() | (column.astype(str).str.strip() == "") if is_text(column) else column.isna()).to_numpy()

    empty = np.arange(len(cells))
    for _, column in cells.items():
        empty = empty[are_empty(column.iloc[empty])] if len(empty) else empty
    kept = [place for place, name in enumerate(names) if name.strip() or not are_empty(cells.iloc[:, place]).all()]
    index = pd.Index([names[place].strip() for place in kept])
    if index.has_duplicates:
        repeated = index[index.duplicated()][0]
        fault = f"names two columns {repeated!r}" if repeated else "leaves several columns without a name"
        raise ValueError(f"the header of {path} {fault}; if the names stand in another row, pass --header-row")
    return cells.iloc[:, kept].drop(index=cells.index[empty]).set_axis(index, axis=1)
