"""Where each condition holds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from kanopy.pde.domain import Domain, Region, number
from kanopy.pde.equations import Equation, parse, read_equation, real
from kanopy.pde.vocabulary import NORMAL, Term, Vocabulary

BOUNDARY, PERIODIC = "boundary", "periodic"


@dataclass(frozen=True)
class Constraint:
    """Equations on some regions. With a `period`, each value is its difference across that variable's range."""

    label: str
    regions: list[Region]  # of equal dimensions
    equations: list[Equation]
    period: int | None = None


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def read_conditions(
    given: Mapping[str, Any], equations: list[Equation], domain: Domain, vocabulary: Vocabulary
) -> list[Constraint]:
    """A face that is named, or periodic, is no part of "boundary"."""
    constraints, named = [], set()
    for place, conditions in given.items():
        if isinstance(conditions, str) and conditions.strip().lower() == PERIODIC:
            for variable in domain.space if place == BOUNDARY else [_periodic_variable(place, vocabulary)]:
                constraints.append(_periodic(variable, equations, domain, vocabulary))
                named |= {Region(((variable, float(ends[variable])),)) for ends in (domain.low, domain.high)}
        elif place != BOUNDARY:
            named.add(region := _region(place, domain, vocabulary))
            constraints.append(_constraint(place, [region], conditions, domain, vocabulary))
    if BOUNDARY in given and str(given[BOUNDARY]).strip().lower() != PERIODIC:
        if not domain.space:
            raise ValueError(
                f"time has no part in 'boundary', and there is no other variable; use 't = {domain.low[0]:g}'"
            )
        rest = [face for face in domain.boundary() if face not in named]
        if not rest:
            raise ValueError("the condition on 'boundary' holds nowhere, because every face has one of its own")
        constraints.append(_constraint(BOUNDARY, rest, given[BOUNDARY], domain, vocabulary))
    return constraints


def _constraint(place: str, regions: list[Region], given: Any, domain: Domain, vocabulary: Vocabulary) -> Constraint:
    equations = [read_equation(text, vocabulary, f"condition at {place!r},") for text in listed(given)]
    if not equations:
        raise ValueError(f"the list of conditions at {place!r} is empty")
    if not set(regions) <= set(domain.boundary()):
        check_no_normal(equations, f"{place!r} is no boundary in space")
    return Constraint(place, regions, equations)


def check_no_normal(equations: list[Equation], reason: str) -> None:
    for equation in equations:
        for name, term in equation.terms.items():
            if NORMAL in term.derivative:
                raise ValueError(f"{equation.text!r} has the normal derivative {name}, but {reason}")


def highest_order(equations: list[Equation], unknown: int, variable: int) -> int:
    terms = (term for equation in equations for term in equation.terms.values() if term.unknown == unknown)
    return max((term.derivative.count(variable) for term in terms), default=0)


def _periodic_variable(place: Any, vocabulary: Vocabulary) -> int:
    if place not in vocabulary.variables:
        raise ValueError(f"'periodic' belongs to a variable ({', '.join(vocabulary.variables)}), but got {place!r}")
    return vocabulary.variables.index(place)


def _periodic(variable: int, equations: list[Equation], domain: Domain, vocabulary: Vocabulary) -> Constraint:
    """Each unknown matches across the range, with its derivatives below the highest in the equations."""
    names = [
        vocabulary.name(Term(unknown, (variable,) * order))
        for unknown in range(len(vocabulary.unknowns))
        for order in range(max(highest_order(equations, unknown, variable), 1))
    ]
    label, region = f"{vocabulary.variables[variable]} periodic", Region(((variable, float(domain.low[variable])),))
    if not domain.has(region):
        raise ValueError(f"{label} needs the box's faces, but where cuts them off")
    return Constraint(label, [region], [read_equation(name, vocabulary, "condition") for name in names], variable)


def _region(place: Any, domain: Domain, vocabulary: Vocabulary) -> Region:
    """From "x = 0", "x = 0, y = 1", or the equation of a cut's edge."""
    sides = [re.split("==?", equality) for equality in re.split(r",|\band\b", str(place))]
    if any(len(side) != 2 for side in sides):
        example = f"'{vocabulary.variables[0]} = {domain.low[0]:g}'"
        raise ValueError(f"a condition's place is 'boundary' or a face such as {example}, but got {place!r}")
    level = real(parse(sides[0][0], vocabulary) - parse(sides[0][1], vocabulary))
    for index, cut in enumerate(domain.cuts if len(sides) == 1 else ()):
        if sympy.cancel(sympy.nsimplify(level / cut.level, tolerance=1e-12, rational=True)).is_number:
            return Region(cut=index)
    region = Region(tuple(sorted(dict(_face(place, name, text, domain, vocabulary) for name, text in sides).items())))
    if not domain.has(region):
        raise ValueError(f"the place {place!r} lies outside the domain, because where cuts it off")
    return region


def _face(place: str, name: str, text: str, domain: Domain, vocabulary: Vocabulary) -> tuple[int, float]:
    value, names = number(text, vocabulary), vocabulary.variables
    if name.strip() not in names or not isinstance(value, float):
        raise ValueError(
            f"the place {place!r} must set one of {', '.join(names)} to a number, or be the edge of a where"
        )
    variable = names.index(name.strip())
    ends = np.array([domain.low[variable], domain.high[variable]])
    value = next((float(end) for end in ends if abs(end - value) <= 1e-9 * np.ptp(ends)), value)
    if not ends[0] <= value <= ends[1]:
        raise ValueError(
            f"the place {place!r} lies outside the domain, "
            f"where {names[variable]} runs from {ends[0]:.10g} to {ends[1]:.10g}"
        )
    return variable, value
