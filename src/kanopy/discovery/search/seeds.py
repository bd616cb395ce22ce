"""Formulas to start a search from."""

import math
from collections.abc import Collection, Iterator
from itertools import combinations_with_replacement

import numpy as np
from numpy.random import Generator

from kanopy.discovery.expressions.primitives import ONE_SIDED
from kanopy.discovery.expressions.sample import Sample
from kanopy.discovery.expressions.trees import GROUP, INPUT, Factor, Sum, Term

_MAX_TERMS = 36


def plain_seeds(sample: Sample) -> Iterator[Sum]:
    """A constant, polynomials and a power law."""
    x, y, columns = sample.x, sample.y, range(sample.x.shape[1])
    yield (Term(float(y.mean()) or 1e-9),)
    yield (Term(1e-3), *(Term(1e-3, (Factor(INPUT, column),)) for column in columns))
    for degree in 2, 3, 4:
        if math.comb(len(columns) + degree, degree) <= _MAX_TERMS:
            products = [factors for n in range(degree + 1) for factors in combinations_with_replacement(columns, n)]
            design = np.column_stack([x[:, list(product)].prod(1) for product in products])
            weights = np.linalg.lstsq(design * sample.weights[:, None], y * sample.weights)[0].tolist()
            yield tuple(
                Term(c, tuple(Factor(INPUT, n) for n in product)) for c, product in zip(weights, products, strict=True)
            )
    positive = [column for column in columns if sample.is_positive[column]]
    design = np.column_stack([np.ones(len(y)), np.log(x[:, positive])])
    level, *powers = np.linalg.lstsq(design, np.log(abs(y) + 1e-3 * abs(y).mean() + 1e-300))[0].tolist()
    yield (Term(float(np.exp(level) * np.sign(y.mean())), tuple(map(Factor, [INPUT] * len(powers), positive, powers))),)


def random_seed(sample: Sample, functions: Collection[str], generator: Generator) -> Sum:
    """A small network whose products take every positive input, to a learned power."""
    common = [kind for kind in ("exp", "sin", "log") if kind in functions]

    def monomial(spread: float) -> tuple[Factor, ...]:
        def power(is_positive: bool) -> float:
            return float(generator.normal(0, spread)) if is_positive else int(generator.choice([0, 0, 0, 1, 1, 2]))

        return tuple(Factor(INPUT, column, power(is_positive)) for column, is_positive in enumerate(sample.is_positive))

    def terms(count: int, nested: int, is_signed: bool) -> Sum:
        inner = generator.multinomial(nested, np.ones(count) / count)

        def coefficient() -> float:
            return float(generator.uniform(0.3, 1) / count * (generator.choice([-1, 1]) if is_signed else 1))

        return tuple(Term(coefficient(), (*monomial(0.6), *factors(argument))) for argument in inner)

    def factors(nested: int) -> tuple[Factor, ...]:
        if not nested:
            return ()
        within = int(generator.integers(nested))
        if generator.random() < 0.6 or not functions:
            inner = (Term(1.0), *terms(int(generator.choice([1, 1, 2])), within, generator.random() < 0.4))
            factor = Factor(GROUP, inner, float(generator.choice([-1, -1, 1, 0.5, -0.5, 2])))
        else:
            kind = str(generator.choice(common if common and generator.random() < 0.7 else sorted(functions)))
            factor = Factor(kind, terms(int(generator.choice([1, 1, 2])), within, kind not in ONE_SIDED))
        return (factor, *factors(nested - within - 1))

    nested = int(generator.choice([0, 1, 1, 1, 2, 2]))
    count = int(generator.integers(2, 5)) if not nested else int(generator.choice([1, 1, 2]))
    return terms(count, nested, bool(sample.y.min() < 0))
