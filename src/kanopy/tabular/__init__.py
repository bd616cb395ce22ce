"""Models of tables: the estimators, their preprocessing, predictions from a file, and reports.

The estimators, `evaluation` and `report` load scikit-learn, so they are imported from their own modules.
"""

from kanopy.tabular.features.encoding import Features
from kanopy.tabular.predictors import Predictor, predict_table
