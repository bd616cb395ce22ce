"""`fit` and `predict`, with the optimisers, losses and penalties behind them."""

from kanopy.training.fitting import fit
from kanopy.training.monitoring.history import History
from kanopy.training.monitoring.progress import status_bar
from kanopy.training.objective.abilities import GivesJacobian
from kanopy.training.objective.evidence import begin_stage
from kanopy.training.objective.linearisation import NormalEquations
from kanopy.training.objective.smoothing import Smoothing
from kanopy.training.objective.task import Score
from kanopy.training.optimizers.adam import Adam
from kanopy.training.optimizers.damping import damped_step
from kanopy.training.optimizers.lbfgs import LBFGS
from kanopy.training.optimizers.levenberg_marquardt import LevenbergMarquardt
from kanopy.training.optimizers.torch_optimizer import TorchOptimizer
from kanopy.training.prediction import predict
from kanopy.training.runtime.devices import find_device
from kanopy.training.runtime.modes import in_mode
from kanopy.training.runtime.seeding import seeded
