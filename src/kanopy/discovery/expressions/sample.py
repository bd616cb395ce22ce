"""Running and fitting formulas on a sample of rows."""

import math
from typing import NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.discovery.expressions import machine
from kanopy.discovery.expressions.machine import EXPONENT
from kanopy.discovery.expressions.normal_form import Normaliser
from kanopy.discovery.expressions.programs import Program
from kanopy.discovery.expressions.trees import Sum, Term, only_multiplies, size

_LARGEST_EXPONENT = 12


class Candidate(NamedTuple):
    error: float  # weighted RMS, as a share of the targets' deviation
    size: float
    tree: Sum


class Linearisation(NamedTuple):
    program: Program
    values: Array  # (slots, rows)
    adjoints: Array  # the weighted output's slope in each slot
    jacobian: Array  # (free constants, rows)
    residuals: Array  # weighted targets less outputs


class Sample:
    """Rows to fit on. `exactness` is the error, as a share of the targets' deviation, that counts as none."""

    def __init__(
        self,
        x: Array,
        y: Array,
        is_positive: list[bool],
        exactness: float,
        weights: Array | None = None,
        allows_powers: bool = True,
    ) -> None:
        self.x, self.y, self.is_positive, self.exactness = x, y, is_positive, exactness
        self.allows_powers = allows_powers
        weights = np.ones(len(y)) if weights is None else weights
        deviations = weights * (y - np.average(y, weights=weights**2))
        self.weights = weights / (np.linalg.norm(deviations) or np.linalg.norm(weights * y) or 1.0)
        self.leaves = np.ascontiguousarray(np.vstack([0 * y, 0 * y + 1, x.T, np.log(np.where(is_positive, x, 1)).T]))
        self._data, self.normalise = np.stack([y, self.weights]), Normaliser(is_positive)

    def values(self, program: Program) -> Array:
        values = np.concatenate([self.leaves, np.empty((len(program.tape), len(self.y)))])
        machine.evaluate(program.tape, program.constants, values)
        return values

    def predict(self, tree: Sum) -> Array:
        return self.values(Program(tree, self.is_positive))[-1]

    def reweighted(self, weights: Array) -> "Sample":
        return self.like(self.x, self.y, weights)

    def like(self, x: Array, y: Array, weights: Array) -> "Sample":
        return Sample(x, y, self.is_positive, self.exactness, weights, self.allows_powers)

    def compile(self) -> None:
        """Have the machine compiled, or loaded, before a clock starts."""
        self.tune(program := Program((Term(1.0),), self.is_positive), 1)
        self.linearise(program)

    def linearise(self, program: Program) -> Linearisation:
        values = self.values(program)
        adjoints, jacobian = np.empty_like(values), np.empty((len(program.constants), len(self.y)))
        adjoints[-1] = self.weights
        machine.differentiate(program.tape, program.constants, program.free, values, adjoints, jacobian)
        return Linearisation(program, values, adjoints, jacobian[program.free], (self.y - values[-1]) * self.weights)

    def tune(self, program: Program, steps: int, penalty: float = 0.0) -> float:
        """Fit the program's constants in place, and return its error."""
        arrays = program.tape, program.constants, program.free, program.savings, self.leaves, self._data
        return math.sqrt(machine.fit_constants(*arrays, steps, penalty, self.exactness**2))

    def fit(self, tree: Sum, penalty: float, steps: int = 20, is_loose: bool = True) -> Candidate | None:
        """The formula with its constants fitted, less whatever is not worth `penalty` a unit of size."""
        try:
            program = Program(self.normalise(tree), self.is_positive, is_loose and self.allows_powers)
            error = self.tune(program, steps, penalty)
            if (
                error == math.inf
                or abs(program.constants[program.savings == EXPONENT]).max(initial=0) > _LARGEST_EXPONENT
            ):
                return None
            tree = self.normalise(program.present_tree()) or (Term(0.0),)
        except (ArithmeticError, ValueError):
            return None
        is_allowed = self.allows_powers or only_multiplies(tree)
        return Candidate(max(error, self.exactness), size(tree), tree) if is_allowed else None
