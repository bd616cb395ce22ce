"""From a table in a file to a model, and back to a table of predictions."""

from kanopy.tabular.regression import TableFit, fit_table, predict_table
from kanopy.tabular.tables import Table, read_table, write_csv

__all__ = ["Table", "TableFit", "fit_table", "predict_table", "read_table", "write_csv"]
