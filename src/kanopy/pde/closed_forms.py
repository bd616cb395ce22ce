"""Formulas for a solution, checked against the problem itself."""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import sympy

from kanopy.discovery import Discovery, discover, tidy
from kanopy.pde.api import solve
from kanopy.pde.collocation import Collocation
from kanopy.pde.equations import Array, numeric, real
from kanopy.pde.residuals import Block, Trial, plain_derivatives
from kanopy.pde.solution import Solution
from kanopy.symbolic import formula, from_formula

_ROWS, _CHECKED_ROWS = 1000, 16_000
_ROUGH = 1e-2  # a residual that shows something which the formula's check may have stepped over
_EXACT = 1e-11  # a relative residual that rounding explains
_NEAR = 1e-4  # one that the digits of a formula's constants may explain
_SHARES = 0.1, 0.9  # of the time left. On noise a search never knows that it is done, but the equation can tell it
_SMALL = 25  # operations, past which SymPy can take very long to simplify
_BLUR = 20  # noise, over the solution's residual. It hides the network's own smooth error, which a search would model


def closed_forms(solution: Solution, time_limit: float, seed: int) -> list[Discovery]:
    """One for each unknown."""
    start, problem, generator = time.perf_counter(), solution.problem, np.random.default_rng(seed)
    trial = Trial(problem, solution.model, solution.constants)
    blocks = Collocation(trial, generator).fresh(_CHECKED_ROWS)
    x, names = blocks[0].points.places[:_ROWS], problem.variables
    values = solution.predict(x)
    blurred = values + generator.normal(size=values.shape) * values.std(0) * np.clip(
        _BLUR * solution.residual, 1e-8, 1e-2
    )

    def searches() -> Iterator[list[Discovery]]:
        if np.abs(values).max() < _BLUR * solution.residual * solution.model.output_scale.abs().min():
            yield [tidy(sympy.Integer(0), x, 0 * y, names, seed) for y in values.T]
        if (named := _named(solution)) is not None:
            yield [tidy(law, x, y, names, seed) for law, y in zip(named, values.T, strict=True)]
        for share in _SHARES:
            seconds = share * max(time_limit - (time.perf_counter() - start), 0) / len(problem.unknowns)
            found = [discover(x, y, names=names, time_limit=seconds, progress=False, seed=seed) for y in blurred.T]
            yield found
            if all(law.status != "out of time" for law in found):
                break

    results = []
    for found in searches():
        misfit = _misfit(trial, blocks, found)
        if _EXACT < misfit < _NEAR and not problem.data:
            found, misfit = min((found, misfit), *_polished(solution, blocks, found, seed), key=lambda pair: pair[1])
        results.append((misfit, found))
        if misfit < _EXACT:
            break
    misfit, found = min(results, key=lambda pair: pair[0])
    is_exact = misfit < _EXACT and solution.residual < _ROUGH
    errors = [float(np.sqrt(np.mean((law.predict(x) - y) ** 2))) for law, y in zip(found, values.T, strict=True)]
    seconds = time.perf_counter() - start
    found = [_simplified(law) for law in found] if is_exact else found
    return [
        replace(
            law,
            exact=is_exact,
            error=error,
            relative_error=error / (y.std() or 1),
            outliers=[],
            seconds=seconds,
        )
        for law, error, y in zip(found, errors, values.T, strict=True)
    ]


def _simplified(exact: Discovery) -> Discovery:
    """Waves along diagonals are often a product in disguise."""
    forms = [exact.expression]
    if exact.size < _SMALL and not exact.expression.has(sympy.Float):
        forms.append(sympy.trigsimp(sympy.expand_trig(sympy.expand(exact.expression))))
    shortest = min(forms, key=sympy.count_ops)
    return replace(exact, expression=shortest, size=int(sympy.count_ops(shortest)), status="finished")


def _named(solution: Solution) -> list[Any] | None:
    try:
        return formula(solution.model)
    except ValueError:  # some edges are curves
        return None


def _polished(
    solution: Solution, blocks: list[Block], found: list[Discovery], seed: int
) -> Iterator[tuple[list[Discovery], float]]:
    """Solving again, from the formulas as a network, brings their constants to full precision."""
    problem, x = solution.problem, blocks[0].points.places[:_ROWS]
    try:
        start = from_formula([law.expression for law in found], problem.variables)
        problem = copy.copy(problem)
        problem.constants = solution.constants
        polished = solve(problem, start, tolerance=1e-15, time_limit=2, progress=False, seed=seed)
        values = polished.predict(x)
        found = [tidy(law.expression, x, y, problem.variables, seed) for law, y in zip(found, values.T, strict=True)]
    except ValueError:  # it leaves a function's domain
        return
    yield found, _misfit(Trial(problem, solution.model, polished.constants), blocks, found)


@np.errstate(all="ignore")
def _misfit(trial: Trial, blocks: list[Block], found: list[Discovery]) -> float:
    """The largest relative residual of the formulas, with SymPy's own derivatives."""
    problem, worst = trial.problem, 0.0
    symbols = [sympy.Symbol(name, real=True) for name in problem.variables]

    def at(places: Array, unknown: int, derivative: tuple[int, ...]) -> Array:
        expression = reduce(sympy.diff, (symbols[index] for index in derivative), real(found[unknown].expression))
        if expression.has(sympy.DiracDelta, sympy.Derivative):  # a kink, which the equation does not allow
            return np.full(len(places), np.inf)
        return numeric([expression], problem.variables)(dict(zip(problem.variables, places.T, strict=True)))[0]

    for block in blocks:
        values = trial.known_values(block.points.places)
        for equation, size in zip(block.constraint.equations, block.sizes, strict=True):
            for name, term in equation.terms.items():
                values[name] = sum(
                    sign * factor * at(places, term.unknown, derivative)
                    for sign, places in block.sides(problem.domain)
                    for derivative, factor in plain_derivatives(term, block.points.normals)
                )
            worst = max(worst, np.nan_to_num(np.abs(equation.residual(values) * block.scales).max() / size, nan=np.inf))
    return float(worst)
