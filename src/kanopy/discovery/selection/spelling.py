"""The shortest way to write an expression, of a few that are quick to find."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sympy
from sympy.simplify.fu import TR8

_SHORT = 30  # operations, up to which factoring and expanding are quick


def shortest(expression: Any) -> Any:
    """Equal to the expression wherever each of its parts is real."""
    best = _inside_out(expression)
    is_plain = not expression.has(sympy.Float) and all(
        abs(power.exp) <= 4 for power in expression.atoms(sympy.Pow) if power.exp.is_Number
    )
    if is_plain and sympy.count_ops(expression) <= _SHORT:
        opened = sympy.expand(TR8(sympy.expand(expression, power_exp=False)), power_exp=False)
        best = _best([best, _inside_out(opened)]) if sympy.count_ops(opened) <= _SHORT else best
    return best


def _best(spellings: list[Any]) -> Any:
    real = (
        spelling for spelling in spellings if spelling is spellings[0] or not spelling.has(sympy.re, sympy.im, sympy.I)
    )
    return min(real, key=sympy.count_ops)


def _inside_out(expression: Any) -> Any:
    if expression.is_Atom or isinstance(expression, sympy.Abs | sympy.sign):
        return expression
    plain = expression.func(*map(_inside_out, expression.args))
    return _best([expression, plain, *(_spellings(plain) if plain.is_Add or plain.is_Mul else ())])


def _spellings(expression: Any) -> Iterator[Any]:
    yield sympy.signsimp(expression)
    yield sympy.factor_terms(expression, clear=False)
    for argument in expression.args:
        if isinstance(argument, sympy.log):
            yield expression.xreplace({argument: -sympy.log(1 / argument.args[0])})
    if expression.is_Mul:
        yield _roots_joined(expression)
    if sympy.count_ops(expression) <= _SHORT:
        if any(power.exp.is_negative for power in expression.atoms(sympy.Pow)):
            yield sympy.together(expression)
        if expression.is_Add and not expression.has(sympy.Float):
            factored = sympy.factor(expression)
            if not factored.as_coeff_Mul()[1].is_Add:  # to take out a mere number makes nothing plainer
                yield factored


def _roots_joined(product: Any) -> Any:
    roots, rest = defaultdict(list), []
    for factor in product.args:
        if factor.is_Pow and factor.free_symbols and factor.exp.is_Number and factor.exp % 1:
            roots[abs(factor.exp)].append(factor.base ** sympy.sign(factor.exp))
        else:
            rest.append(factor)
    if all(len(bases) == 1 for bases in roots.values()):
        return product
    return sympy.Mul(*rest, *(sympy.Mul(*bases) ** power for power, bases in roots.items()))
