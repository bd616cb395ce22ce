"""Reading and writing tables: files, other libraries' frames, and what each column means."""

from kanopy.tables.reading import read_table
from kanopy.tables.table import Table
from kanopy.tables.writing import write_csv
