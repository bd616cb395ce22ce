"""Formulas from text, through a whitelist over Python's syntax tree. The text is never executed."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from kanopy.functions.function import Function
from kanopy.functions.library import find_function

_LONGEST = 5000  # characters
_LARGEST_EXPONENT = 1000
_CONSTANTS = ("pi", "E")
_NAME = re.compile(r"`((?:[^`]|``)+)`|(?<![\w.])([^\W\d]\w*)")  # in backticks, or a plain word
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}
_KEYWORDS = ("if", "else", "and", "or", "not")


def quoted_name(name: str) -> str:
    """As a formula must spell it."""
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name not in _CONSTANTS
    return name if is_plain else "`" + name.replace("`", "``") + "`"


def parse_formula(
    text: str,
    functions: Iterable[Function] = (),
    names: Collection[str] = (),
    operators: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """A SymPy expression of numbers, names, pi, E, arithmetic, ^ or **, and calls of the library or of `functions`.

    Any text in backticks is a name. So are pi and E, if they are among `names`. `operators` are further calls,
    of any number of arguments. With them comes the syntax of differential equations: comparisons, `and`, `or`, `not`,
    `a if condition else b`, vectors in square brackets, and imaginary numbers.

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
        if operators and plain in _KEYWORDS:
            return plain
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
            case ast.Call(func=ast.Name(id=key), keywords=[]) if operators and words[key][0] in operators:
                return operators[words[key][0]](*map(convert, node.args))
            case ast.Call(func=ast.Name(id=key), args=[argument], keywords=[]) if key in words:
                name = words[key][0]
                return (own.get(name) or find_function(name).expression)(convert(argument))
            case ast.Constant(value=complex() as value) if operators:
                return sympy.Float(value.imag) * sympy.I
            case ast.List(elts=entries) if operators:
                return sympy.ImmutableMatrix([convert(entry) for entry in entries])
            case ast.IfExp(test=test, body=body, orelse=other) if operators:
                return sympy.Piecewise((convert(body), _condition(test, convert)), (convert(other), True))
            case ast.Compare() if operators:
                return sympy.Piecewise((1, _condition(node, convert)), (0, True))
        raise ValueError("it may hold only numbers, names, arithmetic and calls with one argument")

    try:
        tree = ast.parse(" ".join(_NAME.sub(stand_in, text).replace("^", "**").split()), mode="eval").body
        return _condition(tree, convert) if operators and _is_condition(tree) else convert(tree)
    except (SyntaxError, RecursionError, MemoryError, OverflowError, TypeError, ValueError) as error:
        reason = "it is too long or too deeply nested" if isinstance(error, RecursionError | MemoryError) else error
        raise ValueError(f"cannot read the formula {text[:80]!r}: {getattr(error, 'msg', reason)}") from error


def _is_condition(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare | ast.BoolOp | ast.Tuple) or isinstance(getattr(node, "op", None), ast.Not)


def _condition(node: ast.expr, convert: Callable[[ast.expr], Any]) -> Any:
    """A comma is an `and`."""
    import sympy

    match node:
        case ast.Compare(left=left, ops=signs, comparators=rest) if {*map(type, signs)} <= {*_COMPARISONS}:
            sides = [convert(side) for side in (left, *rest)]
            return sympy.And(*map(sympy.Rel, sides, sides[1:], [_COMPARISONS[type(sign)] for sign in signs]))
        case ast.BoolOp(op=ast.And(), values=parts) | ast.Tuple(elts=parts):
            return sympy.And(*(_condition(part, convert) for part in parts))
        case ast.BoolOp(values=parts):
            return sympy.Or(*(_condition(part, convert) for part in parts))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return sympy.Not(_condition(operand, convert))
    raise ValueError("a condition is a comparison such as x < 1, or several joined by and, or and not")


def _power(base: Any, exponent: Any) -> Any:
    """SymPy works out powers of whole numbers to the last digit, and 9^9^9 would never end."""
    import sympy

    digits = max((len(str(max(abs(number.p), number.q))) for number in base.atoms(sympy.Rational)), default=1)
    if exponent.is_Number and exponent.is_finite and abs(exponent) * digits > _LARGEST_EXPONENT:
        raise ValueError("it has a power that is too large")
    return base**exponent
