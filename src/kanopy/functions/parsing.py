"""Formulas from text, through a whitelist over Python's syntax tree. The text is never executed."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from kanopy.functions.function import Function
from kanopy.functions.library import find_function

_LONGEST = 5000  # characters
_LARGEST_EXPONENT = 1000
_CONSTANTS = ("pi", "E")
_NAME = re.compile(r"`((?:[^`]|``)+)`|(?<![\w.])([^\W\d]\w*)")  # in backticks, or a plain word
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def quoted_name(name: str) -> str:
    """As a formula must spell it."""
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name not in _CONSTANTS
    return name if is_plain else "`" + name.replace("`", "``") + "`"


def parse_formula(text: str, functions: Iterable[Function] = (), names: Collection[str] = ()) -> Any:
    """A SymPy expression of numbers, names, pi, E, arithmetic, ^ or **, and calls of the library or of `functions`.

    Any text in backticks is a name. So are pi and E, if they are among `names`.

    >>> parse_formula("x^2 + 1")
    x**2 + 1
    """
    import sympy

    if len(text) > _LONGEST:
        raise ValueError(f"a formula may have {_LONGEST} characters, but this has {len(text)}")
    own: dict[str, Callable[[Any], Any]] = {"sinh": sympy.sinh, "cosh": sympy.cosh}
    own |= {function.name: function.expression for function in functions}

    words: dict[str, tuple[str, bool]] = {}

    def stand_in(match: re.Match[str]) -> str:
        """Python would refuse a name such as lambda."""
        quoted, plain = match.groups()
        is_constant = plain in _CONSTANTS and (plain not in names or f"`{plain}`" in text)
        words[key := f"_{len(words)}"] = plain or quoted.replace("``", "`"), is_constant
        return key

    def convert(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value):
                return sympy.Integer(value) if isinstance(value, int) else sympy.Float(value)
            case ast.Name(id=key) if key in words:
                name, is_constant = words[key]
                return getattr(sympy, name) if is_constant else sympy.Symbol(name)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return -convert(operand) if isinstance(sign, ast.USub) else convert(operand)
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return _power(convert(left), convert(right))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](convert(left), convert(right))
            case ast.Call(func=ast.Name(id=key), args=[argument], keywords=[]) if key in words:
                name = words[key][0]
                return (own.get(name) or find_function(name).expression)(convert(argument))
        raise ValueError("it may hold only numbers, names, arithmetic and calls with one argument")

    try:
        return convert(ast.parse(" ".join(_NAME.sub(stand_in, text).replace("^", "**").split()), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError, OverflowError, ValueError) as error:
        reason = "it is too long or too deeply nested" if isinstance(error, RecursionError | MemoryError) else error
        raise ValueError(f"cannot read the formula {text[:80]!r}: {getattr(error, 'msg', reason)}") from error


def _power(base: Any, exponent: Any) -> Any:
    """SymPy works out powers of whole numbers to the last digit, and 9^9^9 would never end."""
    import sympy

    digits = max((len(str(max(abs(number.p), number.q))) for number in base.atoms(sympy.Rational)), default=1)
    if exponent.is_Number and exponent.is_finite and abs(exponent) * digits > _LARGEST_EXPONENT:
        raise ValueError("it has a power that is too large")
    return base**exponent
