"""Domains and places, from what users write."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.logic.boolalg import Boolean

from kanopy.arrays import as_tensor, check_finite
from kanopy.checks import checked_range
from kanopy.pde.geometry.corners import inner_corners
from kanopy.pde.geometry.domain import Domain, Region
from kanopy.pde.geometry.sampling import has_points
from kanopy.pde.geometry.shapes import Condition, Polygon, Shape
from kanopy.pde.geometry.surfaces import Box, Level, Plane
from kanopy.pde.language.equations import EQUALS
from kanopy.pde.language.expressions import read
from kanopy.pde.language.vocabulary import Vocabulary

BOUNDARY = "boundary"


def _number(value: Any, vocabulary: Vocabulary) -> Any:
    """Text such as "2*pi" as a float. Anything else is left for the caller's check."""
    value = read(value, vocabulary) if isinstance(value, str) else value
    return float(value) if isinstance(value, Real) or (getattr(value, "is_number", False) and value.is_real) else value


def _condition(given: Any, vocabulary: Vocabulary) -> Any:
    condition = read(EQUALS.sub("==", given) if isinstance(given, str) else given, vocabulary)
    if isinstance(condition, sympy.Symbol) or not isinstance(condition, Boolean):
        raise ValueError("it is no comparison")
    return condition


def read_domain(ranges: Mapping[str, Any], where: Sequence[Any], polygon: Any, vocabulary: Vocabulary) -> Domain:
    ends = [
        checked_range(
            f"the range of {name}",
            [_number(end, vocabulary) for end in pair] if isinstance(pair, list | tuple) else pair,
        )
        for name, pair in ranges.items()
    ]
    box, shapes = Box(vocabulary.variables, *np.array(ends, np.float64).T), list[Shape]()
    for given in where:
        try:
            if not isinstance(given, str | Boolean) or (condition := _condition(given, vocabulary)).has(sympy.Eq):
                raise ValueError("it is no inequality")
            shapes.append(Condition(condition, box))
        except ValueError as error:
            raise ValueError(
                f"where must be an inequality such as 'x**2 + y**2 < 1', or a list of them, but got {given!r}: {error}"
            ) from error
    if polygon is not None:
        vertices = as_tensor("polygon", polygon).double()
        if vertices.shape[1:] != (2,) or len(vocabulary.space) < 2:
            raise ValueError("polygon must be a list of (x, y) vertices, in a domain with two variables in space")
        check_finite("polygon", vertices)
        shapes.append(Polygon(vertices.numpy(force=True), vocabulary.space[:2], box))
    if not has_points(domain := Domain(box, shapes), Region()):
        raise ValueError("where leaves none of the domain's box, or next to none")
    for shape in (shape for shape in shapes if isinstance(shape, Condition) and shape.has_slanted_corners):
        domain.planes += inner_corners(domain, shape.surfaces)
    return domain


class Place(NamedTuple):
    regions: list[Region]  # none of them empty
    shape: Shape | None  # None for all of the boundary


def read_place(text: Any, domain: Domain, vocabulary: Vocabulary) -> Place:
    """From equalities and inequalities, which the word "boundary" may precede.

    Where the equalities meet the boundary along a stretch, the place is that stretch. Otherwise it is a slice.
    """
    rest, is_boundary = re.subn(rf"^\s*{BOUNDARY}\s*($|,|and\b)", "", str(text))
    try:
        condition = _condition(rest, vocabulary) if rest.strip() or not is_boundary else sympy.true
        shape = Condition(condition, domain.box)
    except ValueError as error:
        example = f"'{vocabulary.variables[0]} = {domain.low[0]:g}'"
        raise ValueError(f"a place is 'boundary' or a face such as {example}, but got {text!r}: {error}") from error
    alternatives = sympy.Or.make_args(sympy.to_dnf(condition)) if condition.has(sympy.Eq) else [condition]
    regions, within = [], None if condition == sympy.true else shape
    for alternative in alternatives:
        equalities = [part for part in sympy.And.make_args(alternative) if part.is_Equality]
        options = [shape.surfaces_by_comparison[equality] for equality in equalities]
        for equality in (equality for equality, found in zip(equalities, options, strict=True) if not found):
            axis = domain.box.axes(equality)[0]
            raise ValueError(
                f"the place {text!r} lies outside the domain, where {vocabulary.variables[axis]} runs from "
                f"{domain.low[axis]:.10g} to {domain.high[axis]:.10g}"
            )
        for surfaces in product(*options, *([domain.surfaces] if is_boundary else [])):
            fixed = tuple(sorted({each for each in surfaces if isinstance(each, Plane)}))
            levels = [each for each in surfaces if isinstance(each, Level)]
            if len(levels) > 1:
                raise ValueError(f"the place {text!r} may lie on one curve or slanted line at most")
            if len(dict(fixed)) == len(fixed):
                regions.append(Region(fixed, next(iter(levels), None), within=within))
    regions = list(dict.fromkeys(regions))
    found = [each for region in regions if has_points(domain, each := region._replace(is_boundary=True))]
    found = found or [region for region in regions if not is_boundary and has_points(domain, region)]
    if not found:
        raise ValueError(
            f"the place {text!r} lies outside the domain" + ", because where cuts it off" * bool(domain.shapes)
        )
    return Place(found, within)
