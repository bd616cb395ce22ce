"""Compiled loops over the live B-splines at each point.

They always take three axes: a problem with fewer has leading axes of one constant function. `tables[axis]` is
(distinct values, orders, taps), and `entries` is (3, points): each point's row in each table.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kanopy.compat.numba import cached_njit

_KEPT = 16  # values of the last variable, which is more than any cell has


def compiled(function: Callable[..., Any]) -> Any:
    return cached_njit(function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@compiled
def tabulate(knots: Any, degree: int, spans: Any, values: Any, orders: int) -> Any:
    """The live B-splines' derivatives below `orders`: the Cox-de Boor recursion, whose last steps differentiate."""
    table, lower = np.zeros((len(values), orders, degree + 1)), np.empty(degree + 1)
    for row in range(len(values)):
        span, x = spans[row], values[row]
        for order in range(min(orders, degree + 1)):
            live = table[row, order]
            live[0] = 1.0
            for step in range(1, degree + 1):
                for tap in range(step):
                    lower[tap] = live[tap]
                live[0] = 0.0
                for tap in range(step):
                    start, end = knots[span - step + 1 + tap], knots[span + 1 + tap]
                    share = lower[tap] / (end - start)
                    is_slope = step > degree - order
                    live[tap] += share * (-step if is_slope else end - x)
                    live[tap + 1] = share * (step if is_slope else x - start)
    return table


@compiled
def evaluate(tables: Any, entries: Any, firsts: Any, strides: Any, orders: Any, coefficients: Any) -> Any:
    """(derivatives, points, outputs), from `orders` (derivatives, 3) and `coefficients` (outputs, B-splines)."""
    outer, middle, inner = tables
    values, partial = np.empty((len(orders), len(firsts), len(coefficients))), np.empty(inner.shape[2])
    for derivative in range(len(orders)):
        a, b, c = orders[derivative]
        for output in range(len(coefficients)):
            held = -1, -1, -1
            for point in range(len(firsts)):
                line = entries[0, point], entries[1, point], firsts[point]
                if line != held:  # neighbours along the last axis share the sum over the other two
                    held = line
                    partial[:] = 0.0
                    for i in range(outer.shape[2]):
                        for j in range(middle.shape[2]):
                            factor = outer[line[0], a, i] * middle[line[1], b, j]
                            live = coefficients[output, line[2] + i * strides[0] + j * strides[1] :]
                            for k in range(len(partial)):
                                partial[k] += factor * live[k]
                total = 0.0
                for k in range(len(partial)):
                    total += partial[k] * inner[entries[2, point], c, k]
                values[derivative, point, output] = total
    return values


@compiled
def write_rows(tables: Any, entries: Any, orders: Any, factors: Any, rows: Any, start: int) -> None:
    """From column `start` on, each point's live B-splines under the operator: `factors` is (derivatives, points)."""
    outer, middle, inner = tables
    taps, lines = inner.shape[2], outer.shape[2] * middle.shape[2]
    # Each derivative is a product of a part on the first two axes and one on the last, which are spread over a whole
    # row once for each distinct value. The loop over a row is then long enough for vectors.
    left, right = np.empty((len(orders), lines * taps)), np.empty((len(orders), _KEPT, lines * taps))
    held, kept = (-1, -1), np.full(_KEPT, -1)
    for point in range(factors.shape[1]):
        line, entry = (entries[0, point], entries[1, point]), entries[2, point]
        slot, row = entry % _KEPT, rows[point, start : start + lines * taps]
        for derivative in range(len(orders)):
            a, b, c = orders[derivative]
            first, second = left[derivative], right[derivative, slot]
            if line != held:
                for i in range(outer.shape[2]):
                    for j in range(middle.shape[2]):
                        at = (i * middle.shape[2] + j) * taps
                        for k in range(taps):
                            first[at + k] = outer[line[0], a, i] * middle[line[1], b, j]
            if kept[slot] != entry:
                for at in range(lines):
                    for k in range(taps):
                        second[at * taps + k] = inner[entry, c, k]
            factor = factors[derivative, point]
            if derivative == 0:
                for k in range(len(row)):
                    row[k] = factor * first[k] * second[k]
            else:
                for k in range(len(row)):
                    row[k] += factor * first[k] * second[k]
        held, kept[slot] = line, entry
