"""Functions of the target that may have a plainer formula than the target has."""

from collections.abc import Callable, Collection
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.discovery.expressions.trees import GROUP, Factor, Number, Sum, Term


class Transform(NamedTuple):
    """The target is `sign` times a function, to a power, of what is searched for."""

    kind: str
    power: Number
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]  # of the target in what is searched for, given the target
    sign: float = 1.0

    def outer(self, tree: Sum) -> Sum:
        return (Term(self.sign, (Factor(self.kind, tree, self.power),)),)


IDENTITY = Transform(GROUP, 1, np.positive, np.ones_like)
_OF_ONE_SIGN = (
    Transform(GROUP, -1, np.reciprocal, np.square),
    Transform(GROUP, Fraction(1, 2), np.square, np.reciprocal),
    Transform("exp", 1, np.log, np.positive),
    Transform(GROUP, 2, np.sqrt, np.sqrt),
    Transform(GROUP, Fraction(-1, 2), lambda y: y**-2.0, lambda y: y**3),
)


def transforms(y: Array, functions: Collection[str]) -> list[Transform]:
    """Noise may carry a few values across zero."""
    sign = 1.0 if np.median(y) > 0 else -1.0
    if np.mean(sign * y > 0) < 0.85:
        return []
    return [transform._replace(sign=sign) for transform in _OF_ONE_SIGN if transform.kind in (GROUP, *functions)]
