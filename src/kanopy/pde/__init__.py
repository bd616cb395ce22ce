"""Differential equations: state a `Problem`, and `solve` it."""

from kanopy.pde.api import solve
from kanopy.pde.files import read_problem
from kanopy.pde.problem import Problem
from kanopy.pde.solution import Solution

__all__ = ["Problem", "Solution", "read_problem", "solve"]
