"""The pieces from which formulas grow, each evaluated on a sample, so that one matrix product can try them all."""

import math
from collections.abc import Collection, Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from kanopy.arrays import Array
from kanopy.discovery.expressions.sample import Sample
from kanopy.discovery.expressions.trees import GROUP, INPUT, Factor, Sum, Term, affine, alone, size

Product = tuple[Factor, ...]
_MONOMIALS = 1000  # at most
_COMPLEXITY_PENALTY = 0.05  # of a unit of size in the logarithm of the error; each choice draws a multiple of it


class Pick(NamedTuple):
    factors: Product
    coefficient: float
    values: Array  # of the product
    error: float  # that the formula is predicted to have with it


def _monomial(powers: dict[int, int]) -> Product:
    return tuple(Factor(INPUT, column, power) for column, power in sorted(powers.items()))


def monomials(is_positive: list[bool], most: int, generator: Generator) -> list[Product]:
    """The simplest products of whole powers, and a random choice of the longer ones."""
    count = len(is_positive)
    choices = [(1, -1, 2, -2) if can_divide else (1, 2) for can_divide in is_positive]
    found = [{column: power} for column in range(count) for power in (*choices[column], 3, 4)]
    for length in range(2, min(count, 5) + 1):
        if math.comb(count, length) * 4**length <= 3 * most:
            for columns in combinations(range(count), length):
                found += (dict(zip(columns, powers, strict=True)) for powers in product(*(choices[n] for n in columns)))
            continue
        for draw, row in zip(
            generator.random((most, count)).argsort(), generator.random((most, length)) ** 2, strict=True
        ):
            found.append(
                {n: choices[n][int(u * len(choices[n]))] for n, u in zip(draw[:length].tolist(), row, strict=True)}
            )
    unique = list(dict.fromkeys(map(_monomial, found)))
    lengths = [sum(0.5 + abs(power) / 2 for _, _, power in monomial) for monomial in unique]
    return [unique[n] for n in np.argsort(lengths + 1.5 * generator.random(len(unique)))[:most]]


def _sums_of_two(x: Array, scales: Array, power: int) -> Iterator[Sum]:
    """Sums and differences of two inputs' powers, in the user's units where those are alike."""
    deviations, scales = (x**power).std(0) + 1e-300, scales**power
    for i, j in combinations(range(x.shape[1]), 2):
        is_alike = 0.2 < scales[i] * deviations[i] / (scales[j] * deviations[j]) < 5
        ratio = float(scales[j] / scales[i] if is_alike else deviations[i] / deviations[j])
        for sign in -1, 1:
            yield Term(1.0, _monomial({i: power})), Term(sign * ratio, _monomial({j: power}))


def _curves_of(argument: Sum, values: Array, is_input: bool) -> Iterator[Factor]:
    low, high, mean, deviation = values.min(), values.max(), values.mean(), values.std()
    for rate in (-2, -0.7, 0.7, 2) if is_input else (-1,):
        yield Factor("exp", affine(argument, rate / deviation))
    if low > 0:
        yield Factor("log", argument)
    for centre in mean + deviation * np.array([-1, 0, 1]) if is_input else [0] * bool(low < 0 < high):
        centred = affine(argument, 1 / deviation, -centre / deviation)
        yield from (Factor("abs", centred), Factor(GROUP, centred, 2), Factor("tanh", affine(centred, 2)))
        yield Factor("exp", (Term(-1.0, (Factor(GROUP, centred, 2),)),))
        yield Factor(GROUP, (Term(1.0), Term(2.0, (Factor(GROUP, centred, 2),))), -1)


