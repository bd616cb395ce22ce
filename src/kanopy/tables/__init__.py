"""Reading and writing tables: files, other libraries' frames, and what each column means."""

from kanopy.tables.reading import ReadOptions, read_table
from kanopy.tables.table import Table
from kanopy.tables.writing import write_csv

__all__ = ["ReadOptions", "Table", "read_table", "write_csv"]
