"""One offline page on a model and a table."""

from kanopy.tabular.report.page import fit_report, table_report