class Atoms:
    def __init__(self, sample: Sample, scales: Array, functions: Collection[str], generator: Generator) -> None:
        x, is_positive, count = sample.x, sample.is_positive, sample.x.shape[1]
        products: list[Product] = [(), *monomials(is_positive, _MONOMIALS, generator)]
        exponents = np.zeros((len(products), count), int)
        for row, factors in zip(exponents, products, strict=True):
            for _, column, power in factors:
                row[column] = power
        rows = np.ones((len(products), len(x)))
        for column, (own, values) in enumerate(zip(exponents.T, x.T, strict=True)):
            lowest = -2 * is_positive[column]
            rows[own != 0] *= (values ** np.arange(lowest, 5.0)[:, None])[own[own != 0] - lowest]
        self._generator = generator
        self.monomial_count = len(products)

        inputs = [alone(Factor(INPUT, column)) for column in range(count)]
        pairs = [
            *_sums_of_two(x, scales, 1),
            *(alone(*monomial) for monomial in products if sum(abs(f.power) for f in monomial) == 2),
        ]
        triples = [alone(*monomial) for monomial in products if sum(abs(f.power) for f in monomial) == 3]
        triples += 2 * list(_sums_of_two(x, scales, 2))
        mixed = [
            group[n] for group, most in ((pairs, 50), (triples, 25)) for n in generator.permutation(len(group))[:most]
        ]
        arguments = [(tree, sample.predict(tree)) for tree in (*inputs, *mixed)]
        arguments = [argument for argument in arguments if argument[1].std() > 1e-9 * abs(argument[1]).max()]
        squares = [(Factor(GROUP, tree, 2),) for tree in mixed if len(tree) == 2]
        curves = [
            (factor,)
            for argument, values in arguments
            for factor in _curves_of(argument, values, argument in inputs)
            if factor.kind is GROUP or factor.kind in functions
        ]
        curves += squares
        self._products = products + curves

        # A wave turns through `span` radians over its argument's range.
        self._waves = [
            (argument, span / (3.5 * values.std()), values.mean(), values)
            for argument, values in (arguments if "sin" in functions else ())
            for span in (np.arange(3, 70, 2.0) if argument in inputs else np.arange(3, 30, 3.0))
        ]
        phases = np.reshape([rate * (values - mean) for _, rate, mean, values in self._waves], (-1, len(x)))
        self._matrix = np.vstack(
            [rows, *(sample.predict(alone(*curve)) for curve in curves), np.sin(phases), np.cos(phases)]
        )
        self._matrix[~(abs(self._matrix) < 1e50).all(1)] = 0
        self._squares = self._matrix**2
        sizes = [size(alone(*monomial)) for monomial in self._products] + [size(wave[0]) + 5 for wave in self._waves]
        self._penalties = np.exp(2 * _COMPLEXITY_PENALTY * np.array(sizes))

    def best(self, direction: Array, residuals: Array, basis: Array | None = None) -> list[Pick]:
        """The atoms that, times `direction`, best explain the residuals: two monomials, a curve and a wave.

        `basis` has orthonormal rows that span what the formula's own constants can explain.
        """
        lengths = self._squares @ direction**2
        if basis is None:
            moments, spare = self._matrix @ (direction * residuals), lengths
        else:
            products = (np.vstack([residuals, basis]) * direction) @ self._matrix.T
            moments, spare = products[0], lengths - np.einsum("ij,ij->j", products[1:], products[1:])
        coefficients = moments / (np.maximum(spare, 0) + 1e-9 * lengths + 1e-300)
        gains, plain, waves = coefficients * moments, len(self._products), len(self._waves)
        # About its argument's mean, a sine is nearly orthogonal to the cosine.
        gains[plain : plain + waves] += gains[plain + waves :]
        total = residuals @ residuals
        left = np.maximum(total - gains[: plain + waves], 1e-4 * total)
        costs, chosen = np.nan_to_num(left * self._penalties ** self._generator.uniform(1, 6), nan=np.inf), []
        for start, end in (0, self.monomial_count), (self.monomial_count, plain), (plain, plain + waves):
            chosen += [start + costs[start:end].argmin()] if end > start else []
        chosen.append(left[: self.monomial_count].argmin())
        return [self._pick(int(n), coefficients, math.sqrt(left[n])) for n in dict.fromkeys(chosen) if gains[n] > 0]

    def _pick(self, index: int, coefficients: Array, error: float) -> Pick:
        if index < len(self._products):
            return Pick(self._products[index], float(coefficients[index]), self._matrix[index], error)
        argument, rate, mean, values = self._waves[index - len(self._products)]
        sine, cosine = coefficients[index], coefficients[index + len(self._waves)]
        phase = math.atan2(cosine, sine) - rate * mean
        wave = Factor("sin", affine(argument, rate, phase))
        return Pick((wave,), math.hypot(sine, cosine), np.sin(rate * values + phase), error)
