"""Tables from text, Excel and Parquet files."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from statistics import median, mode

import pandas as pd
from pandas.io.common import get_handle

from kanopy.tables.cells import Notation, bare_name, plain
from kanopy.tables.table import Table

MAX_COLUMNS = 2000
_OPENING_ROWS = 60  # among which the names are looked for
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMMENT = "#", "%", "//", "```"
Rows = dict[int, list[str]]  # those that are not empty, by their number from 1


def read_table(
    path: Path,
    expected: Sequence[str] = (),
    width: int | None = None,
    *,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str = "utf-8",
    header_row: int | None = None,
    sheet: str | None = None,
    separator: str | None = None,
) -> Table:
    """The `expected` names, or else the `width` that a model takes, help to find the header and the separator.

    The keywords settle a file that could be read in two ways. They are the commands' options of the same names.
    """
    wanted = set(map(bare_name, expected))
    if path.suffix.lower() in (".parquet", ".pq"):
        with _library_errors(path, "Parquet"):
            cells = pd.read_parquet(path)
        cells = cells.reset_index() if any(cells.index.names) else cells
        cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1)).rename(columns=str)
    elif path.suffix.lower() in _WORKBOOKS:
        cells = _read_workbook(path, sheet, wanted, header_row)
    else:
        source = sys.stdin.buffer if path == Path("-") else path
        with _library_errors(path, "text"), get_handle(source, "r", encoding=encoding, compression="infer") as file:
            lines = [line.removeprefix("\ufeff") for line in islice(file.handle, 10 * _OPENING_ROWS)]
            if "\0" in "".join(lines[:2]):
                raise UnicodeError("it holds NUL characters")
            separator = separator or _separator(path, lines, wanted, width)
            cells = _read_text(path, lines, file.handle, separator, wanted, header_row)
    _check_width(path, cells.shape[1])
    given = Notation(decimal, is_day_first=dates == "day-first" if dates else None)
    return Table.of(path, cells, given, doubts_points=separator == ";")


@contextmanager
def _library_errors(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{path} is not plain text ({error}); save it as UTF-8, or pass --encoding") from error
    except Exception as error:  # each reader has errors of its own
        if getattr(error, "filename", None) or str(error).startswith(str(path)):
            raise
        if isinstance(error, ImportError) and kind != "text":
            raise ValueError(f"to read {path}, install the extra: pip install 'kanopy[{kind.lower()}]'") from error
        raise ValueError(f"{path} is not a whole {kind} file: {str(error).splitlines()[0]}") from error


def _check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"{path} has {columns} columns; the limit is {MAX_COLUMNS}")


def _split(lines: Iterable[str], separator: str) -> "csv._reader":  # type: ignore[name-defined]
    lines = (line.replace('"', "") if line.startswith("# ") and line.count('"') % 2 else line for line in lines)
    lines = (re.sub(r"^#\s+", "#", line).expandtabs(1).strip() + "\n" for line in lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _opening(lines: list[str], separator: str) -> Rows:
    """With the comments, one of which may hold the names, but without Excel's hint of the separator."""
    rows = _split(("\n" if re.fullmatch(r'"?sep=."?\s*', line) else line for line in lines), separator)
    return _filled(rows, _OPENING_ROWS + sum(line.startswith(_COMMENT) for line in lines))


def _filled(rows: Iterable[list[str]], most: int = _OPENING_ROWS) -> Rows:
    return dict(islice(((number, row) for number, row in enumerate(rows, 1) if "".join(row).strip()), most))


def _without_comments(rows: Rows) -> list[list[str]]:
    return [row for row in rows.values() if not row[0].startswith(_COMMENT)] or list(rows.values())


