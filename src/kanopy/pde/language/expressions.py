"""From text or SymPy to an expression of real symbols, and from that to numbers."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from kanopy.arrays import Array
from kanopy.functions import parse_formula
from kanopy.pde.language.vocabulary import Term, Vocabulary

Values = Mapping[str, Any]  # each (rows,), or one number for all rows
# Diff(expression, axis) is a derivative that has not been worked out yet. That would lose any jump in the expression.
Diff = sympy.Function("Diff", real=True)
_CURVILINEAR = {"r", "rho", "theta", "phi"}
_DEEPEST = 60  # levels of an expression. SymPy differentiates by recursion


def symbol(name: str) -> Any:
    return sympy.Symbol(name, real=True)


def names_in(expression: Any) -> list[str]:
    return sorted(free.name for free in expression.free_symbols)


def real(expression: Any) -> Any:
    return expression.xreplace({free: symbol(free.name) for free in expression.free_symbols})


def read(given: Any, vocabulary: Vocabulary) -> Any:
    """Parameters become their values, and a complex unknown its two parts. With one variable, u'' is u_xx."""
    if isinstance(given, str):
        if len(vocabulary.variables) == 1:
            given = re.sub(r"(\w)('+)", lambda match: f"{match[1]}_{vocabulary.variables[0] * len(match[2])}", given)
        expression = parse_formula(given, (), vocabulary.names, _operators(vocabulary))
    else:
        expression = _without_calls(given, vocabulary)
    if _depth(expression) > _DEEPEST:
        raise ValueError("it is too deeply nested")
    expression = expression.xreplace({free: _meaning(free.name, vocabulary) for free in expression.free_symbols})
    if expression.has(sympy.zoo, sympy.nan) or any(
        abs(n) > 1e308 for n in expression.atoms(sympy.Rational, sympy.Float)
    ):
        raise ValueError("it has a number that is not finite, or too large for float64")
    if expression.has(sympy.DiracDelta):
        raise ValueError("it has a DiracDelta; write a point source as the derivative of a step, in diff(..., x)")
    return expression


def _depth(expression: Any) -> int:
    depth, nodes = 0, {expression}
    while nodes := {argument for node in nodes for argument in node.args}:
        depth += 1
    return depth


def _meaning(name: str, vocabulary: Vocabulary) -> Any:
    if name == "I" and name not in vocabulary.names:
        return sympy.I
    if name in vocabulary.parameters:
        value = vocabulary.parameters[name]  # a whole exponent must stay whole, for a negative base
        return sympy.Integer(int(value.real)) if value in range(-20, 21) else sympy.sympify(value)
    parts = vocabulary.parts(name) if vocabulary.term(name) else [name]
    return sum(symbol(part) * unit for part, unit in zip(parts, (1, sympy.I), strict=False))


def _without_calls(expression: Any, vocabulary: Vocabulary) -> Any:
    """SymPy's u(x, t) becomes the symbol u, and each `Derivative` a `Diff`."""
    if isinstance(expression, sympy.Derivative):
        inner = _without_calls(expression.expr, vocabulary)
        for variable in expression.variables:
            inner = _diff(vocabulary, inner, variable)
        return inner
    if isinstance(expression, AppliedUndef):
        if not all(str(argument) in vocabulary.variables for argument in expression.args):
            raise ValueError(f"{expression} is not an unknown of the plain variables, or a derivative of one")
        if not vocabulary.term(expression.name):
            raise ValueError(f"{expression.name} is called like a function, but is no unknown")
        return sympy.Symbol(expression.name)
    if not expression.has(sympy.Derivative, AppliedUndef):
        return expression.doit()
    return expression.func(*(_without_calls(argument, vocabulary) for argument in expression.args))


def _diff(vocabulary: Vocabulary, expression: Any, variable: Any) -> Any:
    if str(variable) not in vocabulary.variables or expression.is_Matrix:
        raise ValueError(f"diff takes a scalar and one of {', '.join(vocabulary.variables)}, but got {variable}")
    return Diff(expression, vocabulary.variables.index(str(variable)))


def _operators(vocabulary: Vocabulary) -> dict[str, Callable[..., Any]]:
    def check_cartesian(name: str) -> None:
        if not vocabulary.space:
            raise ValueError(f"{name} needs a variable in space, and t is time")
        if curved := _CURVILINEAR.intersection(vocabulary.variables):
            raise ValueError(f"{name} is Cartesian, which {min(curved)} does not seem to be; write its terms out")

    def grad(scalar: Any, name: str = "grad") -> Any:
        check_cartesian(name)
        if scalar.is_Matrix:
            raise ValueError(f"{name} takes a scalar, but got a vector")
        return sympy.ImmutableMatrix([Diff(scalar, axis) for axis in vocabulary.space])

    def components(vector: Any) -> list[Any]:
        if not vector.is_Matrix or len(vector) != len(vocabulary.space):
            raise ValueError(f"div and dot take vectors of {len(vocabulary.space)} components, such as k*grad(u)")
        return list(vector)

    def div(vector: Any) -> Any:
        check_cartesian("div")
        return sympy.Add(*map(Diff, components(vector), vocabulary.space))

    return {
        "grad": grad,
        "div": div,
        "laplacian": lambda scalar: div(grad(scalar, "laplacian")),
        "dot": lambda left, right: sympy.Add(*map(sympy.Mul, components(left), components(right))),
        "diff": partial(_diff, vocabulary),
        "min": sympy.Min,
        "max": sympy.Max,
        "re": sympy.re,
        "im": sympy.im,
        "conj": sympy.conjugate,
    }


def slope(expression: Any, name: str) -> Any:
    """The partial derivative, away from any jumps."""
    derivative = expression.diff(symbol(name)).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)
    return derivative.xreplace(dict.fromkeys(derivative.atoms(sympy.Derivative, sympy.Subs), sympy.S.Zero))


def expanded(expression: Any, vocabulary: Vocabulary) -> Any:
    """With each `Diff` worked out by the chain rule."""

    def total(inner: Any, axis: Any) -> Any:
        terms = {name: term for name in names_in(inner) if (term := vocabulary.term(name))}
        return slope(inner, vocabulary.variables[axis]) + sum(
            slope(inner, name) * symbol(vocabulary.name(Term(term.output, (*term.derivative, int(axis)))))
            for name, term in terms.items()
        )

    return expression.replace(Diff, total)


def numeric(expressions: Sequence[Any], names: Sequence[str], part: str = "") -> Callable[[Values], list[Array]]:
    """Their "real" or "imag" `part`. Without one, a complex value is NaN."""
    stand_ins = {symbol(name): sympy.Dummy(real=True) for name in names}  # no name becomes code
    exact = [
        expression.xreplace(stand_ins | {n: sympy.Float(n, 17) for n in expression.atoms(sympy.Float)})
        for expression in expressions
    ]
    function = sympy.lambdify(list(stand_ins.values()), exact, "scipy", cse=True, docstring_limit=0)

    def taken(result: Any) -> Any:
        if part:
            return getattr(result, part)
        return np.where(result.imag, np.nan, result.real) if np.iscomplexobj(result) else result

    @np.errstate(all="ignore")
    def evaluate(values: Values) -> list[Array]:
        zeros = np.zeros(len(next(iter(values.values()))))
        return [zeros + taken(result) for result in function(*(values[name] for name in names))]

    return evaluate
