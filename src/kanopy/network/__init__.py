"""`KAN`, the readable model, and its edits."""

from kanopy.network.kan import KAN
from kanopy.network.knots import PLACEMENTS
from kanopy.network.refinement import movable_layers, move_knots, refine

__all__ = ["KAN", "PLACEMENTS", "movable_layers", "move_knots", "refine"]
