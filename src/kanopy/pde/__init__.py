"""Differential equations: state a `Problem`, and `solve` or `eigensolve` it."""

from kanopy.pde.api import eigensolve, solve
from kanopy.pde.modes import Modes
from kanopy.pde.solution import Solution
from kanopy.pde.statement.files import read_problem
from kanopy.pde.statement.problem import Problem

__all__ = ["Modes", "Problem", "Solution", "eigensolve", "read_problem", "solve"]
