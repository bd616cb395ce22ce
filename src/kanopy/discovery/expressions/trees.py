"""Formulas in the shape of a KAN with named edges: sums of products of powers of inputs and of functions of sums.

A constant that is a `float` is free, and is fitted. An `int` or a `Fraction` is fixed.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from kanopy.discovery.expressions.primitives import PRIMITIVES

Number = Any
INPUT, GROUP = "input", "group"  # a factor's kind, if it is no function: a column, or a sum in brackets


class Factor(NamedTuple):
    kind: str
    argument: Any  # a column's number, or a Sum
    power: Number = 1


class Term(NamedTuple):
    coefficient: Number
    factors: tuple[Factor, ...] = ()


Sum = tuple[Term, ...]
Path = tuple[tuple[int, int], ...]  # to an inner sum: a term and a factor at each level

NATS = 2.5  # that it takes to write down one unit of size
_KIND_SIZES = {INPUT: 1.0, GROUP: 0.0} | {name: min(entry.size - 0.5, 2.5) for name, entry in PRIMITIVES.items()}
_COEFFICIENT = 2.0


def size(tree: Sum) -> float:
    """The length of the formula's description. An input counts 1, a free coefficient 2 and a free exponent 4."""
    return sum(map(term_size, tree))


def term_size(term: Term) -> float:
    total = _COEFFICIENT if type(term.coefficient) is float else 1.0
    for kind, argument, power in term.factors:
        total += _KIND_SIZES[kind] + power_size(power) + (0 if kind is INPUT else size(argument))
    return total


def power_size(power: Number) -> float:
    if type(power) is int:
        return (0, 0, 0.5, 1)[abs(power)] + 0.1 * (power < 0) if abs(power) < 4 else 1.5
    return 4.0 if type(power) is float else 1.0 if -1 < power < 1 else 1.5


def only_multiplies(tree: Sum) -> bool:
    return all(
        type(power) is int and power > 0 and (kind is INPUT or only_multiplies(argument))
        for term in tree
        for kind, argument, power in term.factors
    )


def outline(tree: Sum) -> Any:
    """The formula without its coefficients and free exponents, to compare and to sort by."""
    return tuple([term_outline(term) for term in tree])


def term_outline(term: Term) -> Any:
    return tuple([factor_outline(factor) for factor in term.factors])


def factor_outline(factor: Factor) -> Any:
    kind, argument, power = factor
    power = 0.1 if type(power) is float else power
    return (0, argument, power) if kind is INPUT else (1, kind, outline(argument), power)


def sum_at(tree: Sum, path: Path) -> Sum:
    for term, factor in path:
        tree = tree[term].factors[factor].argument
    return tree


def spliced(items: tuple[Any, ...], index: int, new: Iterable[Any]) -> tuple[Any, ...]:
    return (*items[:index], *new, *items[index + 1 :])


def with_sum(tree: Sum, path: Path, new: Sum) -> Sum:
    if not path:
        return new
    (index, place), (coefficient, factors) = path[0], tree[path[0][0]]
    kind, argument, power = factors[place]
    factor = Factor(kind, with_sum(argument, path[1:], new), power)
    return spliced(tree, index, [Term(coefficient, spliced(factors, place, [factor]))])


def affine(tree: Sum, scale: float, shift: float = 0.0) -> Sum:
    return (*(Term(float(coefficient * scale), factors) for coefficient, factors in tree), Term(float(shift)))


def alone(*factors: Factor) -> Sum:
    return (Term(1.0, factors),)