def _separator(path: Path, lines: list[str], wanted: set[str], width: int | None) -> str:
    """The one that shows the most of the wanted names, and then cuts the most rows into the same number of cells."""

    def merit(separator: str) -> tuple[int, int, bool]:
        rows = _opening(lines, separator)
        lengths = [len(row) for row in _without_comments(rows)]
        usual = mode(lengths[::-1] or [0])
        even = [row for row in rows.values() if len(row) == usual]
        # Decimal commas and gaps between thousands cut the rows evenly too, but not the names.
        has_names = any(not re.search(r"\d$", row[0]) for row in even)
        is_cut = bool(even) and len(even[0]) > 1 and (has_names or separator not in ", " or lengths[0] > 1)
        found = max((len(wanted.intersection(map(bare_name, row))) for row in even), default=0)
        return found, len(even) * is_cut, has_names

    merits = {separator: merit(separator) for separator in "\t;,| "}
    mark = max("\t;,|", key=lambda separator: (bool(merits[separator][1]), merits[separator]))
    is_one_column_or_spaced = merits[" "][1] and not any(merits[mark][:2]) and not merits[" "][0]
    if is_one_column_or_spaced and width == 1:
        raise ValueError(f"{path} may hold one column, or several between spaces; pass --separator with , or ' '")
    return " " if is_one_column_or_spaced or merits[" "][0] > merits[mark][0] else mark


def _header(path: Path, rows: Rows, wanted: set[str], header_row: int | None) -> int:
    """The first row that holds what is wanted and is about as full as the others; a comment only if need be."""
    if not rows:
        raise ValueError(f"{path} is empty")
    if header_row is not None and header_row not in rows:
        raise ValueError(f"{path} has no row {header_row} among the first that hold anything; see --header-row")
    names = {number: [bare_name(cell) for cell in row if cell.strip()] for number, row in rows.items()}
    usual = median(sum(map(bool, map(str.strip, row))) for row in _without_comments(rows))

    def likelihood(number: int) -> tuple[int, float, bool, bool]:
        found, count = len(wanted.intersection(names[number])), len(names[number])
        has_words = any(re.search(r"[^\W\deE]", name) for name in names[number])
        fullness = min(count, usual) if found else 2 * count > usual
        return found, fullness, has_words, not rows[number][0].startswith(_COMMENT)

    return header_row or max(rows, key=likelihood)


def _read_text(
    path: Path, lines: list[str], rest: Iterable[str], separator: str, wanted: set[str], header_row: int | None
) -> pd.DataFrame:
    opening = _opening(lines, separator)
    header = _header(path, opening, wanted, header_row)
    _check_width(path, len(names := opening[header]))
    reader, rows, longest = _split(chain(lines, rest, ["\n"]), separator), {}, 0
    needed = max(place for place, name in enumerate(names, 1) if name.strip())
    padding = [""] * (len(names) - needed)
    for number, row in islice(enumerate(reader, 1), header, None):
        is_comment = row and not needed <= len(row) <= len(names) and re.match(r"#(?!\d|N/A)|```", row[0])
        if not is_comment and any(map(str.strip, row)):
            longest = longest or max(len(row), len(names))  # every row may end in a spare separator
            if not needed <= len(row) <= longest or "".join(row[len(names) :]).strip():
                raise ValueError(f"{path}, line {reader.line_num}: row {number} has {len(row)} cells, not {needed}")
            rows[number] = (*row, *padding)[: len(names)]  # unlike lists, tuples of text cost the collector nothing
    if rows and row:  # the empty line at the end went into a cell
        raise ValueError(f"{path}: a quote in row {number} is never closed")
    # The names may stand in a comment, as NumPy writes them. "#", "#id" and "# of rooms" are names as they are.
    first = names[0].lstrip("# ") if separator == " " or re.match("# +(?!of )", names[0]) else names[0]
    return pd.DataFrame(list(rows.values()), list(rows), [first or names[0], *names[1:]], object)


def _read_workbook(path: Path, sheet: str | None, wanted: set[str], header_row: int | None) -> pd.DataFrame:
    with _library_errors(path, "Excel"):
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    openings = {
        name: _filled(cells.iloc[:_OPENING_ROWS].fillna("").map(str).to_numpy().tolist())
        for name, cells in sheets.items()
    }
    chosen = [name for name in sheets if (plain(str(name)) == plain(sheet) if sheet else openings[name])]
    if len(chosen) > 1:
        chosen = [name for name in chosen if any(wanted <= set(map(bare_name, row)) for row in openings[name].values())]
    if len(chosen) != 1 and (sheet or len(sheets) > 1):
        raise ValueError(f"{path} has the sheets {', '.join(map(repr, sheets))}; name one of them with --sheet")
    name = (chosen or list(sheets))[0]
    header = _header(path, openings[name], wanted, header_row)
    cells = sheets[name].iloc[header:].set_axis(openings[name][header], axis=1)
    return cells.replace(r"^\s*$", None, regex=True).dropna(how="all").rename(index=lambda place: place + 1)
