"""A differential equation with its domain and conditions."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from kanopy.arrays import as_tensor
from kanopy.pde.conditions import Constraint, check_no_normal, highest_order, listed, read_conditions
from kanopy.pde.domain import Domain, Region
from kanopy.pde.equations import Array, read_equation
from kanopy.pde.vocabulary import Vocabulary

MAX_VARIABLES, MAX_UNKNOWNS = 20, 8


class Problem:
    """Equations for unknown functions of some variables.

    Args:
        domain: each variable's range. One named `t` is time, and has no part in "boundary".
        equations: each as text such as "u_t = u_xx", as SymPy, or as a function that takes tensors named like the
            variables and derivatives and returns the residual.
        conditions: one or a list for each place: "boundary", a face such as "x = 0", or the edge of a `where`.
            `u_n` is the outward normal derivative. {"x": "periodic"} joins the two ends of a variable.
        where: an inequality, or a list of them, that cuts the box.
        parameters: known numbers, by name.
        constants: a first guess for each constant that is to be fitted to the `data`.
        data: measured (points, values). NaN marks an unknown that was not measured at a point.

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
        unknowns: Sequence[str] = ("u",),
        parameters: Mapping[str, float] | None = None,
        constants: Mapping[str, float] | None = None,
        data: Any = None,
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
        self.constants, self.parameters = _numbers(constants), _numbers(parameters or {})
        self.vocabulary = Vocabulary(self.variables, self.unknowns, self.constants, self.parameters)
        self.domain = Domain(domain, [] if where is None else listed(where), self.vocabulary)
        self.equations = [read_equation(text, self.vocabulary, "equation") for text in listed(equations)]
        check_no_normal(self.equations, "only conditions on a boundary can")
        self.conditions = read_conditions(conditions, self.equations, self.domain, self.vocabulary)
        self.data = None if data is None else self._read_data(data)
        self._check_names()
        if self.data is None:
            self._check_determined()

    def constraints(self) -> list[Constraint]:
        return [Constraint("inside", [Region()], self.equations), *self.conditions]

    def is_initial_value(self) -> bool:
        """Whether it is an ODE that is fully given at its start."""
        start, is_plain = (
            Region(((0, self.domain.low[0]),)),
            len(self.variables) == 1 and not self.data and not self.constants,
        )
        return is_plain and all(
            condition.regions == [start] and condition.period is None for condition in self.conditions
        )

    def orders(self) -> list[int]:
        """Of every derivative that is used."""
        return [
            len(term.derivative)
            for constraint in self.constraints()
            for eq in constraint.equations
            for term in eq.terms.values()
        ]

    def as_points(self, name: str, points: Any) -> Array:
        """(rows, variables), from an array in the domain's order, or from a DataFrame by name."""
        points = points[self.variables] if set(self.variables) <= set(getattr(points, "columns", ())) else points
        rows = as_tensor(name, points).double().numpy(force=True)
        rows = rows[:, None] if rows.ndim == 1 and len(self.variables) == 1 else rows
        if rows.ndim != 2 or rows.shape[1] != len(self.variables):
            raise ValueError(
                f"{name} must have a column for each of {', '.join(self.variables)}, but has shape {rows.shape}"
            )
        return rows

    def _read_data(self, data: Any) -> tuple[Array, Array]:
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise ValueError(f"data must be a pair (points, values), but got a {type(data).__name__}")
        points, values = self.as_points("the data's points", data[0]), data[1]
        values = values[self.unknowns] if set(self.unknowns) <= set(getattr(values, "columns", ())) else values
        values, shape = (
            as_tensor("the data's values", values).double().numpy(force=True),
            (len(points), len(self.unknowns)),
        )
        values = values[:, None] if values.ndim == 1 else values
        if values.shape != shape:
            raise ValueError(f"the data's values must have shape {shape}, but have shape {values.shape}")
        if np.isinf(values).any() or np.isnan(values).all():
            raise ValueError("the data's values must be finite, or NaN where nothing was measured, and not all NaN")
        slack = 1e-6 * (self.domain.high - self.domain.low)
        for row in np.flatnonzero(~(np.abs(points - points.clip(self.domain.low, self.domain.high)) <= slack).all(1))[
            :1
        ]:
            raise ValueError(
                f"the data's point {row}, {points[row].tolist()}, lies outside the domain; "
                f"the order is {', '.join(self.variables)}"
            )
        return points, values

    def _check_names(self) -> None:
        used = {term.unknown for equation in self.equations for term in equation.terms.values()}
        for name in (name for number, name in enumerate(self.unknowns) if number not in used):
            raise ValueError(f"the unknown {name} stands in no equation")
        names = {
            name for constraint in self.constraints() for equation in constraint.equations for name in equation.names
        }
        for name in (name for name in self.constants if name not in names):
            raise ValueError(f"the constant {name} stands in no equation or condition")

    def _check_determined(self) -> None:
        """Only what is surely too little. A side of a PDE may rightly be free, as where a flow leaves."""
        if not self.conditions:
            raise ValueError(
                "the problem has no conditions, so it has no one solution; give some, such as {'boundary': 'u = 0'}"
            )
        if len(self.equations) < len(self.unknowns):
            raise ValueError(f"{len(self.unknowns)} unknowns need as many equations, but got {len(self.equations)}")
        is_ordinary = len(self.variables) == 1
        variable = 0 if is_ordinary else self.domain.time
        if variable is not None:
            needed = sum(highest_order(self.equations, unknown, variable) for unknown in range(len(self.unknowns)))
            given = sum(
                len(condition.equations)
                for condition in self.conditions
                for region in condition.regions
                if is_ordinary or variable in dict(region.fixed)
            )
            if given < needed:
                name = self.variables[variable]
                raise ValueError(
                    f"the equations are of order {needed} in {name}, so they need {needed} conditions "
                    f"at places such as '{name} = {self.domain.low[variable]:g}', but got {given}"
                )
            if is_ordinary and given >= needed + len(self.constants):
                return  # spare conditions can fix constants, as for an eigenvalue
        if self.constants:
            raise ValueError(
                f"constants are fitted to data, but there are none; "
                f"give a known {next(iter(self.constants))} in parameters"
            )

    def __repr__(self) -> str:
        functions = ", ".join(f"{unknown}({', '.join(self.variables)})" for unknown in self.unknowns)
        return f"Problem({functions}: {'; '.join(equation.text for equation in self.equations)})"


def _numbers(given: Mapping[str, Any]) -> dict[str, float]:
    for name, value in given.items():
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise ValueError(f"{name} must be a finite number, but got {value!r}")
    return {str(name): float(value) for name, value in given.items()}
