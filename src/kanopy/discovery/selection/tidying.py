"""Turning fitted constants into the plainest numbers that the data allow."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import E, log, pi, sqrt

from kanopy.discovery.expressions.conversion import to_sympy
from kanopy.discovery.expressions.machine import EXPONENT
from kanopy.discovery.expressions.normal_form import Normaliser
from kanopy.discovery.expressions.programs import Program, with_constants
from kanopy.discovery.expressions.sample import Sample
from kanopy.discovery.expressions.trees import Sum
from kanopy.discovery.selection.spelling import shortest

# A coefficient may be a fraction times one of these. Each has the nats that it takes to name.
_UNITS = [
    (unit, float(unit), nats)
    for nats, units in {
        0: [sympy.S.One],
        2: [pi],
        3.5: [1 / pi],
        5: [sqrt(2), 1 / sqrt(2 * pi)],
        7: [pi**2, pi**-2, 1 / sqrt(pi), sqrt(3), sqrt(5)],
        9: [pi**3, pi**-3, sqrt(pi), E, 1 / E, log(2), 1 / log(10)],
    }.items()
    for unit in units
]
_MAX_DIGITS, _MAX_DEVIATIONS, _MAX_REFUSALS = 10, 3.5, 20


class _Rounding(NamedTuple):
    nats: float
    value: float
    unit: sympy.Expr | None = None  # the value is `fraction` times this; or None for a short decimal
    fraction: Fraction = Fraction(0)

    def number(self) -> Any:
        if self.unit is not None:
            return self.unit * sympy.Rational(self.fraction)
        return (
            sympy.Integer(self.value) if self.value.is_integer() and abs(self.value) < 1e6 else sympy.Float(self.value)
        )


def _roundings(value: float, is_exponent: bool) -> Iterator[_Rounding]:
    """Plain numbers near a value."""
    yield from (_Rounding(0.5, 0.0), _Rounding(0.4, math.copysign(1, value)))
    for digits in range(1, _MAX_DIGITS + 1):
        yield _Rounding(0.5 + 2.3 * digits, float(f"{value:.{digits}g}"))
    for unit, scale, nats in _UNITS[: 1 if is_exponent else None] if 1e-3 < abs(value) < 1e4 else ():
        for bottom in 1, 2, 4, 12, 100:
            if fraction := Fraction(value / scale).limit_denominator(bottom):
                length = nats + 0.5 + 1.7 * math.log(abs(fraction.numerator) * fraction.denominator)
                yield _Rounding(length, scale * fraction, unit, fraction)


def _standard_errors(sample: Sample, program: Program, error: float) -> list[float]:
    """The standard error of each free constant."""
    jacobian = np.nan_to_num(sample.linearise(program).jacobian, posinf=0, neginf=0)
    lengths = np.linalg.norm(jacobian, axis=1) + 1e-300
    vectors, strengths, _ = np.linalg.svd(jacobian / lengths[:, None], full_matrices=False)
    return (np.sqrt(vectors**2 @ (strengths + 1e-15) ** -2 / len(sample.y)) * error / lengths).tolist()


def tidied(tree: Sum, sample: Sample, symbols: Sequence[Any]) -> Any:
    """Fix one constant at a time, the plainest first, and refit the rest, as long as the error holds."""
    program = Program(Normaliser(sample.is_positive, is_final=True)(tree) or tree, sample.is_positive)
    fixed: dict[int, Any] = {}
    error, refused = sample.tune(program, 100), set[tuple[int, float]]()
    if not math.isfinite(error):
        raise OverflowError
    while program.free.any() and len(refused) < _MAX_REFUSALS:
        choices, noise = [], math.hypot(error, sample.exactness)
        for index, deviation in zip(
            np.flatnonzero(program.free).tolist(), _standard_errors(sample, program, noise), strict=True
        ):
            value = program.constants[index].item()
            worth = 3 + math.log1p(abs(value) / deviation)  # the nats that it takes as it is
            for rounding in _roundings(value, program.savings[index] == EXPONENT):
                distance = (rounding.value - value) / deviation
                cost = rounding.nats + min(abs(distance), 99) ** 2 / 2
                is_near = abs(distance) < _MAX_DEVIATIONS and cost < min(worth, 25)
                if is_near and (index, rounding.value) not in refused:
                    choices.append((cost, index, rounding))
        if not choices:
            break
        (_, index, rounding), before = min(choices, key=itemgetter(0)), program.constants.copy()
        program.constants[index], program.free[index] = rounding.value, False
        new = sample.tune(program, 50)
        if len(sample.y) * math.log(math.hypot(new, sample.exactness) / noise) < _MAX_DEVIATIONS**2 / 2:
            fixed[index], error = rounding.number(), new
        else:
            program.constants, program.free[index] = before, True
            refused.add((index, rounding.value))
    constants = (
        fixed.get(index, sympy.Float(value) if is_free or (2 * value) % 1 else sympy.Rational(value))
        for index, (value, is_free) in enumerate(zip(program.constants.tolist(), program.free, strict=True))
    )
    return shortest(to_sympy(with_constants(program.tree, constants), symbols))
