"""A differential equation with its domain and conditions."""

import cmath
from collections.abc import Mapping, Sequence
from numbers import Complex, Real
from typing import Any

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.geometry.domain import Region
from kanopy.pde.geometry.places import read_domain, read_place
from kanopy.pde.geometry.surfaces import Plane
from kanopy.pde.language.continuity import check_jumps
from kanopy.pde.language.equations import Equation, highest_order, is_complex, read_equations, read_expression
from kanopy.pde.language.vocabulary import Vocabulary
from kanopy.pde.statement.conditions import Constraint, check_no_normal, interfaces, listed, read_conditions
from kanopy.pde.statement.measurements import as_points, read_measurements, read_sigma

MAX_VARIABLES, MAX_UNKNOWNS = 20, 8


class Problem:
    """Equations for unknown functions of some variables.

    Args:
        domain: each variable's range. One named `t` is time, and has no part in "boundary".
        equations: each as text such as "u_t = div(k*grad(u))", as SymPy, or as a function that takes tensors named
            like the variables and derivatives and returns the residual. With `I` in any, the unknowns are complex.
        conditions: one or a list for each place: "boundary", a face such as "x = 0", a part of one such as
            "y = 0, x < 2", or the edge of a `where`. `u_n` is the outward normal derivative. {"x": "periodic"} joins
            the two ends of a variable.
        where: inequalities that cut the box, joined by `and`, `or` and `not`, or a list of them.
        polygon: vertices, in order, that cut the box in its first two variables in space.
        parameters: known numbers, by name.
        constants: a first guess for each constant that is to be fitted to the `data`.
        data: measured (points, values). NaN marks an unknown that was not measured at a point.
        sigma: the standard deviation of the values: a number, one for each unknown or row, or one for each value.
        eigenvalue: its name in the equations, for `eigensolve`.

    >>> Problem({"x": (0, 1), "t": (0, 1)}, "u_t = u_xx", {"boundary": "u = 0", "t = 0": "u = sin(pi*x)"})
    Problem(u(x, t): u_t = u_xx)
    """

    def __init__(
        self,
        domain: Mapping[str, Any],
        equations: Any,
        conditions: Mapping[str, Any] | None = None,
        *,
        where: Any = None,
        polygon: Any = None,
        unknowns: Sequence[str] = ("u",),
        parameters: Mapping[str, complex] | None = None,
        constants: Mapping[str, float] | None = None,
        data: Any = None,
        sigma: Any = None,
        eigenvalue: str | None = None,
    ) -> None:
        conditions, constants = {} if conditions is None else conditions, {} if constants is None else constants
        for name, given, example in (
            ("domain", domain, "{'x': (0, 1)}"),
            ("conditions", conditions, "{'boundary': 'u = 0'}"),
            ("constants", constants, "{'D': 1.0}"),
            ("parameters", parameters or {}, "{'D': 1.0}"),
        ):
            if not isinstance(given, Mapping):
                raise ValueError(f"{name} must be a mapping such as {example}, but got {given!r}")
        self.variables, self.unknowns = list(map(str, domain)), list(map(str, listed(unknowns)))
        for name, count, most in (
            ("variables", len(domain), MAX_VARIABLES),
            ("unknowns", len(self.unknowns), MAX_UNKNOWNS),
        ):
            if not 1 <= count <= most:
                raise ValueError(f"a problem has 1 to {most} {name}, but got {count}")
        self.constants: dict[str, float] = _numbers(constants, Real)
        self.parameters, self.eigenvalue = _numbers(parameters or {}, Complex), eigenvalue
        if eigenvalue is not None and (self.constants or data is not None):
            raise ValueError("a problem with an eigenvalue takes no constants or data")
        self.vocabulary = self._vocabulary(
            [*listed(equations), *(e for each in conditions.values() for e in listed(each))]
        )
        self.domain = read_domain(domain, [] if where is None else listed(where), polygon, self.vocabulary)
        self.equations = read_equations(listed(equations), self.vocabulary, "equation")
        check_no_normal(self.equations, "only conditions on a boundary can")
        for equation in self.equations:
            check_jumps(equation, self.vocabulary)
        self.conditions = read_conditions(conditions, self.equations, self.domain, self.vocabulary)
        self.interfaces = list(interfaces(self.equations, self.domain, self.vocabulary))
        self.data = None if data is None else read_measurements(data, self.domain, self.vocabulary)
        self.sigma = None if sigma is None else read_sigma(sigma, self.data, self.vocabulary)
        self._check_names()
        if self.data is None:
            self._check_determined()

    def _vocabulary(self, equations: list[Any]) -> Vocabulary:
        constants = list(self.constants) if self.eigenvalue is None else [self.eigenvalue]
        plain = Vocabulary(self.variables, self.unknowns, constants, self.parameters)
        if any(value.imag for value in self.parameters.values()) or any(is_complex(each, plain) for each in equations):
            return Vocabulary(self.variables, self.unknowns, constants, self.parameters, is_complex=True)
        return plain

    @property
    def outputs(self) -> list[str]:
        """The model's: the unknowns, or the real and the imaginary part of each."""
        return self.vocabulary.outputs

    def constraints(self) -> list[Constraint]:
        """The first is the equations themselves."""
        joins = (interface for interface in self.interfaces if interface.equations)
        return [Constraint("inside", [Region()], self.equations), *self.conditions, *joins]

    def all_equations(self) -> list[Equation]:
        return [equation for constraint in self.constraints() for equation in constraint.equations]

    def order(self, axis: int | None = None) -> int:
        """Of the highest derivative: in one variable in the equations, or of any kind anywhere."""
        if axis is None:
            return max(len(term.derivative) for equation in self.all_equations() for term in equation.terms.values())
        return max(highest_order(self.equations, output, axis) for output in range(len(self.outputs)))

    def marching_axis(self) -> int | None:
        """Time, or an ODE's one variable, if the problem is fully given at its start."""
        axis = 0 if len(self.variables) == 1 else self.domain.time
        if axis is None or self.data or self.vocabulary.constants or not self.order(axis):
            return None
        values = {dict(region.fixed).get(axis) for condition in self.conditions for region in condition.regions}
        is_closed = any(condition.period == axis for condition in self.conditions)
        return axis if values - {None} == {self.domain.low[axis]} and not is_closed else None

    def as_points(self, name: str, points: Any) -> Array:
        """(rows, variables), from an array in the domain's order, or from a DataFrame by name."""
        return as_points(name, points, self.variables)

    def integrand(self, expression: Any, over: str | None) -> tuple[list[Equation], bool, list[Region]]:
        """What `read_expression` gives, and the regions of the place."""
        components, is_vector = read_expression(expression, self.vocabulary)
        regions = [Region()] if over is None else read_place(over, self.domain, self.vocabulary).regions
        if not all(region.is_boundary for region in regions):
            check_no_normal(components, f"{over or 'the domain'!r} is no boundary in space")
        return components, is_vector, regions

    def as_unknowns(self, outputs: Array) -> Any:
        """(rows, unknowns), from (rows, outputs)."""
        return np.ascontiguousarray(outputs).view(np.complex128) if self.vocabulary.is_complex else outputs

    def _check_names(self) -> None:
        parts = len(self.outputs) // len(self.unknowns)
        used = {term.output // parts for equation in self.equations for term in equation.terms.values()}
        for name in (name for number, name in enumerate(self.unknowns) if number not in used):
            raise ValueError(f"the unknown {name} stands in no equation")
        names = {name for equation in self.all_equations() for name in equation.names}
        for name in (name for name in self.vocabulary.constants if name not in names):
            raise ValueError(
                f"the {'eigenvalue' if self.eigenvalue else 'constant'} {name} stands in no equation or condition"
            )

    def _check_determined(self) -> None:
        """Only what is surely too little. A side of a PDE may rightly be free, as where a flow leaves."""
        parts = len(self.outputs) // len(self.unknowns)
        if not self.conditions and self.eigenvalue is None:
            raise ValueError(
                "the problem has no conditions, so it has no one solution; give some, such as {'boundary': 'u = 0'}"
            )
        if len(self.equations) < len(self.outputs):
            raise ValueError(
                f"{len(self.unknowns)} unknowns need as many equations, but got {len(self.equations) // parts}"
            )
        is_ordinary = len(self.variables) == 1
        axis = 0 if is_ordinary else self.domain.time
        if axis is not None:
            needed = sum(highest_order(self.equations, output, axis) for output in range(len(self.outputs))) // parts
            given = sum(
                len(condition.equations) // parts
                for condition in self.conditions
                for region in condition.regions
                if any(isinstance(each, Plane) and each.axis == axis for each in region.surfaces)
            )
            # At a singular point, as for Legendre's equation, an eigenfunction needs only to stay finite.
            if given < needed and self.eigenvalue is None:
                name = self.variables[axis]
                raise ValueError(
                    f"the equations are of order {needed} in {name}, so they need {needed} conditions "
                    f"at places such as '{name} = {self.domain.low[axis]:g}', but got {given}"
                )
            if is_ordinary and given >= needed + len(self.constants):
                return  # spare conditions can fix constants
        if self.constants:
            raise ValueError(
                f"constants are fitted to data, but there are none; give a known {next(iter(self.constants))} in "
                "parameters, or name an eigenvalue in eigenvalue="
            )

    def __repr__(self) -> str:
        functions = ", ".join(f"{unknown}({', '.join(self.variables)})" for unknown in self.unknowns)
        return f"Problem({functions}: {'; '.join(dict.fromkeys(equation.text for equation in self.equations))})"


def _numbers(given: Mapping[str, Any], kind: type) -> dict[str, Any]:
    for name, value in given.items():
        if isinstance(value, bool) or not isinstance(value, kind) or not cmath.isfinite(value):  # type: ignore[arg-type]
            raise ValueError(f"{name} must be a finite number, but got {value!r}")
    return {str(name): complex(value) if complex(value).imag else complex(value).real for name, value in given.items()}
