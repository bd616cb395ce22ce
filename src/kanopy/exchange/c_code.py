"""A network as one C99 file. `model.c.jinja` holds the code, and this module gives it the numbers."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2
import numpy as np
import sympy
from sympy.codegen import ast
from sympy.printing.codeprinter import PrintMethodNotImplementedError

from kanopy.exchange.exportable import Exportable
from kanopy.functions import Function
from kanopy.kernels import EXPANSIONS
from kanopy.network import KAN, EditedLayer
from kanopy.nn import KANLinear


class _Curves(NamedTuple):
    """Learned curves on one basis, from a run of a layer's nodes to a run of its sums."""

    layer: KANLinear
    first_node: int = 0
    first_sum: int = 0


def c_source(exportable: Exportable, name: str) -> str:
    _check(exportable, name)
    network, dtype = exportable.network, exportable.interface.dtype
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kanopy.exchange", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "numbers": lambda values: _numbers(values, dtype),
        "string": _string,
        "kind": lambda value: type(value).__name__,
    }
    return environment.get_template("model.c.jinja").render(
        name=name,
        real="float" if dtype == "float32" else "double",
        f="f" * (dtype == "float32"),
        network=network,
        curves=[list(_curves(layer)) for layer in network.layers],
        functions={
            function: (number, _expression(function, dtype)) for number, function in enumerate(network.functions())
        },
        features=exportable.features,
        interface=exportable.interface,
    )


def _check(exportable: Exportable, name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,30}", name):
        raise ValueError(f"name must be a letter and then up to 30 letters, digits or underscores, but got {name!r}")
    if type(exportable.network) is not KAN:
        raise ValueError(
            f"C takes a KAN or an estimator, but the model is a {type(exportable.network).__name__}; try ONNX"
        )
    for source in exportable.features.sources if exportable.features else ():
        if source.kind != "number":
            raise ValueError(f"C takes only numbers, but the column {source.name!r} is a {source.kind}; export to ONNX")
    for layer in exportable.network.layers:
        if type(layer) not in (KANLinear, EditedLayer):
            raise ValueError(f"C takes only Kanopy's own layers, but one is a {type(layer).__name__}; export to ONNX")
        for curves in _curves(layer):
            if type(curves.layer.basis.expansion()) not in EXPANSIONS.values():
                raise ValueError(
                    f"C takes the built-in bases, but one is a {type(curves.layer.basis).__name__}; try ONNX"
                )


def _curves(layer: KANLinear) -> Iterator[_Curves]:
    if not isinstance(layer, EditedLayer) or layer.has_own_curves:
        yield _Curves(layer)
    if isinstance(layer, EditedLayer):
        yield from (_Curves(curve, *pair) for pair, curve in zip(layer.frozen_pairs, layer.frozen, strict=True))


def _expression(function: Function, dtype: str) -> str:
    """In x and, if it has an exponent, p."""
    expression = sympy.sympify(function.expression(*sympy.symbols("x p", real=True)), strict=True)
    expression = expression.xreplace(
        {constant: constant.evalf(17) for constant in expression.atoms(sympy.NumberSymbol)}
    )
    try:
        # Strict C99 has none of the macros such as M_SQRT2.
        code = sympy.ccode(expression, math_macros={}, type_aliases={ast.real: getattr(ast, dtype)}, strict=True)
    except (PrintMethodNotImplementedError, ValueError) as error:
        raise ValueError(f"C's library has no way to compute the function {function.name!r}") from error
    return " ".join(code.split())


def _numbers(values: Any, dtype: str) -> str:
    """The shortest literals that read back exactly."""
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(dtype).ravel()
    if not np.isfinite(array).all():
        raise ValueError(f"the model holds a number that is not finite in {dtype}")
    literals = np.char.add(array.astype(str), "f" * (dtype == "float32")).tolist()
    count = 6 if dtype == "float32" else 4
    rows = (", ".join(literals[start : start + count]) for start in range(0, len(literals), count))
    return ", ".join(literals) if len(literals) <= count else "\n" + textwrap.indent(",\n".join(rows), " " * 4) + "\n"


def _string(text: str) -> str:
    """A literal in which nothing can end the string, start a comment or make a trigraph."""
    data = text.encode(errors="replace")
    return '"' + re.sub(rb"[^\w .,:=()+-]", lambda found: b"\\%03o" % ord(found[0]), data).decode() + '"'
