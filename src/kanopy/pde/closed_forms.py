"""Formulas for a solution, checked against the problem itself."""

import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import sympy

from kanopy.arrays import Array
from kanopy.discovery import Discovery, discover, tidy
from kanopy.network import KAN
from kanopy.pde.collocation.clock import Clock
from kanopy.pde.collocation.fresh import random_blocks, sized
from kanopy.pde.collocation.outcome import Outcome, Settings
from kanopy.pde.collocation.residuals import Block, Candidate, Derivatives, Side, residuals, values_at
from kanopy.pde.dense.course import solve_by_network
from kanopy.pde.dense.networks import starting_trial
from kanopy.pde.dense.trial import Trial
from kanopy.pde.geometry.surfaces import along
from kanopy.pde.language.expressions import numeric, real, symbol
from kanopy.pde.language.vocabulary import Derivative
from kanopy.symbolic import formula, from_formula

_ROWS, _CHECKED_ROWS = 1000, 16_000
_ROUGH = 1e-2  # an error that shows something which the formula's check may have stepped over
_EXACT = 1e-11  # a relative residual that rounding explains
_NEAR = 1e-4  # one that the digits of a formula's constants may explain
_SHARES = 0.1, 0.9  # of the time left. On noise a search never knows that it is done, but the equation can tell it
_SMALL = 25  # operations, past which SymPy can take very long to simplify
_BLUR = 20  # noise, over the solution's error. It hides the network's own smooth error, which a search would model


def closed_forms(outcome: Outcome, model: KAN, time_limit: float, seed: int) -> list[Discovery]:
    """One for each output."""
    start, solved, generator = time.perf_counter(), outcome.candidate, np.random.default_rng(seed)
    problem, units = solved.problem, model.output_scale.abs().numpy(force=True)
    blocks = sized(solved, random_blocks(problem, _CHECKED_ROWS, generator), units)
    x, names = blocks[0].points.places[:_ROWS], problem.variables
    values, blur = values_at(solved.field, x), np.clip(_BLUR * outcome.error, 1e-8, 1e-2)
    blurred = values + generator.normal(size=values.shape) * values.std(0) * blur

    def searches() -> Iterator[list[Discovery]]:
        if np.abs(values).max() < blur * units.min():
            yield [tidy(sympy.Integer(0), x, 0 * y, names, seed) for y in values.T]
        if (named := _named(model)) is not None:
            yield [tidy(law, x, y, names, seed) for law, y in zip(named, values.T, strict=True)]
        if len(names) > 1 and (products := _separated(solved, x, values, blur, time_limit * _SHARES[0], seed)):
            yield [tidy(law, x, y, names, seed) for law, y in zip(products, values.T, strict=True)]
        for share in _SHARES:
            seconds = share * max(time_limit - (time.perf_counter() - start), 0) / len(problem.outputs)
            found = [discover(x, y, names=names, time_limit=seconds, progress=False, seed=seed) for y in blurred.T]
            yield found
            if all(law.status != "out of time" for law in found):
                break

    results = []
    for found in searches():
        misfit = _misfit(solved, blocks, found)
        if _EXACT < misfit < _NEAR and not problem.data:
            found, misfit = min((found, misfit), *_polished(solved, blocks, found, seed), key=lambda pair: pair[1])
        results.append((misfit, found))
        if misfit < (_NEAR if problem.data else _EXACT):  # fitted constants have no last digits to find
            break
    misfit, found = min(results, key=lambda pair: pair[0])
    is_exact = misfit < _EXACT and outcome.error < _ROUGH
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


def _separated(solved: Candidate, x: Array, values: Array, blur: float, seconds: float, seed: int) -> list[Any]:
    """If each output is one product, the formulas of its factors, which are far quicker to find. Otherwise none."""
    names, generator, laws = solved.problem.variables, np.random.default_rng(seed), []
    for output, y in enumerate(values.T):
        peak, height = x[np.abs(y).argmax()], y[np.abs(y).argmax()] or 1
        factors = [
            values_at(solved.field, along(peak, axis, column))[:, output] / height for axis, column in enumerate(x.T)
        ]
        if not np.std(height * np.prod(factors, 0) - y) < blur * y.std():
            return []
        options: dict[str, Any] = {
            "time_limit": seconds / values.shape[1] / len(names),
            "progress": False,
            "seed": seed,
        }
        found = (
            discover(column[:, None], factor + blur * generator.normal(size=len(y)), names=[name], **options)
            for name, column, factor in zip(names, x.T, factors, strict=True)
        )
        laws.append(sympy.Mul(height, *(law.expression for law in found)))
    return laws


def _simplified(exact: Discovery) -> Discovery:
    """Waves along diagonals are often a product in disguise."""
    forms = [exact.expression]
    if exact.size < _SMALL and not exact.expression.has(sympy.Float):
        forms.append(sympy.trigsimp(sympy.expand_trig(sympy.expand(exact.expression))))
    shortest = min(forms, key=sympy.count_ops)
    return replace(exact, expression=shortest, size=int(sympy.count_ops(shortest)), status="finished")


def _named(model: KAN) -> list[Any] | None:
    try:
        return formula(model)
    except ValueError:  # some edges are curves
        return None


def _polished(
    solved: Candidate, blocks: list[Block], found: list[Discovery], seed: int
) -> Iterator[tuple[list[Discovery], float]]:
    """Solving again, from the formulas as a network, brings their constants to full precision."""
    problem, x = solved.problem, blocks[0].points.places[:_ROWS]
    try:
        start = from_formula([law.expression for law in found], problem.variables)
        trial = Trial(
            problem, starting_trial(problem, start, np.random.default_rng(seed), None).model, solved.constants
        )
        polished = solve_by_network(trial, Settings(1e-15, seed=seed), Clock(2), True, None).candidate
        values = values_at(polished.field, x)
        found = [tidy(law.expression, x, y, problem.variables, seed) for law, y in zip(found, values.T, strict=True)]
    except ValueError:  # it leaves a function's domain
        return
    yield found, _misfit(polished, blocks, found)


class _Formulas(NamedTuple):
    """A field, with SymPy's own derivatives."""

    expressions: list[Any]
    variables: list[str]

    def derivatives(self, side: Side, wanted: Collection[Derivative]) -> Derivatives:
        values, found = dict(zip(self.variables, side.nearby.T, strict=True)), {}
        for derivative in wanted:
            taken = [
                reduce(sympy.diff, (symbol(self.variables[axis]) for axis in derivative), each)
                for each in self.expressions
            ]
            # A kink is something that the equation does not allow.
            smooth = [sympy.oo if each.has(sympy.DiracDelta, sympy.Derivative) else each for each in taken]
            found[derivative] = np.stack(numeric(smooth, self.variables)(values), 1)
        return found


def _misfit(solved: Candidate, blocks: list[Block], found: list[Discovery]) -> float:
    """The largest relative residual of the formulas."""
    formulas = solved._replace(field=_Formulas([real(law.expression) for law in found], solved.problem.variables))
    return max(float(np.nan_to_num(np.abs(residuals(formulas, block)).max(), nan=np.inf)) for block in blocks)
