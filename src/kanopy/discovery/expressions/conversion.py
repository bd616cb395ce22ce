"""Between trees and SymPy."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import sympy

from kanopy.discovery.expressions.primitives import FORMS, PRIMITIVES
from kanopy.discovery.expressions.trees import GROUP, INPUT, Factor, Sum, Term
from kanopy.functions import LIBRARY

_KINDS = {form.func: name for name, form in FORMS.items() if form.is_Function and form.args[0].is_Symbol}


def to_sympy(tree: Sum, symbols: Sequence[Any]) -> Any:
    def factor(kind: str, argument: Any, power: Any) -> Any:
        inner = symbols[argument] if kind is INPUT else to_sympy(argument, symbols)
        return (PRIMITIVES[kind].expression(inner) if kind in PRIMITIVES else inner) ** power

    return sympy.Add(
        *(sympy.Mul(coefficient, *(factor(*fields) for fields in factors)) for coefficient, factors in tree)
    )


def from_sympy(expression: Any, names: Sequence[str]) -> Sum:
    def term(product: Any) -> Term:
        constant, rest = (
            product.as_independent(*product.free_symbols, as_Add=False) if product.free_symbols else (product, 1)
        )
        if not constant.is_real:
            raise ValueError(f"the expression holds {constant}, which is not a finite real number")
        return Term(float(constant), () if rest == 1 else tuple(map(factor, sympy.Mul.make_args(rest))))

    def factor(part: Any) -> Factor:
        base, power = part.args if part.is_Pow else (part, sympy.S.One)
        if power.free_symbols:
            return Factor("exp", from_sympy(power * sympy.log(base), names))
        power = int(power) if power.is_Integer else Fraction(power.p, 2) if (2 * power).is_Integer else float(power)
        if base.is_Symbol:
            if base.name not in names:
                raise ValueError(f"the expression holds {base.name!r}, but the inputs are {list(names)}")
            return Factor(INPUT, names.index(base.name), power)
        if base.is_Function and (entry := LIBRARY.get(base.func.__name__)) and entry.in_terms_of:
            base = base.rewrite(entry.in_terms_of[0])
        if not base.is_Function:
            return Factor(GROUP, from_sympy(base, names), power)
        if base.func not in _KINDS:
            raise ValueError(f"only powers and {', '.join(FORMS)} can be fitted, but the expression holds {base.func}")
        return Factor(_KINDS[base.func], from_sympy(base.args[0], names), power)

    return tuple(map(term, sympy.Add.make_args(expression)))


def in_units(tree: Sum, scales: Sequence[float], gain: float = 1.0) -> Sum:
    """The same formula, times `gain`, for inputs that are `scales` times as large."""
    terms = []
    for coefficient, factors in tree:
        for kind, argument, power in factors:
            coefficient = coefficient / scales[argument] ** power if kind is INPUT else coefficient
        inner = (
            factor if factor.kind is INPUT else factor._replace(argument=in_units(factor.argument, scales))
            for factor in factors
        )
        terms.append(Term(float(coefficient * gain), tuple(inner)))
    return tuple(terms)
