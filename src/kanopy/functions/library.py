"""The functions that edges can be named after, each declared once.

Its PyTorch form serves networks and ONNX. Its SymPy form serves formulas, C, and the compiled search of `discover`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from kanopy.functions.function import Function


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LibraryFunction(Function):
    domain: tuple[float, float] = -math.inf, math.inf  # an interval on which it is finite
    in_terms_of: tuple[str, ...] = ()  # other entries, if `discover` is to build it from those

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


def _plain(name: str, size: float, **options: Any) -> LibraryFunction:
    """One that SymPy and PyTorch both have under this name."""
    return LibraryFunction(name, _sympy("Abs" if name == "abs" else name), getattr(torch, name), size=size, **options)


def _composed(name: str, symbolic: Any, numeric: Any, size: float, *parts: str, **options: Any) -> LibraryFunction:
    return LibraryFunction(name, symbolic, numeric, size=size, in_terms_of=parts, **options)


def _power(name: str, exponent: int, size: float) -> LibraryFunction:
    denominator = torch.positive if exponent < 0 else None
    return _composed(name, lambda x: x**exponent, lambda x: x**exponent, size, "x^p", denominator=denominator)


def _cube_root(x: Tensor) -> Tensor:
    return x.sign() * x.abs() ** (1 / 3)


_RARE = 5  # the size of functions that are tried only on request
_exp, _sqrt = _sympy("exp"), _sympy("sqrt")
LIBRARY = {
    function.name: function
    for function in (
        _composed("0", lambda x: 0 * x, lambda x: 0 * x, 0, "x"),
        _composed("x", lambda x: x, lambda x: x, 1, "x"),
        _power("x^2", 2, 2),
        _power("x^3", 3, 3),
        _power("x^4", 4, 3),
        _power("1/x", -1, 2),
        _power("1/x^2", -2, 3),
        _power("1/x^3", -3, 4),
        _composed("x^p", lambda x, p: x**p, torch.pow, 4, "x^p", has_exponent=True),
        _plain("sqrt", 2, in_terms_of=("x^p",)),
        _composed("1/sqrt", lambda x: 1 / _sqrt(x), torch.rsqrt, 3, "x^p"),
        _composed("cbrt", lambda x: _sympy("sign")(x) * _sympy("cbrt")(_sympy("Abs")(x)), _cube_root, 4, "x^p"),
        _plain("exp", 2),
        _plain("log", 2, domain=(0, math.inf)),
        _plain("sin", 2, period=2 * torch.pi),
        _plain("cos", 2, period=2 * torch.pi),
        _plain("tan", 3, denominator=torch.cos, domain=(-1.4, 1.4)),
        _plain("tanh", 3),
        _composed("sigmoid", lambda x: 1 / (1 + _exp(-x)), torch.sigmoid, 3.5, "exp", "x^p"),
        _plain("abs", 2.5),
        _plain("sign", 3),
        _plain("asin", 4, domain=(-1, 1)),
        _plain("acos", 4.5, in_terms_of=("asin",)),
        _plain("atan", 3.5),
        _composed("gaussian", lambda x: _exp(-(x**2)), lambda x: (-x * x).exp(), 3, "exp"),
        _power("x^5", 5, _RARE),
        _power("1/x^4", -4, _RARE),
        _power("1/x^5", -5, _RARE),
        _plain("atanh", _RARE, in_terms_of=("log",)),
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
