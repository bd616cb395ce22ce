"""A named model as SymPy, and SymPy as LaTeX or NumPy."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from kanopy.arrays import as_tensor, default_names
from kanopy.checks import distinct_names, whole_number
from kanopy.functions import quoted_name
from kanopy.network import KAN, LayerParts, Named, Place, Units, checked_model

_EDGES_SHOWN = 8


def formula(model: KAN, names: Sequence[str] | None = None, digits: int | None = None) -> list[Any]:
    """A SymPy expression for each output, in the user's units, equal to the forward pass.

    Args:
        names: of the inputs; by default the model's own, or x1, x2, ...
        digits: round the constants to this many significant digits, for display.
    """
    count, layers = checked_model(model).widths[0], [LayerParts.of(layer) for layer in model.layers]
    names = distinct_names("names", names, count) or model.input_names or default_names(count)
    _check_named(model, layers)
    nodes = [sympy.Symbol(names[column]) for column in model.sources(0)]
    for index, parts in enumerate(layers):
        gains = [Units.at(model, Place(index, (0, j))).gain for j in range(len(parts.bias))]
        sums = [[_number(gain * bias)] for gain, bias in zip(gains, parts.bias.tolist(), strict=True)]
        for (i, j), named in parts.special.items():
            if isinstance(named, Named):
                a, b, c, d, *exponent = map(
                    _number, Units.at(model, Place(index, (i, j))).outer_constants(named.constants).values()
                )
                sums[j].append(c * named.function.expression(a * nodes[i] + b, *exponent) + d)
        nodes = [sympy.Mul(*(sympy.Add(*sums[j]) for j in places)) for places in model.sums_of_nodes(index)]
    outputs = [node + _number(shift) for node, shift in zip(nodes, model.output_shift.tolist(), strict=True)]
    return outputs if digits is None else [_rounded(output, digits) for output in outputs]


def _check_named(model: KAN, layers: list[LayerParts]) -> None:
    curves = [
        (index, model.sources(index)[i], j)
        for index, parts in enumerate(layers)
        for i, j in parts.present().nonzero().tolist()
        if not isinstance(parts.special.get((i, j)), Named)
    ]
    if curves:
        more = f" and {len(curves) - _EDGES_SHOWN} more" if len(curves) > _EDGES_SHOWN else ""
        raise ValueError(
            f"the edges {', '.join(map(str, curves[:_EDGES_SHOWN]))}{more} are learned curves, which have no formula; "
            "name them with fix_symbolic or auto_symbolic, or prune them"
        )


def _number(value: float) -> Any:
    return sympy.Integer(value) if value.is_integer() and abs(value) < 1e6 else sympy.Float(value)


def _rounded(expression: Any, digits: int) -> Any:
    digits = whole_number("digits", digits, 1, 17)
    shown = {number: sympy.Float(f"{float(number):.{digits}g}", digits) for number in expression.atoms(sympy.Float)}
    with sympy.evaluate(False):
        return expression.xreplace(shown)


def checked_expression(expression: Any) -> Any:
    if not isinstance(expression, sympy.Expr):
        raise TypeError(f"expression must be one SymPy expression, such as formula(model)[0], but got {expression!r}")
    return expression


def to_text(expression: Any) -> str:
    """Text that `from_formula` reads back. A name that is more than a plain word stands in backticks."""
    quoted = {symbol: sympy.Symbol(quoted_name(symbol.name)) for symbol in expression.free_symbols}
    changed = {old: new for old, new in quoted.items() if old != new}
    with sympy.evaluate(False) if changed else nullcontext():
        return sympy.sstr(expression.xreplace(changed), full_prec=False)


def to_latex(expression: Any, digits: int | None = 4) -> str:
    r"""LaTeX, with constants rounded to significant digits. A name that is no plain word is set as text.

    >>> to_latex(sympy.Symbol("cost ($)") * 0.00312345)
    '0.003123 \\text{cost (\\$)}'
    """
    escapes = {symbol: "\\" + symbol for symbol in "#$%&_{}"} | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
    texts = {
        symbol: rf"\text{{{symbol.name.translate(str.maketrans(escapes))}}}"
        for symbol in checked_expression(expression).free_symbols
        if not (symbol.name.isascii() and symbol.name.replace("_", "", 1).isalnum())
    }
    return sympy.latex(expression if digits is None else _rounded(expression, digits), symbol_names=texts)


def to_numpy(expression: Any, names: Sequence[str] | None = None) -> Callable[[Any], NDArray[np.float64]]:
    """A function from rows (n, inputs), or a DataFrame, to n values. `names` are the columns': x1, x2, ... by default.

    >>> to_numpy(sympy.Symbol("x2") ** 2)([[1, 2], [3, 4]])
    array([ 4., 16.])
    """
    symbols = sorted(checked_expression(expression).free_symbols, key=str)
    stand_ins = {symbol: sympy.Dummy(real=True) for symbol in symbols}  # a column's name must never become code
    all_digits = {number: sympy.Float(number, 17) for number in expression.atoms(sympy.Float)}
    function = sympy.lambdify(list(stand_ins.values()), expression.xreplace(stand_ins | all_digits), "scipy")

    def evaluate(x: Any) -> NDArray[np.float64]:
        if names is None and {symbol.name for symbol in symbols} <= set(getattr(x, "columns", ())) and symbols:
            return to_numpy(expression, [symbol.name for symbol in symbols])(x)
        is_table = names is not None and set(names) <= set(getattr(x, "columns", ()))
        rows = as_tensor("x", x[list(names or ())] if is_table else x).cpu().double().numpy()
        rows = rows[:, None] if rows.ndim == 1 else rows
        columns = list(names or default_names(rows.shape[1]))
        missing = [symbol.name for symbol in symbols if symbol.name not in columns]
        if missing or rows.shape[1:] != (len(columns),):
            fault = f"lack {missing}" if missing else f"do not fit x, of shape {rows.shape}"
            raise ValueError(f"the columns are taken to be {columns}, which {fault}")
        return np.zeros(len(rows)) + function(*(rows[:, columns.index(symbol.name)] for symbol in symbols))

    return evaluate
