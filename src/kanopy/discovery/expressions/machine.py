"""Compiled evaluation of a formula, its derivatives, and the fit of its constants.

A search makes thousands of fits a second, each of a few constants on about a hundred rows. One PyTorch operation would
take as long as a whole step does here.

A formula is a tape of instructions (code, first slot, second slot, constant). Each fills the next row of `values`,
whose first rows hold zero, one, the inputs and their logarithms.
"""

import inspect
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from kanopy.arrays import Array
from kanopy.compat.numba import cached_njit
from kanopy.discovery.expressions.primitives import FORMS, scalar_functions

Codes = NDArray[np.int64]
Flags = NDArray[np.bool_]

ADD_SCALED, MULTIPLY, POWER, _FIRST_FUNCTION = range(4)
CODES = {name: code for code, name in enumerate(FORMS, _FIRST_FUNCTION)}
EXPONENT = -1.0  # in `savings`, marks an exponent
WHOLE_SAVING, HALF_SAVING, ZERO_SAVING = 3.5, 2.5, 5.0  # in size, of rounding one
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "nogil": True}
_value, _slope = map(register_jitable(**_OPTIONS), scalar_functions(_FIRST_FUNCTION))
_LIBRARY = zlib.crc32("".join(map(inspect.getsource, (_value, _slope))).encode())


def _compiled(function: Callable[..., Any]) -> Any:
    function.__qualname__ += f"_{_LIBRARY:x}"  # Numba's cache would not notice a new function in another file
    return cached_njit(function, **_OPTIONS)


