"""The error estimate, against the true error."""

import pytest
from known_equations import KNOWN, relative_error

from kanopy.pde import solve

# Those that take seconds at the default tolerance, or cannot reach it.
TOLERANCES = dict.fromkeys(["inner corner", "one hot side", "hot half", "spot", "membrane", "suddenly hot rod"], 1e-5)
TOLERANCES |= dict.fromkeys(["half a face", "plucked string"], 2e-3) | {"square root": 1e-3}
ILL_POSED = ["ill-conditioned", "ill-conditioned, off centre"]
# Nearly all of their error lies in a corner that is too small for random points to find.
HIDDEN_ERROR = {"one hot side", "hot half", "suddenly hot rod"}


@pytest.mark.parametrize("name", [name for name in KNOWN if name not in ILL_POSED])
def test_it_converges_and_knows_its_error(name):
    make, answer = KNOWN[name]
    solution = solve(make(), tolerance=TOLERANCES.get(name))
    error = relative_error(solution, answer)
    assert solution.converged and not solution.notes
    assert error < 10 * solution.error_estimate + 1e-10
    assert solution.error_estimate < 10 * error + 1e-8 or error < 1e-12 or name in HIDDEN_ERROR


@pytest.mark.parametrize("tolerance", [None, 1e-2])
@pytest.mark.parametrize("name", ILL_POSED)
def test_an_ill_conditioned_problem_says_so(name, tolerance):
    solution = solve(KNOWN[name][0](), tolerance=tolerance)
    assert solution.status == "ill-posed" and "ill-conditioned" in solution.report()
