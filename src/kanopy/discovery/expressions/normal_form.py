"""Bringing a formula to its plainest form, with no constant that another could stand in for."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from kanopy.discovery.expressions.primitives import PARITIES, PRIMITIVES
from kanopy.discovery.expressions.trees import (
    GROUP,
    INPUT,
    Factor,
    Number,
    Sum,
    Term,
    factor_outline,
    power_size,
    term_outline,
)


def _whole(power: Number) -> Number:
    return int(power) if type(power) is Fraction and power.denominator == 1 else power


def _scaled(tree: Sum, scale: Number) -> Sum:
    return tuple([Term(float(coefficient * scale), factors) for coefficient, factors in tree])


class Normaliser:
    """Raises an ArithmeticError or a ValueError for a formula that has no real value."""

    def __init__(self, is_positive: Sequence[bool], is_final: bool = False) -> None:
        self._is_positive, self._is_final = is_positive, is_final

    def __call__(self, tree: Sum) -> Sum:
        terms: dict[Any, Term] = {}
        for term in tree:
            for part in self._term(term) if term.coefficient else ():
                if part.factors in terms:
                    part = Term(terms[part.factors].coefficient + part.coefficient, part.factors)
                terms[part.factors] = part
        return tuple(sorted(terms.values(), key=term_outline))

    def _term(self, term: Term) -> Sum:
        coefficient, pending = float(term.coefficient), list(term.factors)
        powers: dict[int, Number] = {}
        others: dict[Any, Number] = {}
        exponent: list[Term] = []  # of all exponentials together
        while pending:
            kind, argument, power = pending.pop()
            if not power:
                continue
            if kind is INPUT:
                powers[argument] = _whole(powers.get(argument, 0) + power)
                continue
            if kind == "exp":
                exponent += _scaled(argument, power)
                continue
            argument = self(argument)
            if not any(term.factors for term in argument):
                value = argument[0].coefficient if argument else 0.0
                with np.errstate(all="ignore"):
                    value = value if kind is GROUP else PRIMITIVES[kind].in_numpy(np.float64(value))
                coefficient *= math.pow(value, power)
            elif kind is GROUP and len(argument) == 1 and self._opens(argument[0], power):
                coefficient *= math.pow(argument[0].coefficient, power)
                pending += [Factor(k, a, _whole(p * power)) for k, a, p in argument[0].factors]
            else:
                scale, kind, argument = self._standardised(kind, argument, power)
                coefficient *= math.pow(scale, power)
                others[kind, argument] = _whole(others.get((kind, argument), 0) + power)
        factors = [Factor(kind, argument, power) for (kind, argument), power in others.items() if power]
        factors = [self._balanced(factor, powers) if factor.kind is GROUP else factor for factor in factors]
        if inner := self(tuple(exponent)) if exponent else ():
            if not inner[0].factors:
                coefficient, inner = coefficient * math.exp(inner[0].coefficient), inner[1:]
            factors += [Factor("exp", inner)] if inner else []
        factors += [Factor(INPUT, column, power) for column, power in powers.items() if power]
        if len(factors) == 1 and factors[0].kind is GROUP and factors[0].power == 1:
            return _scaled(factors[0].argument, coefficient)
        return (Term(coefficient, tuple(sorted(factors, key=factor_outline))),)

    def _opens(self, term: Term, power: Number) -> bool:
        """Whether a power of this product is the product of the powers."""
        is_lone = len(term.factors) == 1 and term.factors[0].power == 1
        are_positive = (kind == "exp" or (kind is INPUT and self._is_positive[at]) for kind, at, _ in term.factors)
        return power == int(power) or (term.coefficient > 0 and (is_lone or all(are_positive)))

    def _standardised(self, kind: str, argument: Sum, power: Number) -> tuple[float, str, Sum]:
        """A scale to take out of the function, and the function that is left."""
        may_turn = type(power) is int
        if kind is GROUP or kind in ("abs", "sign"):
            lead = self._lead(argument)
            scale = argument[lead].coefficient
            scale = scale if may_turn or kind == "abs" else abs(scale)
            unit = Term(1 if argument[lead].coefficient == scale else -1, argument[lead].factors)
            argument = tuple([unit if n == lead else Term(c / scale, f) for n, (c, f) in enumerate(argument)])
            return scale if kind is GROUP else abs(scale) if kind == "abs" else math.copysign(1, scale), kind, argument
        sign = 1.0
        if may_turn and PARITIES[kind] and argument[-1].coefficient < 0:
            sign, argument = float(PARITIES[kind]), _scaled(argument, -1)
        if may_turn and kind in ("sin", "cos") and not argument[0].factors:
            quarters = round(argument[0].coefficient / (math.pi / 2))
            argument = (Term(argument[0].coefficient - quarters * math.pi / 2), *argument[1:])
            quarters = (quarters + (kind == "cos")) % 4
            sign, kind = sign * (-1 if quarters > 1 else 1), "cos" if quarters % 2 else "sin"
        return sign, kind, argument

    def _lead(self, tree: Sum) -> int:
        """The term whose coefficient becomes one. In a search it is the largest, which is the last to be dropped."""
        sizes = [abs(term.coefficient) for term in tree]
        if not self._is_final:
            return sizes.index(max(sizes))
        if max(sizes) > 100 * min(sizes):
            return 0
        smallest = [n for n, size in enumerate(sizes) if size < 1.01 * min(sizes)]
        return smallest[0]

    def _balanced(self, group: Factor, outside: dict[int, Number]) -> Factor:
        """Move powers of inputs between a bracket's terms and the outside, where that shortens the formula."""
        _, terms, power = group
        if type(power) is float:
            return group
        inside = [{column: p for kind, column, p in term.factors if kind is INPUT} for term in terms]
        is_moved = False
        for column in sorted({*outside, *(column for exponents in inside for column in exponents)}):
            powers, outer = [exponents.get(column, 0) for exponents in inside], outside.get(column, 0)
            if float in map(type, [outer, *powers]) or not (self._is_positive[column] or type(power) is int):
                continue
            shifts = [0, *(power for power in powers if power)]
            if outer and len(shifts) > 1 and not (outer / power) % 1 and self._is_positive[column]:
                shifts.append(int(-outer / power))
            if len(shifts) == 1:
                continue
            options = ([outer + shift * power, *[own - shift for own in powers]] for shift in shifts)
            lengths = [sum([1 + power_size(_whole(own)) for own in option if own]) for option in options]
            shift = shifts[lengths.index(min(lengths))]
            if shift and (self._is_positive[column] or shift == min(powers)):
                is_moved, outside[column] = True, _whole(outer + shift * power)
                for exponents, old in zip(inside, powers, strict=True):
                    exponents[column] = _whole(old - shift)
        if not is_moved:
            return group
        moved = []
        for (coefficient, factors), exponents in zip(terms, inside, strict=True):
            inputs = [Factor(INPUT, column, own) for column, own in sorted(exponents.items()) if own]
            moved.append(Term(coefficient, (*inputs, *(factor for factor in factors if factor.kind is not INPUT))))
        return Factor(GROUP, tuple(sorted(moved, key=term_outline)), power)
