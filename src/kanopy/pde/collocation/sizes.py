"""The levels and sizes that a problem's conditions and sources give its outputs, before any solve."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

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
    faults, finite = [], []
    for levels in options:
        evaluations = _evaluated(problem, levels, blocks)
        if fault := not_finite(problem, evaluations):
            faults.append(fault)
        elif _responds(evaluations[0]):
            return levels
        else:
            finite.append(levels)
    if not finite:
        raise ValueError(f"{faults[0]}; if the unknown's value is the cause, pass a model to start from")
    return finite[0]


def _responds(inside: Evaluation) -> bool:
    """Whether each equation depends on one of its highest derivatives."""
    for equation, (slopes,) in zip(inside.block.constraint.equations, inside.slopes, strict=True):
        order = max(len(term.derivative) for term in equation.terms.values())
        if not any(slopes[name].any() for name, term in equation.terms.items() if len(term.derivative) == order):
            return False
    return True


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
    rows = _balances(problem, blocks, levels, levels if about_levels else 0 * levels)
    responses, sources, is_value = map(np.array, zip(*rows, strict=True))
    sizes = np.full(len(levels), np.nan) if known is None else known.copy()
    for _ in sizes:
        balanced = (responses @ np.nan_to_num(sizes) + sources)[:, None] / responses  # (equations, outputs)
        for output in np.flatnonzero(np.isnan(sizes)):
            sizes[output] = _chosen(balanced[:, output], is_value)
    sizes = np.where((sizes > 1e-12 * np.abs(levels)) | (levels == 0), sizes, np.abs(levels))
    return np.nan_to_num(sizes, nan=np.nan_to_num(sizes).max() or 1)


def _balances(
    problem: Problem, blocks: Sequence[Block], levels: Array, origin: Array
) -> Iterator[tuple[Array, float, bool]]:
    """For each equation: its response to each output, its residual at the `origin`, and whether it sets one's value."""
    for at_levels, at_origin in zip(
        _evaluated(problem, levels, blocks), _evaluated(problem, origin, blocks), strict=True
    ):
        block, sources = at_levels.block, np.abs(np.nan_to_num(at_origin.residuals, posinf=0, neginf=0))
        shares, reach = block.shares / block.shares.sum(), reaches(block, problem.domain.box.lengths)
        for equation, (slopes, *_), source in zip(block.constraint.equations, at_levels.slopes, sources, strict=True):
            responses = np.zeros(len(levels))
            for name, term in equation.terms.items():
                responses[term.output] += shares @ (np.abs(slopes[name]) * reach[name])
            is_plain = block is not blocks[0] and not any(term.derivative for term in equation.terms.values())
            yield responses, float(shares @ source), is_plain and np.count_nonzero(responses) == 1


def _chosen(sizes: Array, is_value: Any) -> float:
    """The largest value that the output is given, or else the least size that matters. Rounding gives neither."""
    is_real = (sizes > 0) & (sizes < np.inf)
    if not is_real.any():
        return np.nan
    is_real &= sizes > 1e-10 * np.quantile(sizes[is_real], 0.5, method="higher")
    return sizes[is_real & is_value].max() if (is_real & is_value).any() else sizes[is_real].min()
