"""How well the data fix an inverse problem's constants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Block, Candidate, residuals

DEPENDENT = 1e-5  # a singular value of the sensitivities, with each constant's scaled to length one
_UNFELT = 1e-9  # the change in the data, over their spread, that doubling a constant causes
_UNDERSTATED = 4  # chi-squared for each degree of freedom


@dataclass(frozen=True)
class Uncertainty:
    standard_errors: dict[str, float] = field(default_factory=dict)  # infinite for one that the data do not fix
    notes: list[str] = field(default_factory=list)
    is_ambiguous: bool = False


def uncertainty(
    candidate: Candidate,
    data: Sequence[Block],
    sensitivities: Array,
    others: float,
    equations: Sequence[Block],
    resolution: float = DEPENDENT,
) -> Uncertainty:
    """Those of least squares, with the solution linearised in the constants.

    Args:
        sensitivities: (rows of the data, constants): the slopes of their weighted residuals, as the solution follows.
        others: the degrees of freedom that the data spend on the solution itself, where conditions leave it free.
        resolution: the singular value of the scaled sensitivities below which constants count as dependent.
    """
    problem, names = candidate.problem, list(candidate.constants)
    values, lengths = np.array([*candidate.constants.values()]), np.linalg.norm(sensitivities, axis=0)
    is_felt = lengths * np.where(values, np.abs(values), np.inf) > _UNFELT
    scaled = np.pad(sensitivities / np.where(is_felt, lengths, np.inf), ((0, len(names)), (0, 0)))
    left, singular, right = np.linalg.svd(scaled, full_matrices=False)
    is_kept = singular > resolution
    is_loose = (np.abs(right[~is_kept]) > 1e-3).any(0)
    notes = [f"The data do not depend on {name}, so they cannot fix it." for name in np.compress(~is_felt, names)]
    if tied := [str(name) for name in np.compress(is_loose & is_felt, names)]:
        fixed = next(_invariants(candidate, tied, equations), "a combination of them")
        notes.append(f"The data cannot tell {' and '.join(tied)} apart: they fix only {fixed}.")

    share_left = 1 - (is_kept.sum() + others) / len(sensitivities)
    variances = []  # of each weighted residual. Each unknown's noise is its own
    for block in data:
        misfit = (
            np.mean(residuals(candidate, block) ** 2) / share_left if share_left * len(sensitivities) > 0.5 else np.inf
        )
        stated = misfit if problem.sigma is None else block.noise**2
        if _UNDERSTATED * stated < misfit < np.inf:
            notes.append(
                f"The data of {block.constraint.equations[0].text} scatter {np.sqrt(misfit / stated):.2g} times "
                "as much as sigma says, so the standard errors are too small, or the equation is not theirs."
            )
        variances.append(stated * block.shares)
    inverse = (right[is_kept].T / singular[is_kept]) @ left[: len(sensitivities), is_kept].T
    with np.errstate(all="ignore"):
        errors = np.sqrt(inverse**2 @ np.concatenate(variances)) / lengths
    errors = np.where(is_loose | np.isnan(errors), np.inf, errors)
    return Uncertainty(dict(zip(names, errors.tolist(), strict=True)), notes, bool(is_loose.any()))


def _invariants(candidate: Candidate, names: list[str], blocks: Sequence[Block]) -> Iterator[str]:
    """Simple combinations of two constants that can be held while both change, at no cost in any residual."""
    if len(names) == 2:
        (first, second), (a, b) = names, map(candidate.constants.get, names)
        assert a is not None and b is not None

        def change(moved: dict[str, float]) -> float:
            other = candidate._replace(constants={**candidate.constants, **moved})
            return sum(float(np.abs(residuals(other, each) - residuals(candidate, each)).sum()) for each in blocks)

        for sign, value, partner in (
            ("*", a * b, b / 2),
            ("/", a / (b or 1), 2 * b),
            (" + ", a + b, b - a),
            (" - ", a - b, b + a),
        ):
            if change({first: 2 * a, second: partner}) < 1e-9 * change({first: 2 * a}):
                yield f"{first}{sign}{second} = {value:.6g}"