@_compiled
def _raise_to(base: Array, power: float, out: Array) -> None:
    twice = abs(2 * power)
    if twice > 16 or twice != math.floor(twice):
        for r in range(len(out)):
            out[r] = base[r] ** power
        return
    for r in range(len(out)):
        out[r] = math.sqrt(base[r]) if twice % 2 else 1.0
    for _ in range(int(twice) // 2):
        for r in range(len(out)):
            out[r] *= base[r]
    for r in range(len(out) if power < 0 else 0):
        out[r] = 1 / out[r]


@_compiled
def evaluate(tape: Codes, constants: Array, values: Array) -> None:
    start = len(values) - len(tape)
    for line in range(len(tape)):
        code, constant = tape[line, 0], constants[tape[line, 3]]
        first, second, out = values[tape[line, 1]], values[tape[line, 2]], values[start + line]
        if code == ADD_SCALED:
            for r in range(len(out)):
                out[r] = first[r] + (constant * second[r] if constant else 0.0)
        elif code == MULTIPLY:
            for r in range(len(out)):
                out[r] = first[r] * second[r]
        elif code == POWER:
            _raise_to(first, constant, out)
        else:
            for r in range(len(out)):
                out[r] = first[r] if math.isnan(first[r]) else _value(code, first[r])


@_compiled
def differentiate(tape: Codes, constants: Array, free: Flags, values: Array, adjoints: Array, jacobian: Array) -> None:
    """From the last row of `adjoints`, fill the others, and a row of `jacobian` for each free constant."""
    start = len(values) - len(tape)
    for line in range(len(tape) - 1, -1, -1):
        code, index = tape[line, 0], tape[line, 3]
        first, second, out = values[tape[line, 1]], values[tape[line, 2]], values[start + line]
        of_first, of_second, adjoint = adjoints[tape[line, 1]], adjoints[tape[line, 2]], adjoints[start + line]
        constant, column = constants[index], jacobian[index]
        if code == ADD_SCALED:
            for r in range(len(out)):
                of_first[r] = adjoint[r]
            for r in range(len(out)):
                of_second[r] = constant * adjoint[r]
            for r in range(len(out)):
                column[r] = adjoint[r] * second[r]
        elif code == MULTIPLY:
            for r in range(len(out)):
                of_first[r] = adjoint[r] * second[r]
            for r in range(len(out)):
                of_second[r] = adjoint[r] * first[r]
        elif code == POWER:
            for r in range(len(out)):
                of_first[r] = adjoint[r] * (constant * out[r] / first[r] if first[r] else 1.0 * (constant == 1))
            for r in range(len(out) if free[index] else 0):
                column[r] = adjoint[r] * out[r] * math.log(first[r]) if out[r] else 0.0
        else:
            for r in range(len(out)):
                of_first[r] = adjoint[r] * _slope(code, first[r], out[r])


@_compiled
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for r in range(len(first)):
        total += first[r] * second[r]
    return total


@_compiled
def _copy(source: Any, target: Any) -> None:
    for r in range(len(source)):
        target[r] = source[r]


@_compiled
def _factorise(gram: Array, count: int, damping: float, factor: Array) -> None:
    """Cholesky's lower factor of a matrix with a diagonal of about one."""
    for i in range(count):
        for j in range(i + 1):
            rest = gram[i, j] - _dot(factor[i, :j], factor[j, :j])
            factor[i, j] = math.sqrt(max(rest + damping, damping)) if i == j else rest / factor[j, j]


@_compiled
def _solve(factor: Array, vector: Array) -> None:
    for i in range(len(vector)):
        vector[i] = (vector[i] - _dot(factor[i, :i], vector[:i])) / factor[i, i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= factor[i, i]
        for j in range(i):
            vector[j] -= factor[i, j] * vector[i]


@_compiled
def _loss(tape: Codes, constants: Array, values: Array, data: Array) -> float:
    """`data` holds the targets and the rows' weights, and receives the weighted residuals."""
    evaluate(tape, constants, values)
    for r in range(data.shape[1]):
        data[2, r] = (data[0, r] - values[-1, r]) * data[1, r]
    loss = _dot(data[2], data[2])
    return loss if loss < 1e200 else math.inf


@_compiled
def _normal_equations(tape: Codes, constants: Array, free: Flags, work: Any, gram: Array, scales: Array) -> Codes:
    """J'J of the free constants, which are returned, with J'r in the last row. Columns are scaled to at most one."""
    values, adjoints, jacobian, data = work
    differentiate(tape, constants, free, values, adjoints, jacobian)
    chosen, count = np.empty(len(free), np.int64), 0
    for index in range(len(free)):
        length = math.sqrt(_dot(jacobian[index], jacobian[index])) if free[index] else 0.0
        if 1e-100 < length < 1e100:
            scales[index] = max(length, 0.5 * scales[index])  # so a constant that loses its effect does not run away
            chosen[count] = index
            for j in range(count + 1):
                gram[count, j] = _dot(jacobian[index], jacobian[chosen[j]]) / (scales[index] * scales[chosen[j]])
            gram[-1, count] = _dot(jacobian[index], data[2]) / scales[index]
            count += 1
    return chosen[:count]


@_compiled
def _descend(
    tape: Codes, constants: Array, free: Flags, work: Any, steps: int, tolerance: float, floor: float
) -> float:
    """Levenberg-Marquardt, in place. Returns the sum of squares, and leaves `values` at the best constants."""
    values, _, _, data = work
    size = len(constants)
    gram, factor = np.empty((size + 1, size)), np.empty((size, size))
    scales, trial, move = np.zeros(size), np.empty(size), np.empty(size)
    loss, damping, slow = _loss(tape, constants, values, data), 1e-4, 0
    for _ in range(steps if loss < math.inf else 0):
        chosen = _normal_equations(tape, constants, free, work, gram, scales)
        count, new = len(chosen), math.inf
        for attempt in range(7):
            _factorise(gram, count, damping, factor)
            _copy(gram[-1, :count], move)
            _solve(factor, move[:count])
            promised = _dot(move[:count], gram[-1, :count]) + damping * _dot(move[:count], move[:count])
            _copy(constants, trial)
            for j in range(count):
                trial[chosen[j]] += move[j] / scales[chosen[j]]
            new = _loss(tape, trial, values, data)
            if new < loss or promised < 0.01 * tolerance * loss:
                break
            damping *= 4 * (attempt + 1)
        if not new < loss:
            return _loss(tape, constants, values, data)
        damping = max(damping * max(0.05, 1 - (2 * min((loss - new) / promised, 1.0) - 1) ** 3), 1e-14)
        slow = slow + 1 if loss - new < tolerance * loss else 0
        loss = new
        _copy(trial, constants)
        if slow == 2 or loss < 1e-6 * floor:
            break
    return loss


@_compiled
def _round_some(
    tape: Codes, constants: Array, free: Flags, savings: Array, work: Any, loss: float, penalty: float, most: int
) -> tuple[float, int, int]:
    """Fix up to `most` constants, best bargain first, and move the others to make up for it (optimal brain surgeon).

    Returns the size saved, how many were fixed, and the first of them.
    """
    size = len(constants)
    gram, factor, scales = np.empty((size + 1, size)), np.empty((size, size)), np.zeros(size)
    chosen = _normal_equations(tape, constants, free, work, gram, scales)
    count, saved, first = len(chosen), 0.0, -1
    _factorise(gram, count, 1e-13, factor)
    covariance = np.zeros((count, count))
    for i in range(count):
        covariance[i, i] = 1
        _solve(factor, covariance[i])
    for done in range(most):
        best, best_gain, best_target, best_saving = -1, 0.0, 0.0, 0.0
        for i in range(count):
            index = chosen[i]
            value, is_exponent = constants[index], savings[index] == EXPONENT
            for option in range(0 if not free[index] or savings[index] == 0 else 3 if is_exponent else 1):
                target = 0.0 if option == 0 else np.rint(value * option) / option
                saving = (ZERO_SAVING, WHOLE_SAVING, HALF_SAVING)[option] if is_exponent else savings[index]
                rise = ((value - target) * scales[index]) ** 2 / max(covariance[i, i], 1e-30)
                gain = 2 * penalty * saving - math.log1p(rise / loss)
                if gain > best_gain and (not is_exponent or abs(value - target) < 0.75):
                    best, best_gain, best_target, best_saving = i, gain, target, saving
        if best < 0:
            return saved, done, first
        index, pivot = chosen[best], covariance[best].copy()
        change = (best_target - constants[index]) * scales[index] / pivot[best]
        for i in range(count):
            if free[chosen[i]]:
                constants[chosen[i]] += change * pivot[i] / scales[chosen[i]]
            for j in range(count):
                covariance[i, j] -= pivot[i] * pivot[j] / pivot[best]
        constants[index], free[index] = best_target, False
        saved, first = saved + best_saving, index if first < 0 else first
    return saved, most, first


@_compiled
def fit_constants(
    tape: Codes,
    constants: Array,
    free: Flags,
    savings: Array,
    leaves: Array,
    data: Array,
    steps: int,
    penalty: float,
    floor: float,
) -> float:
    """Fit the free constants in place, then fix those that can be rounded or dropped, and return the sum of squares.

    Args:
        savings: for a coefficient, the size that goes with its term, or 0 to keep it; `EXPONENT` for an exponent.
        penalty: the rise in the logarithm of the error that a unit of size is worth.
        floor: a sum of squares that is as good as zero.
    """
    rows, slots = leaves.shape[1], len(leaves) + len(tape)
    values, adjoints, own = np.empty((slots, rows)), np.empty((slots, rows)), np.empty((3, rows))
    _copy(leaves.ravel(), values.ravel())
    _copy(data.ravel(), own.ravel())
    _copy(data[1], adjoints[-1])
    work, tolerance = (values, adjoints, np.empty((len(constants), rows)), own), 0.1 * penalty + 1e-9
    evaluate(tape, constants, values)
    for line in range(len(tape)):  # only a positive base can take every exponent
        for r in range(rows if tape[line, 0] == POWER else 0):
            if values[tape[line, 1], r] < 0:
                free[tape[line, 3]] = False
    loss = _descend(tape, constants, free, work, steps, tolerance, floor)
    failures, most, open_savings = 0, len(constants), savings.copy()
    while failures < 3 and penalty > 0 and loss < math.inf:
        trial, trial_free = constants.copy(), free.copy()
        saved, count, first = _round_some(tape, trial, trial_free, open_savings, work, loss + floor, penalty, most)
        if not count:
            break
        new = _descend(tape, trial, trial_free, work, steps // 2, tolerance, floor)
        if new + floor < (loss + floor) * math.exp(2 * penalty * saved):
            loss = new
            _copy(trial, constants)
            _copy(trial_free, free)
        else:
            failures, most = failures + 1, max(count // 3, 1)
            if count == 1:
                open_savings[first] = 0
            _loss(tape, constants, values, own)
    return loss
