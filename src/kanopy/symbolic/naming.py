"""Suggesting and giving a name to one edge."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kanopy.arrays import as_tensor, check_finite
from kanopy.functions import Function, find_function, find_functions
from kanopy.network import (
    KAN,
    Edge,
    LayerParts,
    Named,
    Place,
    Units,
    checked_rows,
    locate,
    named_curve,
    node_values,
    with_edges,
)
from kanopy.symbolic.matching import POINTS, Match, match_curve

_CURVE_ERROR = 2e-3  # a learned curve is seldom truer than this, so a closer fit earns little
_COMPLEXITY_PENALTY = 0.25  # of a unit of size, in the logarithm of the error


class Suggestion(NamedTuple):
    function: str
    r2: float  # against the edge's present curve, on the values that it takes
    size: float
    constants: dict[str, float]  # as in `Edge`


class Suggestions(list[Suggestion]):
    """A list, best first, that prints as a table."""

    def __repr__(self) -> str:
        rows = (
            f"{suggestion.function:<10}{suggestion.r2:10.6f}{suggestion.size:6g}  "
            + ", ".join(f"{name}={value:.4g}" for name, value in suggestion.constants.items())
            for suggestion in self
        )
        return "\n".join([f"{'f':<10}{'r2':>10}{'size':>6}  c*f(a*x + b) + d", *rows])


def suggest_symbolic(
    model: KAN, x: Any, edge: tuple[int, int, int], functions: Iterable[Any] | None = None, top: int | None = 5
) -> Suggestions:
    """The functions that fit an edge, ranked by error and simplicity together.

    Args:
        functions: names from the library and `Function`s of your own; by default, all but its four rarest.
        top: how many to list, or None for all.
    """
    place = locate(model, edge)
    matches = ranked_matches(model, place, _points(model, x, place), find_functions(functions))
    units = Units.at(model, place)
    return Suggestions(
        Suggestion(f.name, 1 - error**2, f.size, units.outer_constants(constants))
        for f, constants, error in matches[:top]
    )


def fix_symbolic(
    model: KAN, x: Any, edge: tuple[int, int, int], function: str | Function, constants: Sequence[float] | None = None
) -> KAN:
    """A copy in which the edge is c * f(a*x + b) + d, fitted to its present curve. `fit` trains the constants on.

    Args:
        constants: (a, b, c, d), and the exponent of "x^p", in the units of `kanopy.edge`, in place of fitted ones.
    """
    place, function = locate(model, edge), find_function(function)
    points, units = _points(model, x, place), Units.at(model, place)
    if constants is None:
        found = [match.constants for match in ranked_matches(model, place, points, [function])]
    else:
        given = as_tensor("constants", constants).cpu().double()
        if given.shape != (4 + function.has_exponent,):
            wanted = ", ".join("abcdp"[: 4 + function.has_exponent])
            raise ValueError(f"{function.name} takes the constants ({wanted}), but got {constants!r}")
        check_finite("constants", given)
        found = [units.inner_constants(given.tolist())]
    if not found or not named_curve(function, found[0], points).isfinite().all():
        low, high = (units.shift + units.scale * points[[0, -1]]).tolist()
        raise ValueError(f"{function.name} is not finite on all that the edge takes, from {low:.4g} to {high:.4g}")
    return with_edges(model, {place: Named(function, found[0])})


def _points(model: KAN, x: Any, place: Place) -> Tensor:
    return node_values(model, checked_rows(model, x, 2))[place.layer].of(place.pair[0])


def ranked_matches(model: KAN, place: Place, values: Tensor, functions: Sequence[Function]) -> list[Match]:
    """`values` are those of the edge's node, rising."""
    points = values[torch.linspace(0, len(values) - 1, min(POINTS, len(values)), device="cpu").round().long()]
    curve = Edge.of(model, LayerParts.of(model.layers[place.layer]), place)
    origin = -curve.units.shift / curve.units.scale

    def cost(match: Match) -> float:
        phase = abs(match.constants[0] * origin + match.constants[1]).item()  # settles a tie, as of sin and cos
        penalty = _COMPLEXITY_PENALTY * match.function.size + 1e-3 * math.tanh(phase)
        return math.log(match.error + _CURVE_ERROR) + penalty

    # A step outside the domain must stay possible to refuse, so rounding to the model's dtype may not take one.
    dtype = model.input_shift.dtype

    def is_finite(match: Match) -> bool:
        return bool(named_curve(match.function, match.constants.to(dtype), values.to(dtype)).isfinite().all())

    return sorted(filter(is_finite, match_curve(points, curve.in_model_units(points), functions, origin)), key=cost)
