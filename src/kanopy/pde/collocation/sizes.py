"""The levels and sizes that a problem's conditions and sources give its outputs, before any solve."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Block, Candidate, Derivatives, Evaluation, Side
from kanopy.pde.language.vocabulary import Derivative
from kanopy.pde.statement.problem import Problem


class Constant(NamedTuple):
    """A field."""

    levels: Array  # (outputs,)

    def derivatives(self, side: Side, wanted: Collection[Derivative]) -> Derivatives:
        return {each: np.tile(self.levels * (not each), (len(side.places), 1)) for each in wanted}


def reaches(block: Block, lengths: Array) -> dict[str, Array]:
    """Each term's size for half a wave of size one over these lengths, (variables,) or (rows, variables)."""
    rates = np.pi / lengths
    return {
        name: sum(np.abs(factor) * rates[..., derivative].prod(-1) for derivative, factor in parts)  # type: ignore[misc]
        for name, (_, parts) in block.parts.items()
    }


def _evaluated(problem: Problem, levels: Array, blocks: Sequence[Block]) -> list[Evaluation]:
    constants = dict.fromkeys(problem.vocabulary.constants, 0.0) | problem.constants
    return [Evaluation.of(Candidate(problem, Constant(levels), constants), block) for block in blocks]


@np.errstate(all="ignore")
def first_levels(problem: Problem, blocks: Sequence[Block]) -> Array:
    """A constant to start from: the median of the values that conditions and data ask for, or else zero.

    If the equations have no value there, or do not respond, it is the first of some others at which they do.
    """
    asked: list[list[Array]] = [[] for _ in problem.outputs]
    for evaluation in _evaluated(problem, np.zeros(len(asked)), blocks[1:]):
        rows = zip(evaluation.block.constraint.equations, evaluation.residuals, evaluation.slopes, strict=True)
        for equation, residuals, (slopes, *other_side) in rows:
            held = [(name, term) for name, term in equation.terms.items() if slopes[name].any()]
            if len(held) == 1 and not held[0][1].derivative and not other_side:
                values = -residuals / slopes[held[0][0]]
                asked[held[0][1].output].append(values[np.isfinite(values)])
    values = [np.concatenate(each) if sum(map(len, each)) else np.zeros(1) for each in asked]
    median, mean = np.array([[np.median(each), np.abs(each).mean()] for each in values]).T
    median = np.where(np.abs(median) > 1e-9 * mean, median, 0)
    options = [median, mean, np.where(mean, mean, 1), np.where(mean, mean, 1) / 2]
    faults = [_fault(problem, _evaluated(problem, options[0], blocks))]
    while faults[-1] and len(faults) < len(options):
        faults.append(_fault(problem, _evaluated(problem, options[len(faults)], blocks)))
    if all(fault and fault != _NO_RESPONSE for fault in faults):
        raise ValueError(f"{faults[0]}; if the unknown's value is the cause, pass a model to start from")
    return options[len(faults) - 1 if not faults[-1] else faults.index(_NO_RESPONSE)]


_NO_RESPONSE = "no response"


def _fault(problem: Problem, evaluations: list[Evaluation]) -> str:
    if fault := not_finite(problem, evaluations):
        return fault
    inside = evaluations[0]
    for equation, (slopes,) in zip(inside.block.constraint.equations, inside.slopes, strict=True):
        order = max(len(term.derivative) for term in equation.terms.values())
        if not any(slopes[name].any() for name, term in equation.terms.items() if len(term.derivative) == order):
            return _NO_RESPONSE
    return ""


def not_finite(problem: Problem, evaluations: Sequence[Evaluation]) -> str:
    """Where the first residual that is not finite stands, if there is one."""
    for evaluation in evaluations:
        for number, row in np.argwhere(~np.isfinite(evaluation.residuals))[:1]:
            values, equation = evaluation.values[0], evaluation.block.constraint.equations[number]
            names = (name for name in dict.fromkeys(problem.variables + equation.names) if name in values)
            place = ", ".join(f"{name} = {values[name][row]:.4g}" for name in names)
            return f"{equation.text!r} is not finite at the start, where {place}"
    return ""


@np.errstate(all="ignore")
def natural_sizes(
    problem: Problem, blocks: Sequence[Block], levels: Array, known: Array | None = None, about_levels: bool = False
) -> Array:
    """The size at which each output would balance the sources, or the outputs whose sizes are `known` (not NaN).

    Sizes spread from the sources through the equations, as a beam's load gives its shear, its moment and its slope.
    `about_levels` asks for the sizes of their variations about the levels.
    """
    responses, sources, is_value = [], [], []  # (equations, outputs), and two of (equations,)
    for at_levels, at_zero in zip(
        *(_evaluated(problem, each, blocks) for each in (levels, about_levels * levels)), strict=True
    ):
        block, shares = at_levels.block, at_levels.block.shares / at_levels.block.shares.sum()
        reach = reaches(block, problem.domain.box.lengths)
        for equation, (slopes, *_), residuals in zip(
            block.constraint.equations, at_levels.slopes, at_zero.residuals, strict=True
        ):
            responses.append(np.zeros(len(levels)))
            for name, term in equation.terms.items():
                responses[-1][term.output] += shares @ (np.abs(slopes[name]) * reach[name])
            is_value.append(
                block is not blocks[0]
                and np.count_nonzero(responses[-1]) == 1
                and not any(term.derivative for term in equation.terms.values())
            )
            sources.append(shares @ np.abs(np.nan_to_num(residuals, posinf=0, neginf=0)))
    sizes = np.full(len(levels), np.nan) if known is None else known.copy()
    for _ in sizes:
        balances = (np.array(responses) @ np.nan_to_num(sizes) + sources)[:, None] / responses
        for output in np.flatnonzero(np.isnan(sizes)):
            options = np.sort([each for each in balances[:, output] if 0 < each < np.inf])
            typical = options[len(options) // 2] if len(options) else np.nan
            given = np.nan_to_num(balances[np.array(is_value), output], posinf=0).max(initial=0)
            sizes[output] = (
                given if given > 1e-10 * typical else options[options > 1e-10 * typical].min(initial=typical)
            )
    sizes = np.where((sizes > 1e-12 * np.abs(levels)) | (levels == 0), sizes, np.abs(levels))
    return np.nan_to_num(sizes, nan=np.nan_to_num(sizes).max() or 1)
