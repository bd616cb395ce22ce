"""Where each condition holds, and those that the equations imply."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kanopy.pde.geometry.domain import Domain, Region
from kanopy.pde.geometry.places import BOUNDARY, read_place
from kanopy.pde.geometry.sampling import has_points
from kanopy.pde.geometry.shapes import Shape
from kanopy.pde.geometry.surfaces import Level, Plane, Surface, distinct, surfaces_of
from kanopy.pde.language.continuity import continuous_quantities, switches
from kanopy.pde.language.equations import Equation, SymbolicEquation, read_equations
from kanopy.pde.language.expressions import names_in, symbol
from kanopy.pde.language.vocabulary import NORMAL, Term, Vocabulary

PERIODIC = "periodic"
MAX_INTERFACES = 2000


@dataclass(frozen=True)
class Constraint:
    """Equations on some regions. Across an interface or a `period`, each one's two values must be the same."""

    label: str
    regions: list[Region]
    equations: list[Equation]
    period: int | None = None

    @property
    def is_interface(self) -> bool:
        return self.regions[0].is_interface


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _is_periodic(given: Any) -> bool:
    return isinstance(given, str) and given.strip().lower() == PERIODIC


def read_conditions(
    given: Mapping[str, Any], equations: list[Equation], domain: Domain, vocabulary: Vocabulary
) -> list[Constraint]:
    """What is named, or periodic, is no part of "boundary"."""
    constraints, named = [], list[Shape | Surface]()
    for place, conditions in given.items():
        if _is_periodic(conditions):
            for axis in domain.space if place == BOUNDARY else [_periodic_axis(place, vocabulary)]:
                constraints.append(_periodic(axis, equations, domain, vocabulary))
                named += [Plane(axis, float(ends[axis])) for ends in (domain.low, domain.high)]
        elif place != BOUNDARY:
            regions, shape = read_place(place, domain, vocabulary)
            if not all(region.surfaces for region in regions):
                raise ValueError(
                    f"the place {place!r} has no equality; for a part of the boundary, write 'boundary, {place}'"
                )
            named += [shape] if shape else domain.surfaces
            constraints.append(_constraint(place, regions, conditions, vocabulary))
    if BOUNDARY in given and not _is_periodic(given[BOUNDARY]):
        if not domain.space:
            raise ValueError(
                f"time has no part in 'boundary', and there is no other variable; use 't = {domain.low[0]:g}'"
            )
        if not (rest := boundary_without(named, domain)):
            raise ValueError("the condition on 'boundary' holds nowhere, because every face has one of its own")
        constraints.append(_constraint(BOUNDARY, rest, given[BOUNDARY], vocabulary))
    return constraints


def boundary_without(others: Sequence[Shape | Surface], domain: Domain) -> list[Region]:
    regions = (region._replace(without=(*region.without, *others)) for region in domain.boundary())
    return [region for region in regions if has_points(domain, region)]


def _constraint(place: str, regions: list[Region], given: Any, vocabulary: Vocabulary) -> Constraint:
    if not (equations := read_equations(listed(given), vocabulary, f"condition at {place!r},")):
        raise ValueError(f"the list of conditions at {place!r} is empty")
    if not all(region.is_boundary for region in regions):
        check_no_normal(equations, f"{place!r} is no boundary in space")
    return Constraint(place, regions, equations)


def check_no_normal(equations: list[Equation], reason: str) -> None:
    for equation in equations:
        for name, term in equation.terms.items():
            if NORMAL in term.derivative:
                raise ValueError(f"{equation.text!r} has the normal derivative {name}, but {reason}")


def _periodic_axis(place: Any, vocabulary: Vocabulary) -> int:
    if place not in vocabulary.variables:
        raise ValueError(f"'periodic' belongs to a variable ({', '.join(vocabulary.variables)}), but got {place!r}")
    return vocabulary.variables.index(place)


def _periodic(axis: int, equations: list[Equation], domain: Domain, vocabulary: Vocabulary) -> Constraint:
    label, region = f"{vocabulary.variables[axis]} periodic", Region.on(Plane(axis, float(domain.low[axis])))
    if not has_points(domain, region):
        raise ValueError(f"{label} needs the box's faces, but where cuts them off")
    quantities = continuous_quantities(equations, axis, vocabulary)
    held = {term.output for quantity in quantities for term in quantity.terms.values()}
    others = (vocabulary.name(Term(output, ())) for output in range(len(vocabulary.outputs)) if output not in held)
    return Constraint(label, [region], [*quantities, *(value_of(name, vocabulary) for name in others)], axis)


def value_of(name: str, vocabulary: Vocabulary, wanted: float = 0) -> Equation:
    return SymbolicEquation(name, symbol(name) - wanted, vocabulary)


def switching_surfaces(equations: Sequence[Equation], domain: Domain) -> list[Surface]:
    """Within the box, on which a known term of these equations jumps or has a kink."""
    written = (equation.written for equation in equations if equation.written is not None)
    known = [each for whole in written for each in switches(whole) if {*names_in(each)} <= {*domain.box.names}]
    surfaces = [surface for each in dict.fromkeys(known) for surface in surfaces_of(each, domain.box)]
    if len(surfaces) > MAX_INTERFACES:
        raise ValueError(f"the terms may jump {MAX_INTERFACES} times at most, but do so {len(surfaces)} times")
    return [
        each
        for each in distinct(surfaces, domain.box)
        if isinstance(each, Level) or domain.low[each.axis] < each.value < domain.high[each.axis]
    ]


def interfaces(equations: list[Equation], domain: Domain, vocabulary: Vocabulary) -> Iterator[Constraint]:
    """One for the planes of each variable, and one for all other surfaces."""
    by_axis: dict[int, list[Region]] = {}
    for surface in switching_surfaces(equations, domain):
        if has_points(domain, region := Region.on(surface)._replace(is_interface=True)):
            by_axis.setdefault(surface.axis if isinstance(surface, Plane) else NORMAL, []).append(region)
    for axis, regions in by_axis.items():
        label = "across curved interfaces" if axis == NORMAL else f"across interfaces in {vocabulary.variables[axis]}"
        yield Constraint(label, regions, continuous_quantities(equations, axis, vocabulary))
