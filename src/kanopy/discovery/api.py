"""`discover` and `tidy`."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from kanopy.arrays import Array
from kanopy.checks import non_negative
from kanopy.discovery.expressions.primitives import vocabulary
from kanopy.discovery.expressions.sample import Candidate
from kanopy.discovery.expressions.trees import NATS
from kanopy.discovery.problem import Problem
from kanopy.discovery.result import Alternative, Discovery
from kanopy.discovery.search.restarts import Search
from kanopy.discovery.search.run import Settings
from kanopy.discovery.search.shapes import Shapes
from kanopy.discovery.selection.pareto_front import ParetoFront
from kanopy.functions import find_functions
from kanopy.interrupts import deferred_interrupts
from kanopy.symbolic import checked_expression
from kanopy.training import status_bar

_TIDYING = 1.5  # seconds kept back for it, at most
_SMALLER, _LARGER = 5, 1  # runners-up


@np.errstate(all="ignore")
def discover(
    x: Any,
    y: Any,
    *,
    names: Sequence[str] | None = None,
    functions: Iterable[str] | None = None,
    time_limit: float = 30,
    progress: bool | None = None,
    seed: int = 0,
) -> Discovery:
    """The simplest formula for y that the data support. Ctrl-C ends the search, and gives the best so far.

    Args:
        names: of the inputs; by default a DataFrame's, or x1, x2, ...
        functions: those of the library that the formula may call. Sums and products are always allowed, and
            any one power or root allows them all.
        time_limit: in seconds.
        progress: whether to draw a bar on standard error; by default, if that is a terminal.

    >>> x = np.random.default_rng(0).uniform(1, 5, (200, 2))
    >>> discover(x, 2 * np.pi * np.sqrt(x[:, 0] / x[:, 1]), names=["l", "g"]).expression
    2*pi*sqrt(l/g)
    """
    (kinds, allows_powers), time_limit = vocabulary(find_functions(functions)), non_negative("time_limit", time_limit)
    problem = Problem(x, y, names, seed, allows_powers)
    problem.sample.compile()
    start, status = time.perf_counter(), "finished"
    search = Search(problem.sample, Settings(kinds, Shapes(kinds), problem.scales, problem.generator))
    with status_bar(progress) as show:
        try:
            for number, _ in enumerate(search.steps()):
                elapsed = time.perf_counter() - start
                if elapsed >= time_limit - min(_TIDYING, 0.2 + time_limit / 15):
                    status = "out of time"
                    break
                if show and number % 200 == 0:
                    error = search.pareto.best().error
                    show(f"{number} formulas fitted, best relative error {error:.2g}", elapsed / time_limit)
        except KeyboardInterrupt:
            status = "interrupted"
    with deferred_interrupts() as signals:
        search.end_run()
        weights, deadline = search.pareto.whole.weights, start + 0.98 * time_limit
        found = _result(problem, _shortlist(search.pareto), weights, status, start, deadline)
    return replace(found, status="interrupted") if signals else found


@np.errstate(all="ignore")
def tidy(expression: Any, x: Any, y: Any, names: Sequence[str] | None = None, seed: int = 0) -> Discovery:
    """Refit a SymPy expression, drop what the data do not need, and make its constants as plain as they allow.

    >>> from kanopy.functions import parse_formula
    >>> x = np.linspace(0, 1, 50)
    >>> tidy(parse_formula("1.1*cos(3.1*x1 - 1.5) + 0.01*x1"), x, np.sin(np.pi * x)).expression
    sin(pi*x1)
    """
    start, problem = time.perf_counter(), Problem(x, y, names, seed)
    fitted: Candidate | None = Candidate(math.inf, 0, problem.tree_of(checked_expression(expression)))
    for _ in range(3):  # what one fit drops can leave more to drop
        fitted = fitted and problem.sample.fit(fitted.tree, NATS / len(problem.sample.y), 100)
    return _result(problem, [fitted] if fitted else [], problem.sample.weights, "finished", start, math.inf)


def _shortlist(pareto: ParetoFront) -> list[Candidate]:
    """The best, some smaller ones that mark the way to it, and the next larger."""
    front, place = pareto.front, pareto.front.index(pareto.best())
    smaller = np.linspace(place - 1, 0, min(place, _SMALLER)).round().astype(int)
    return [front[place], *(front[index] for index in smaller), *front[place + 1 :][:_LARGER]]


def _result(
    problem: Problem, shortlist: list[Candidate], weights: Array, status: str, start: float, deadline: float
) -> Discovery:
    formulas: dict[Any, Alternative] = {}
    for candidate in shortlist:
        if formulas and time.perf_counter() > deadline:
            status = "out of time" if status == "finished" else status
            break
        if formula := problem.formula_of(candidate.tree, weights):
            formulas.setdefault(formula.expression, formula)
    if not formulas:
        raise ValueError("the formula is not finite on every row of x")
    best, *others = formulas.values()
    return Discovery(
        **best._asdict(),
        relative_error=best.error / problem.deviation,
        exact=problem.is_exact(best.expression),
        alternatives=sorted(others, key=attrgetter("size", "error")),
        outliers=problem.train[weights == 0].tolist(),
        names=problem.names,
        status=status,
        seconds=time.perf_counter() - start,
    )
