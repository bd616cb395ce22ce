"""`fit` and `predict`, with the optimisers, losses and penalties behind them."""

from kanopy.training.adam import Adam
from kanopy.training.data import checksum_of
from kanopy.training.devices import find_device
from kanopy.training.evidence import begin_stage
from kanopy.training.fitting import fit
from kanopy.training.history import History
from kanopy.training.lbfgs import LBFGS
from kanopy.training.levenberg_marquardt import LevenbergMarquardt
from kanopy.training.linearisation import NormalEquations
from kanopy.training.modes import in_mode
from kanopy.training.prediction import predict
from kanopy.training.progress import status_bar
from kanopy.training.seeding import seeded
from kanopy.training.smoothing import Smoothing
from kanopy.training.task import Objective, Score
from kanopy.training.torch_optimizer import TorchOptimizer

__all__ = [
    "LBFGS",
    "Adam",
    "History",
    "LevenbergMarquardt",
    "NormalEquations",
    "Objective",
    "Score",
    "Smoothing",
    "TorchOptimizer",
    "begin_stage",
    "checksum_of",
    "find_device",
    "fit",
    "in_mode",
    "predict",
    "seeded",
    "status_bar",
]
