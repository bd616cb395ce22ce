"""The library's functions that are nodes of a tree, and what the search derives from their SymPy forms."""

import math
from collections.abc import Callable, Collection, Iterable

import sympy

from kanopy.functions import LIBRARY, Function

_X, _CODE, _VALUE = sympy.symbols("x code value", real=True)
_STEP = 1e-6
PRIMITIVES = {name: function for name, function in LIBRARY.items() if not function.in_terms_of}
FORMS = {name: function.expression(_X) for name, function in PRIMITIVES.items()}
# The sign s in f(-x) = s f(x), or 0 if there is none.
PARITIES = {name: (form.subs(_X, -_X) == form) - (form.subs(_X, -_X) == -form) for name, form in FORMS.items()}
BOUNDED = {name for name, function in PRIMITIVES.items() if all(map(math.isfinite, function.domain))}
ONE_SIDED = {name for name, function in PRIMITIVES.items() if function.domain[0] > -math.inf} - BOUNDED


def vocabulary(functions: Collection[Function]) -> tuple[list[str], bool]:
    """The primitives that these functions allow, and whether they allow powers."""
    if own := [function.name for function in functions if LIBRARY.get(function.name) is not function]:
        raise ValueError(f"discover takes only the library's functions; for {own}, use a KAN and auto_symbolic")
    names = {name for function in functions for name in LIBRARY[function.name].in_terms_of or [function.name]}
    names |= {"sin", "cos"} if names & {"sin", "cos"} else set()  # a phase turns one into the other
    return [name for name in PRIMITIVES if name in names], "x^p" in names


def _slope_of(form: sympy.Expr) -> sympy.Expr:
    """A central difference stands in for a derivative that `math` lacks, such as the gamma function's."""
    slope = form.diff(_X).xreplace({form: _VALUE}).replace(sympy.DiracDelta, lambda _: 0)
    try:
        sympy.pycode(slope, strict=True)
    except NotImplementedError:
        return (form.subs(_X, _X + _STEP) - form.subs(_X, _X - _STEP)) / (2 * _STEP)
    return slope


def scalar_functions(first_code: int) -> tuple[Callable[..., float], Callable[..., float]]:
    """value(code, x) and slope(code, x, value), as plain Python that Numba can compile."""

    def by_code(forms: Iterable[sympy.Expr], *arguments: sympy.Symbol) -> Callable[..., float]:
        cases = [(form, sympy.Eq(_CODE, code)) for code, form in enumerate(forms, first_code)]
        return sympy.lambdify((_CODE, *arguments), sympy.Piecewise(*cases, (0.0, True), evaluate=False), "math")

    return by_code(FORMS.values(), _X), by_code(map(_slope_of, FORMS.values()), _X, _VALUE)
