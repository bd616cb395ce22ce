"""The functions that edges can be named after, each declared once for PyTorch and for SymPy, which also gives C."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from kanopy.functions.function import Function


class _Builtin(Function):
    def __reduce__(self) -> tuple[Any, ...]:
        return find_function, (self.name,)


def _sympy(name: str) -> Callable[[Any], Any]:
    """SymPy is slow to import, and a model needs it only for its formula."""

    def apply(x: Any) -> Any:
        sympy = import_module("sympy")
        value = getattr(sympy, name)(x)
        # Symbols may be complex for all that SymPy knows, so it would split |exp(x)| into real and imaginary parts.
        return getattr(sympy, name)(x, evaluate=False) if value.has(sympy.re, sympy.im) else value

    return apply


def _plain(name: str, size: float, **options: Any) -> Function:
    return _Builtin(name, _sympy("Abs" if name == "abs" else name), getattr(torch, name), size=size, **options)


def _power(name: str, exponent: int, size: float) -> Function:
    return _Builtin(
        name,
        lambda x: x**exponent,
        lambda x: x**exponent,
        size=size,
        denominator=torch.positive if exponent < 0 else None,
    )


def _cube_root(x: Tensor) -> Tensor:
    return x.sign() * x.abs() ** (1 / 3)


_RARE = 5  # the size of functions that are tried only on request
_exp, _sqrt = _sympy("exp"), _sympy("sqrt")
LIBRARY = {
    function.name: function
    for function in (
        _Builtin("0", lambda x: 0 * x, lambda x: 0 * x, size=0),
        _Builtin("x", lambda x: x, lambda x: x, size=1),
        _power("x^2", 2, 2),
        _power("x^3", 3, 3),
        _power("x^4", 4, 3),
        _power("1/x", -1, 2),
        _power("1/x^2", -2, 3),
        _power("1/x^3", -3, 4),
        _Builtin("x^p", lambda x, p: x**p, torch.pow, size=4, has_exponent=True),
        _plain("sqrt", 2),
        _Builtin("1/sqrt", lambda x: 1 / _sqrt(x), torch.rsqrt, size=3),
        _Builtin("cbrt", lambda x: _sympy("sign")(x) * _sympy("cbrt")(_sympy("Abs")(x)), _cube_root, size=4),
        _plain("exp", 2),
        _plain("log", 2),
        _plain("sin", 2, period=2 * torch.pi),
        _plain("cos", 2, period=2 * torch.pi),
        _plain("tan", 3, denominator=torch.cos),
        _plain("tanh", 3),
        _Builtin("sigmoid", lambda x: 1 / (1 + _exp(-x)), torch.sigmoid, size=3.5),
        _plain("abs", 2.5),
        _plain("sign", 3),
        _plain("asin", 4),
        _plain("acos", 4.5),
        _plain("atan", 3.5),
        _Builtin("gaussian", lambda x: _exp(-(x**2)), lambda x: (-x * x).exp(), size=3),
        _power("x^5", 5, _RARE),
        _power("1/x^4", -4, _RARE),
        _power("1/x^5", -5, _RARE),
        _plain("atanh", _RARE),
    )
}
_SPELLINGS = {
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctanh": "atanh",
    "sgn": "sign",
    "ln": "log",
    "x^0.5": "sqrt",
    "1/sqrt(x)": "1/sqrt",
    "1/x^0.5": "1/sqrt",
}


def find_function(function: Any) -> Function:
    if isinstance(function, Function):
        return function
    name = function.lower().replace("**", "^") if isinstance(function, str) else ""
    if _SPELLINGS.get(name, name) not in LIBRARY:
        raise ValueError(f"{function!r} is neither a kanopy.Function nor one of {', '.join(LIBRARY)}")
    return LIBRARY[_SPELLINGS.get(name, name)]


def find_functions(functions: Iterable[Any] | None) -> list[Function]:
    """By default the library, without its rare ones."""
    if functions is None:
        return [function for function in LIBRARY.values() if function.size < _RARE]
    found = [] if isinstance(functions, str | Function) else list(dict.fromkeys(map(find_function, functions)))
    if not found:
        raise ValueError(f"functions must be a list such as ['x', 'sin'], but got {functions!r}")
    return found
