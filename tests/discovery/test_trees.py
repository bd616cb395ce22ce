"""Random formulas, against SymPy and finite differences."""

import numpy as np
import pytest
import sympy
from support import uniform

from kanopy.discovery.expressions.conversion import from_sympy, in_units, to_sympy
from kanopy.discovery.expressions.normal_form import Normaliser
from kanopy.discovery.expressions.primitives import PRIMITIVES
from kanopy.discovery.expressions.programs import Program
from kanopy.discovery.expressions.sample import Sample
from kanopy.discovery.search.mutations import Mutations
from kanopy.discovery.search.seeds import random_seed
from kanopy.discovery.selection.spelling import shortest

SYMBOLS = sympy.symbols("a b c")
X = uniform(40, 3) * [0.5, 0.5, 1] + [1, 1, 0]
SAMPLE = Sample(X, X.sum(1), [True, True, False], 1e-11)


def values(expression, x=X):
    return np.zeros(len(x)) + sympy.lambdify(SYMBOLS, expression)(*x.T)


def trees(count):
    """Fitting rounds their exponents, which gives the normal form more to do."""
    generator = np.random.default_rng(0)
    mutations = Mutations(SAMPLE, list(PRIMITIVES), generator)
    while count > 0:
        with np.errstate(all="ignore"):
            seed = random_seed(SAMPLE, list(PRIMITIVES), generator)
            rounded = SAMPLE.fit(seed, 0.3, steps=0)
            found = [seed, *([rounded.tree, *mutations.of(rounded.tree, 2)] if rounded else [])]
        for tree in found:
            if (abs(SAMPLE.predict(tree)) < 1e3).all():
                count -= 1
                yield tree


def test_the_machine_agrees_with_sympy():
    for tree in trees(60):
        expression = to_sympy(tree, SYMBOLS)
        np.testing.assert_allclose(SAMPLE.predict(tree), values(expression), 1e-7, 1e-9)
        np.testing.assert_allclose(SAMPLE.predict(from_sympy(expression, "abc")), values(expression), 1e-7, 1e-9)


@pytest.mark.parametrize("is_final", [False, True])
def test_the_normal_form_and_a_change_of_units_keep_the_function(is_final):
    scales = [2.0, 0.1, 7.0]
    scaled = Sample(X * scales, SAMPLE.y, SAMPLE.is_positive, 0)
    for tree in trees(600):
        normal = Normaliser(SAMPLE.is_positive, is_final)(tree)
        np.testing.assert_allclose(scaled.predict(in_units(normal, scales)), SAMPLE.predict(tree), 1e-7, 1e-9)


def test_the_jacobian_agrees_with_finite_differences():
    for tree in trees(100):
        program = Program(tree, SAMPLE.is_positive)
        start = program.constants.copy()
        for index, column in zip(np.flatnonzero(program.free), SAMPLE.linearise(program).jacobian, strict=True):
            step, ends = 1e-7 * (abs(start[index]) + 0.01), []
            for sign in 1, -1:
                program.constants = start + sign * step * (np.arange(len(start)) == index)
                ends.append(SAMPLE.values(program)[-1] * SAMPLE.weights)
            np.testing.assert_allclose(column, (ends[0] - ends[1]) / (2 * step), 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("long", "short"),
    [
        ("4*sqrt(a)*sqrt(b)*cos(c/2)**2 + (sqrt(a) - sqrt(b))**2", "a + b + 2*sqrt(a*b)*cos(c)"),
        ("-c*log(b/a)", "c*log(a/b)"),
        ("a**2 + 2*a*b + b**2", "(a + b)**2"),
        ("a/2 + 3*b", "a/2 + 3*b"),
    ],
)
def test_the_shortest_spelling(long, short):
    assert shortest(sympy.sympify(long)) == sympy.sympify(short)
