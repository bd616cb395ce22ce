"""The changes to a formula that are worth a fit.

One backward pass gives the output's slope in every sum and product. That predicts, to first order, what any atom would
gain in any place, so only the few best of many thousand changes are fitted.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from kanopy.arrays import Array
from kanopy.discovery.expressions.programs import Program
from kanopy.discovery.expressions.sample import Sample
from kanopy.discovery.expressions.trees import GROUP, INPUT, Factor, Path, Sum, Term, alone, spliced, sum_at, with_sum
from kanopy.discovery.search.atoms import Atoms, Pick, Product
from kanopy.discovery.search.shapes import Shapes


class Move(NamedTuple):
    family: str
    error: float  # as predicted; comparable within a family
    tree: Sum


def dense(factors: Product, is_positive: list[bool]) -> Product:
    """With a power, too small to matter, of every positive input."""
    return *factors, *(Factor(INPUT, column, 1e-9) for column in np.flatnonzero(is_positive).tolist())


class Neighbourhood:
    def __init__(
        self, tree: Sum, sample: Sample, atoms: Atoms, shapes: Shapes, allows_exp: bool, generator: Generator
    ) -> None:
        self._tree, self._sample, self._atoms, self._shapes = tree, sample, atoms, shapes
        self._allows_exp, self._generator = allows_exp, generator
        self._at = sample.linearise(Program(tree, sample.is_positive))
        self._slots, self._residuals = self._at.program.slots, self._at.residuals
        jacobian = sample.linearise(Program(tree, sample.is_positive, is_loose=True)).jacobian
        jacobian = jacobian[np.isfinite(jacobian).all(1)]
        _, strengths, basis = np.linalg.svd(
            jacobian / (np.linalg.norm(jacobian, axis=1, keepdims=True) + 1e-300), False
        )
        self._basis = basis[strengths > 1e-7]
        self._unexplained = self._residuals - (self._basis @ self._residuals) @ self._basis

    def moves(self) -> Iterator[Move]:
        for path, *rest in self._slots:
            if not rest:
                yield from self._of_sum(path)
            elif len(rest) == 1:
                yield from self._of_term(path, *rest)
            else:
                yield from self._of_factor(path, *rest)

    def _additions(self, direction: Array) -> list[Pick]:
        return self._atoms.best(direction, self._unexplained, self._basis)

    def _reshapings(
        self, argument: Sum, values: Array, old: Array, direction: Array, put: Callable[[Sum], Sum]
    ) -> Iterator[Move]:
        """Changes that put a function of `argument` where `old` is."""
        for error, terms in self._shapes.best(argument, values, direction, self._residuals + direction * old):
            yield Move(terms[0].factors[0].kind, error, put(terms))

    def _multipliers(self, direction: Array) -> Iterator[tuple[float, Factor]]:
        """Factors near 1 + e * atom, for a part whose value times slope is `direction`."""
        for factors, rate, values, error in self._additions(direction):
            if not factors:
                continue
            for power in 1, -1:
                if power == 1 or (rate * values).max() < 1:
                    yield error, Factor(GROUP, (Term(1.0), Term(rate * power, factors)), power)
                else:  # the bracket would pass through zero
                    yield error, Factor(GROUP, (Term(1.0), Term(-0.7 * rate / (rate * values).max(), factors)), -1)
            if self._allows_exp:
                yield error, Factor("exp", (Term(rate / max(1, abs(rate * values).max() / 3), factors),))

    def _of_sum(self, path: Path) -> Iterator[Move]:
        tree, slot, is_positive = sum_at(self._tree, path), self._slots[path,], self._sample.is_positive
        values, slope = self._at.values[slot], self._at.adjoints[slot]

        def put(new: Sum) -> Sum:
            return with_sum(self._tree, path, new)

        for factors, coefficient, _, error in self._additions(slope):
            yield Move("add", error, put((*tree, Term(coefficient, factors))))
            if any(is_positive):
                yield Move("add", error, put((*tree, Term(coefficient, dense(factors, is_positive)))))
        if any(is_positive):
            yield Move("loosen", 0, put(tuple(Term(c, dense(factors, is_positive)) for c, factors in tree)))
        if not path:
            yield Move("loosen", 0, tree)
        if path and tree[0].factors:
            yield Move("loosen", 0, put((*tree, Term(1e-9))))
        if len(tree) > 1:
            for error, factor in self._multipliers(slope * values):
                yield Move("multiply", error, put(alone(Factor(GROUP, tree), factor)))
            for factors, coefficient, _, error in self._atoms.best(slope * values, self._residuals + slope * values):
                yield Move("replace", error, put((Term(coefficient, (Factor(GROUP, tree), *factors)),)))
            yield from self._reshapings(tree, values, values, slope, put)

    def _of_term(self, path: Path, index: int) -> Iterator[Move]:
        tree = sum_at(self._tree, path)
        (coefficient, factors), product = tree[index], self._at.values[self._slots[path, index]]
        slope = self._at.adjoints[self._slots[path,]]
        effect = slope * product * coefficient

        def put(*new: Term) -> Sum:
            return with_sum(self._tree, path, spliced(tree, index, new))

        if len(tree) > 1:
            yield Move("drop", float(np.linalg.norm(effect)), put())
        if not factors:
            return
        for error, factor in self._multipliers(effect):
            yield Move("multiply", error, put(Term(coefficient, (*factors, factor))))
            if factor.power == 1 and factor.kind is GROUP:
                _, (rate, atom) = factor.argument
                yield Move("add", error, put(tree[index], Term(coefficient * rate, (*factors, *atom))))
        for atom, rate, _, error in self._atoms.best(effect, self._residuals + effect):
            if atom:
                yield Move(
                    "replace", error, put(Term(coefficient * rate, dense((*factors, *atom), self._sample.is_positive)))
                )
        if len(factors) > 1 or factors[0].power != 1:
            yield from self._reshapings(alone(*factors), product, coefficient * product, slope, lambda new: put(*new))

    def _of_factor(self, path: Path, index: int, place: int) -> Iterator[Move]:
        tree, slot = sum_at(self._tree, path), self._slots[path, index, place]
        (coefficient, factors), values = tree[index], self._at.values[slot]
        kind, argument, power = factor = factors[place]
        others = spliced(factors, place, [])
        slope = self._at.adjoints[self._slots[path,]] * self._sample.predict((Term(coefficient, others),))
        target = self._residuals + slope * values

        def put(scale: float, *new: Factor) -> Sum:
            term = Term(float(coefficient * scale), (*others, *new))
            return with_sum(self._tree, path, spliced(tree, index, [term]))

        def put_sum(new: Sum) -> Sum:
            if others and self._generator.random() < 0.5:
                return put(new[0].coefficient, *new[0].factors)
            return put(1, Factor(GROUP, new))

        def scaled_move(family: str, new_values: Array, *new: Factor) -> Move:
            column = slope * new_values
            scale = column @ target / (column @ column)
            return Move(family, float(np.linalg.norm(target - scale * column)), put(scale, *new))

        yield scaled_move("drop", np.ones_like(values))
        inner = alone(Factor(INPUT, argument)) if kind is INPUT else argument
        inner_values = (
            self._sample.x[:, argument] if kind is INPUT else self._at.values[self._slots[(*path, (index, place)),]]
        )
        yield from self._reshapings(inner, inner_values, values, slope, put_sum)
        if kind is not INPUT:
            yield scaled_move("drop", inner_values, Factor(GROUP, argument))
            if kind is GROUP and power == 1:
                terms = (Term(float(coefficient * own), (*others, *inner)) for own, inner in argument)
                yield Move("loosen", 0, with_sum(self._tree, path, spliced(tree, index, terms)))
            if kind is not GROUP:
                yield from self._reshapings(alone(factor), values, values, slope, put_sum)
                yield scaled_move("replace", values**2, factor, factor)
        if kind is not INPUT or not self._sample.is_positive[argument]:
            for atom, rate, _, error in self._atoms.best(slope, target):
                yield Move("replace", error, put(rate, *atom))
        if kind is INPUT and not self._sample.is_positive[argument] and type(power) is int:
            for atom, rate, _, error in self._additions(slope * power * inner_values ** (power - 1)):
                yield Move("add", error, put(1, Factor(GROUP, (*inner, Term(rate, atom)), power)))
