"""A user's data, checked, split and scaled for a search; and a search's formulas, back in the user's terms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from numpy.random import Generator
from numpy.typing import NDArray

from kanopy.arrays import Array, as_tensor, check_finite, column_names, default_names
from kanopy.checks import distinct_names, whole_number
from kanopy.discovery.expressions.conversion import from_sympy, in_units
from kanopy.discovery.expressions.sample import Sample
from kanopy.discovery.expressions.trees import Sum
from kanopy.discovery.result import Alternative
from kanopy.discovery.selection.rounding import rounding_errors
from kanopy.discovery.selection.tidying import tidied
from kanopy.splits import held_out
from kanopy.symbolic import to_numpy

MIN_ROWS, MAX_INPUTS, LARGEST_VALUE = 10, 30, 1e100
_HELD_OUT = 0.2
_MAX_ROWS, _MAX_READ = 2000, 50_000
_EXACT, _NEVER_EXACT = 1e-11, 1e-3  # errors, as shares of the targets' deviation

Index = NDArray[np.intp]


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _checked(x: Any, y: Any) -> tuple[Array, Array]:
    inputs, targets = as_tensor("x", x), as_tensor("y", y)
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    if inputs.ndim != 2 or targets.shape not in ((len(inputs),), (len(inputs), 1)):
        shapes = f"{tuple(inputs.shape)} and {tuple(targets.shape)}"
        raise ValueError(f"x must be (rows, inputs) and y one number for each row, but their shapes are {shapes}")
    if len(inputs) < MIN_ROWS:
        raise ValueError(f"a formula needs {MIN_ROWS} or more rows, but there are {len(inputs)}")
    if not 1 <= inputs.shape[1] <= MAX_INPUTS:
        raise ValueError(f"a formula takes 1 to {MAX_INPUTS} inputs, but there are {inputs.shape[1]}")
    arrays = inputs.double().numpy(force=True), targets.double().numpy(force=True).ravel()
    for name, tensor, array in zip("xy", (inputs, targets), arrays, strict=True):
        check_finite(name, tensor)
        if (largest := max(array.max(), -array.min())) > LARGEST_VALUE:
            raise ValueError(f"{name} reaches {largest:.3g}, but the limit is {LARGEST_VALUE:g}; use larger units")
    return arrays


def _split(x: Array, y: Array, generator: Generator) -> tuple[Index, Index]:
    """Rows to train on and to hold out. A copy of a row is no new evidence, and equal inputs stay on one side."""
    ends = np.r_[x.argmin(0), x.argmax(0)]  # with these among the rows, a formula's domain holds the whole range
    rows = np.union1d(generator.permutation(len(y))[:_MAX_READ], ends)
    rows = rows[np.unique(np.column_stack([x[rows], y[rows]]), axis=0, return_index=True)[1]]
    if len(rows) < MIN_ROWS:
        raise ValueError(f"a formula needs {MIN_ROWS} or more different rows, but there are {len(rows)}")
    groups = np.unique(x[rows], axis=0, return_inverse=True)[1].ravel()
    groups = groups if groups.max() + 1 >= MIN_ROWS else np.arange(len(rows))
    is_held = held_out(groups.max() + 1, _HELD_OUT, generator)[groups]
    train = generator.permutation(rows[~is_held])
    return np.union1d(train[:_MAX_ROWS], np.intersect1d(ends, train)), rows[is_held]


class Problem:
    def __init__(self, x: Any, y: Any, names: Sequence[str] | None, seed: int, allows_powers: bool = True) -> None:
        self._x, self._y = _checked(x, y)
        count = self._x.shape[1]
        self.names = distinct_names("names", names, count) or column_names(x) or default_names(count)
        self.generator = np.random.default_rng(whole_number("seed", seed, 0))
        self.train, self._held_out = _split(self._x, self._y, self.generator)
        self._columns = np.flatnonzero(np.ptp(self._x, axis=0)).tolist() or [0]  # a constant column explains nothing
        inputs, targets = self._x[self.train][:, self._columns], self._y[self.train]
        self.deviation = float(targets.std() if np.ptp(targets) else abs(targets[0]) or 1)
        exactness = min(max(_EXACT, 2 * _rms(rounding_errors(targets)) / self.deviation), _NEVER_EXACT / 3)
        is_positive = ((self._x.min(0)[self._columns] > 0) & allows_powers).tolist()
        self._raw = Sample(inputs, targets, is_positive, exactness, None, allows_powers)
        # Inputs of about one keep a power's coefficient from depending on its exponent.
        typical = np.exp(np.log(abs(inputs) + 1e-300).mean(0))
        self.scales = np.where(is_positive, typical, np.sqrt(np.mean(inputs**2, 0)) + 1e-300)
        self._gain = float(abs(targets).mean()) or 1.0
        self.sample = self._raw.like(inputs / self.scales, targets / self._gain, self._raw.weights)

    def tree_of(self, expression: Any) -> Sum:
        unused = {name: self._x[0, n] for n, name in enumerate(self.names) if n not in self._columns}
        expression = expression.xreplace(
            {symbol: sympy.Float(unused[symbol.name]) for symbol in expression.free_symbols if symbol.name in unused}
        )
        tree = from_sympy(expression, [self.names[column] for column in self._columns])
        return in_units(tree, (1 / self.scales).tolist(), 1 / self._gain)

    def formula_of(self, tree: Sum, weights: Array) -> Alternative | None:
        """None if the formula is not finite on some held-out row, or overflows in the user's units."""
        symbols = [sympy.Symbol(self.names[column]) for column in self._columns]
        try:
            expression = tidied(
                in_units(tree, self.scales.tolist(), self._gain), self._raw.reweighted(weights), symbols
            )
        except (ArithmeticError, ValueError):
            return None
        error = _rms(to_numpy(expression, self.names)(self._x[self._held_out]) - self._y[self._held_out])
        return Alternative(expression, int(sympy.count_ops(expression)), error) if np.isfinite(error) else None

    def is_exact(self, expression: Any) -> bool:
        """Whether the error on both kinds of row is small, and near what the rounding of the data would give."""
        function = to_numpy(expression, self.names)

        def holds(x: Array, y: Array) -> bool:
            values, moves = function(x), np.eye(x.shape[1])
            effects = (function(x + np.outer(rounding_errors(x[:, n]), move)) - values for n, move in enumerate(moves))
            rounding = math.hypot(*(_rms(np.nan_to_num(errors)) for errors in (rounding_errors(y), *effects)))
            return _rms(values - y) / self.deviation <= min(5 * rounding / self.deviation + 10 * _EXACT, _NEVER_EXACT)

        return all(holds(self._x[rows], self._y[rows]) for rows in (self.train, self._held_out))
