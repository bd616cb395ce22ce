"""A transport equation needs a condition wherever it flows in. Without one, least squares extends the solution."""

from collections.abc import Iterator

import numpy as np

from kanopy.pde.collocation.residuals import Candidate, Evaluation, block_at
from kanopy.pde.geometry.sampling import survey
from kanopy.pde.statement.doubts import name_of, open_regions


@np.errstate(all="ignore")
def missing_inflows(candidate: Candidate) -> Iterator[str]:
    """For equations of first order in time and space, which differentiate only one output."""
    problem, domain = candidate.problem, candidate.problem.domain
    for equation in problem.equations if problem.data is None else ():
        terms = {name: term for name, term in equation.terms.items() if term.derivative}
        axes = {name: term.derivative[0] for name, term in terms.items() if len(term.derivative) == 1}
        if (
            len(axes) < len(terms)
            or len({term.output for term in terms.values()}) != 1
            or domain.time not in axes.values()
        ):
            continue
        for region in open_regions(problem):
            places, normals = survey(domain, region)
            (slopes,), velocities = (
                Evaluation.of(candidate, block_at(places, [equation])).slopes[0],
                np.zeros_like(places),
            )
            for name, axis in axes.items():
                velocities[:, axis] = slopes[name] / domain.box.lengths[axis]
            if ((velocities * normals).sum(1) / velocities[:, domain.time] < -1e-4).mean() > 0.02:
                yield f'"{equation.text}" flows in at {name_of(region, problem)}, so it needs a condition there.'
