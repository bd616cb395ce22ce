"""From a table in a file to a model, and back to a table of predictions.

The estimators, `fitting` and `report` load scikit-learn, so they are imported from their own modules.
"""

from kanopy.tabular.features import Features
from kanopy.tabular.predictors import Predictor, load_predictor, predict_table
from kanopy.tabular.reading import read_table
from kanopy.tabular.tables import Table
from kanopy.tabular.writing import write_csv

__all__ = ["Features", "Predictor", "Table", "load_predictor", "predict_table", "read_table", "write_csv"]
