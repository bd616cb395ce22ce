"""A formula as a tape for the machine."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from kanopy.discovery.expressions.machine import ADD_SCALED, CODES, EXPONENT, MULTIPLY, POWER
from kanopy.discovery.expressions.trees import GROUP, INPUT, Factor, Number, Path, Sum, Term, term_size

_ZERO, _ONE, _FIRST_INPUT = 0, 1, 2


class Program:
    """A formula as the machine's tape. `is_loose` frees the exponents of positive inputs and of brackets."""

    def __init__(self, tree: Sum, is_positive: list[bool], is_loose: bool = False) -> None:
        self.tree, self._is_positive, self._is_loose = tree, is_positive, is_loose
        self._first = _FIRST_INPUT + 2 * len(is_positive)
        self._lines: list[int] = []
        self._constants: list[Any] = []  # for each: its value, whether it is free, and what dropping it saves
        self.slots: dict[tuple[Any, ...], int] = {}  # of a sum by (path,), a product by (path, term), a factor by three
        self._sum(tree or (Term(0.0),), ())
        self.tape = np.array(self._lines, np.int64).reshape(-1, 4)
        self.constants, free, self.savings = np.array(self._constants, np.float64).reshape(-1, 3).T.copy()
        self.free = free > 0

    def _emit(self, code: int, first: int, second: int = _ZERO, constant: int = 0) -> int:
        self._lines += code, first, second, constant
        return self._first + len(self._lines) // 4 - 1

    def _constant(self, value: Number, is_free: bool, saving: float) -> int:
        self._constants += value, is_free, saving
        return len(self._constants) // 3 - 1

    def _sum(self, tree: Sum, path: Path) -> int:
        total = _ZERO
        for index, term in enumerate(tree):
            saving = term_size(term) if len(tree) > 1 else 0
            constant = self._constant(term.coefficient, type(term.coefficient) is float, saving)
            product = self.slots[path, index] = self._product(term.factors, path, index)
            total = self._emit(ADD_SCALED, total, product, constant)
        self.slots[path,] = total
        return total

    def _product(self, factors: tuple[Factor, ...], path: Path, index: int) -> int:
        """Free powers of positive inputs are summed as logarithms, so that they share one exponential."""
        product, logarithm = _ONE, _ZERO
        for place, (kind, argument, power) in enumerate(factors):
            is_power_law = self._is_positive[argument] if kind is INPUT else kind is GROUP
            is_free = type(power) is float or (self._is_loose and is_power_law)
            constant = self._constant(power, is_free, EXPONENT)
            if kind is INPUT and is_free and is_power_law:
                logarithm = self._emit(
                    ADD_SCALED, logarithm, _FIRST_INPUT + len(self._is_positive) + argument, constant
                )
                continue
            slot = _FIRST_INPUT + argument if kind is INPUT else self._sum(argument, (*path, (index, place)))
            if kind in CODES:
                slot = self._emit(CODES[kind], slot)
            if is_free or power != 1:
                slot = self._emit(POWER, slot, _ZERO, constant)
            self.slots[path, index, place] = slot
            product = slot if product == _ONE else self._emit(MULTIPLY, product, slot)
        if logarithm != _ZERO:
            slot = self._emit(CODES["exp"], logarithm)
            product = slot if product == _ONE else self._emit(MULTIPLY, product, slot)
        return product

    def present_tree(self) -> Sum:
        """The tree with the constants as they are now."""
        pairs = zip(self.constants.tolist(), self.free.tolist(), strict=True)
        return with_constants(self.tree, (value if is_free else _fixed(value) for value, is_free in pairs))


def _fixed(value: float) -> Number:
    return int(value) if value.is_integer() else Fraction(value) if (2 * value).is_integer() else value


def with_constants(tree: Sum, constants: Iterator[Any]) -> Sum:
    """Coefficients and exponents are taken in a program's order."""

    def factor(kind: str, argument: Any) -> Factor:
        power = next(constants)
        return Factor(kind, argument if kind is INPUT else with_constants(argument, constants), power)

    return tuple(
        [Term(next(constants), tuple([factor(kind, inner) for kind, inner, _ in term.factors])) for term in tree]
    )
