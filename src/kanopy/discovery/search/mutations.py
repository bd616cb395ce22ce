"""Random changes that cut a part of a formula away, and grow a small one from the same inputs.

Gradual changes can pile up corrections that come ever closer to a function without being it. They do reveal what its
argument is.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.random import Generator

from kanopy.discovery.expressions.primitives import BOUNDED, ONE_SIDED
from kanopy.discovery.expressions.programs import Program
from kanopy.discovery.expressions.sample import Sample
from kanopy.discovery.expressions.trees import GROUP, INPUT, Factor, Sum, Term, alone, sum_at, with_sum
from kanopy.discovery.search.atoms import Product

_HALF = Fraction(1, 2)


def _monomials_in(tree: Sum) -> Iterator[Product]:
    """Each with its exponents brought to small whole numbers."""
    for _, factors in tree:
        if powers := [factor for factor in factors if factor.kind is INPUT and abs(factor.power) > 0.05]:
            largest = max(abs(power.power) for power in powers)
            unit = min(abs(power.power) for power in powers if abs(power.power) > 0.3 * largest)
            rounded = (factor._replace(power=round(factor.power / unit)) for factor in powers)
            yield tuple(factor for factor in rounded if factor.power)
        for factor in factors:
            yield from () if factor.kind is INPUT else _monomials_in(factor.argument)


class Mutations:
    def __init__(self, sample: Sample, functions: Collection[str], generator: Generator) -> None:
        self._sample, self._generator = sample, generator
        common = [kind for kind in ("exp", "exp", "exp", "sin", "sin", "cos", "log") if kind in functions]
        self._kinds = [*[GROUP] * 6, *common, *(function for function in functions if function != "sign")]

    def _any(self, options: Sequence[Any]) -> Any:
        return options[int(self._generator.random() * len(options))]

    def _function_of(self, monomial: Product) -> Factor:
        is_positive = all(self._sample.is_positive[factor.argument] for factor in monomial)
        power = self._any((1, 1, 1, 1, -1, -1, 2, -2) if is_positive else (1, 1, 2))
        factors = tuple(factor._replace(power=factor.power * power) for factor in monomial)
        values = np.prod([self._sample.x[:, column] ** own for _, column, own in factors], axis=0)
        kind, reach = self._any(self._kinds), float(abs(values).max()) + 1e-300
        share = self._any((-1, 1)) * self._generator.uniform(0.2, 0.95) / reach
        typical = np.median(abs(values)).item() + 1e-300
        rate = math.copysign(math.exp(self._generator.uniform(-1, 1.5)), share) / typical
        if kind is GROUP:
            term = Term(abs(rate) if abs(rate) > 1 / reach and is_positive else share, factors)
            return Factor(GROUP, (Term(1.0), term), self._any((-1, -1, _HALF, -_HALF, 1, 2, -2)))
        if kind in ONE_SIDED:
            return Factor(kind, self._any(((Term(abs(rate), factors),), (Term(1.0), Term(abs(rate), factors)))))
        factor = Factor(kind, (Term(share if kind in BOUNDED else rate, factors),))
        if self._generator.random() < (0.7 if kind == "exp" else 0.25):
            is_hyperbolic = kind == "exp" and self._generator.random() < 0.25
            partner = Term(self._any((-1.0, 1.0)), (factor._replace(power=-1),) * is_hyperbolic)
            return Factor(GROUP, (partner, Term(1.0 if kind == "exp" else 0.9, (factor,))), self._any((1, -1, -1, 2)))
        return factor

    def _refitted(self, plain: Product, new: Product, values: Any) -> Term:
        """A term near these values, with `new` in it, and the powers of the positive inputs chosen to suit."""
        sample = self._sample
        kept = tuple(factor for factor in plain if not sample.is_positive[factor.argument])
        ratios = values / sample.predict(alone(*kept, *new))
        positive = np.flatnonzero(sample.is_positive)
        if not (np.isfinite(ratios).all() and (abs(np.sign(ratios).mean()) > 0.9) and len(positive)):
            own = sample.predict(alone(*plain, *new))
            return Term(float(own @ values / (own @ own)), (*plain, *new))
        design = np.vstack([sample.leaves[1], np.log(sample.x[:, positive].T)])
        level, *powers = np.linalg.solve(
            design @ design.T + 1e-9 * np.eye(len(design)), design @ np.log(abs(ratios) + 1e-300)
        )
        inputs = (Factor(INPUT, int(column), float(power)) for column, power in zip(positive, powers, strict=True))
        return Term(float(np.exp(level) * np.sign(np.median(ratios))), (*kept, *inputs, *new))

    def of(self, tree: Sum, count: int) -> Iterator[Sum]:
        program = Program(tree, self._sample.is_positive)
        paths = [key[0] for key in program.slots if len(key) == 1]
        for _ in range(count):
            path = self._any(paths) if self._generator.random() < 0.3 else ()
            whole = sum_at(tree, path)
            is_cut = self._generator.random(len(whole)) < self._any((0.4, 0.7, 1))
            if self._generator.random() < 0.4:
                columns = [{f.argument for monomial in _monomials_in((term,)) for f in monomial} for term in whole]
                chosen = self._any(columns)
                is_cut = [column <= chosen for column in columns]
            cut = tuple(term for term, goes in zip(whole, is_cut, strict=True) if goes)
            arguments = (factor.argument for term in cut for factor in term.factors if factor.kind is not INPUT)
            inner = [monomial for argument in arguments for monomial in _monomials_in(argument)]
            if not (monomials := inner * 3 + list(_monomials_in(cut))):
                continue
            monomial = self._any(monomials)
            if self._generator.random() < 0.2:
                monomial = (self._any(monomial),)
            factors = self._any(cut).factors
            plain = tuple(factor for factor in factors if factor.kind is INPUT)
            kept = tuple(factor for factor in factors if factor.kind is not INPUT and self._generator.random() < 0.2)
            new = (*kept, self._function_of(monomial))
            if self._generator.random() < 0.15:
                new += (self._function_of(self._any(monomials)),)
            term = self._refitted(plain, new, self._sample.predict(cut))
            rest = (term for term, goes in zip(whole, is_cut, strict=True) if not goes)
            yield with_sum(tree, path, (*rest, term, *[Term(1e-9)] * (self._generator.random() < 0.2)))
