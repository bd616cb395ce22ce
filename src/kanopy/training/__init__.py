"""`fit` and `predict`, with the optimisers, losses and penalties behind them."""

from kanopy.training.adam import Adam
from kanopy.training.fitting import fit
from kanopy.training.history import History
from kanopy.training.lbfgs import LBFGS
from kanopy.training.levenberg_marquardt import LevenbergMarquardt
from kanopy.training.modes import in_mode
from kanopy.training.prediction import predict
from kanopy.training.progress import status_bar

__all__ = ["LBFGS", "Adam", "History", "LevenbergMarquardt", "fit", "in_mode", "predict", "status_bar"]
