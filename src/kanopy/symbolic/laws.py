"""A known law as a network of named edges."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import sympy
import torch

from kanopy.arrays import default_names
from kanopy.bases import Basis
from kanopy.checks import distinct_names
from kanopy.functions import LIBRARY, Function, parse_formula
from kanopy.network import KAN

_MAX_INPUTS = 2000
_ARGUMENT = sympy.Dummy()


def from_formula(
    formula: Any,
    names: Sequence[str] | None = None,
    functions: Iterable[Function] = (),
    basis: Basis | None = None,
    dtype: torch.dtype = torch.float64,
    device: Any = None,
) -> KAN:
    """A model equal to a formula, with every edge named. `fit` tunes its constants.

    Args:
        formula: text or SymPy; or a list of them, one for each output.
        names: the inputs in order. By default x1, x2, ... up to the highest in use, or else the names sorted.
        functions: any `Function` of your own that the formula calls.
        basis: for edges that are later made into learned curves.

    >>> from_formula("sin(5*x1) + x2^2")(torch.tensor([[0.0, 3.0]])).item()
    9.0
    """
    functions = list(functions)
    given = formula if isinstance(formula, list | tuple) else [formula]
    outputs = [_expression(output, functions, names or ()) for output in given]
    if not outputs:
        raise ValueError("formula is an empty list")
    inputs = _input_names({symbol.name for output in outputs for symbol in output.free_symbols}, names)
    circuit = _Circuit(inputs, [*LIBRARY.values(), *functions])
    model = circuit.model(outputs, basis=basis, dtype=dtype, device=device)
    model.input_names = None if inputs == default_names(len(inputs)) else inputs
    return model


def _expression(formula: Any, functions: list[Function], names: Sequence[str]) -> Any:
    expression = parse_formula(formula, functions, names) if isinstance(formula, str) else formula
    if not isinstance(expression, sympy.Expr):
        raise TypeError(f"formula must be text or a SymPy expression, but got {formula!r}")
    named = {function.name for function in functions}
    unnamed = [kind for kind in (sympy.sinh, sympy.cosh) if kind.__name__ not in named]
    return expression.rewrite(unnamed, sympy.exp) if unnamed else expression


def _input_names(used: set[str], names: Sequence[str] | None) -> list[str]:
    if names is not None:
        given = distinct_names("names", names, len(names)) or []
        if not given or used - set(given):
            raise ValueError(f"names must list the inputs, {sorted(used)} among them, but got {names!r}")
        return given
    if not all(re.fullmatch(r"x[1-9][0-9]*", name) for name in used):
        return sorted(used)
    count = max((int(name[1:]) for name in used), default=1)
    if count > _MAX_INPUTS:
        raise ValueError(f"x{count} would make a model of {count} inputs; the limit is {_MAX_INPUTS}")
    return default_names(count)


def _real(number: Any) -> float:
    if not (number.is_real and abs(number) < 1e300):
        raise ValueError(f"the formula holds {sympy.N(number, 4)}, which is not a finite real number")
    return float(number)


def _affine(expression: Any) -> tuple[float, float, Any]:
    """a, b and the inner part, in a * inner + b."""
    b, rest = expression.as_independent(*expression.free_symbols, as_Add=True)
    a, inner = rest.as_independent(*rest.free_symbols, as_Add=False)
    return _real(a), _real(b), inner


class _Term(NamedTuple):
    function: Function
    constants: list[float]
    inner: sympy.Expr


class _Sum(NamedTuple):
    bias: float
    terms: list[_Term]


class _Circuit:
    """Lays expressions out in layers. A value that is ready early is carried along by straight edges."""

    def __init__(self, inputs: list[str], functions: list[Function]) -> None:
        self._inputs, self._functions = inputs, [function for function in functions if not function.has_exponent]
        self._nodes: dict[int, dict[Any, list[_Sum]]] = defaultdict(dict)  # by depth and key: one sum, or factors
        self._factors, self._depth = cache(self._factors), cache(self._depth)  # type: ignore[method-assign]

    def _call(self, expression: Any) -> tuple[Function, Any, list[float]]:
        """f, its argument and any exponent, where the expression is no sum."""
        if expression.is_Symbol or expression.is_Mul or expression.is_Add:
            return LIBRARY["x"], expression, []
        if expression.is_Pow and expression.exp.free_symbols:
            return LIBRARY["exp"], expression.exp * sympy.log(expression.base), []
        for argument in (argument for argument in expression.args if argument.free_symbols):
            form = expression.func(*(_ARGUMENT if operand == argument else operand for operand in expression.args))
            if form.is_Pow and float(form.exp).is_integer():
                form = _ARGUMENT ** int(form.exp)
            for function in self._functions:
                if function.expression(_ARGUMENT) == form:
                    return function, argument, []
        if not expression.is_Pow:
            raise ValueError(f"no edge can be named {expression.func.__name__}; pass a Function for it in functions=")
        power = _real(expression.exp)
        if not power.is_integer():
            return LIBRARY["x^p"], expression.base, [power]
        # A learned exponent could not stay whole, as a negative base needs.
        if power < 0:
            return LIBRARY["1/x"], expression.base ** int(-power), []
        half = expression.base ** int(power // 2)
        if power % 2:
            return LIBRARY["x"], sympy.Mul(half**2, expression.base, evaluate=False), []
        return LIBRARY["x^2"], half, []

    def _sum(self, expression: Any) -> _Sum:
        symbols = expression.free_symbols
        bias, rest = expression.as_independent(*symbols, as_Add=True) if symbols else (expression, 0)
        terms = []
        for term in sympy.Add.make_args(rest) if rest != 0 else ():
            c, core = term.as_independent(*term.free_symbols, as_Add=False)
            function, argument, exponent = self._call(core)
            a, b, inner = (1.0, 0.0, argument) if argument.is_Mul and _is_bare(argument) else _affine(argument)
            terms.append(_Term(function, [a, b, _real(c), 0, *exponent], inner))
        return _Sum(_real(bias), terms)

    def _factors(self, expression: Any) -> list[_Sum]:
        is_product = expression.is_Mul and _is_bare(expression)
        return [self._sum(factor) for factor in (expression.args if is_product else [expression])]

    def _depth(self, expression: Any) -> int:
        return 0 if expression.is_Symbol else max(map(self._sum_depth, self._factors(expression)))

    def _sum_depth(self, total: _Sum) -> int:
        """Two terms of one input would need two edges between the same nodes, so the input is first copied."""
        uses = Counter(term.inner for term in total.terms)
        return 1 + max((max(self._depth(inner), count > 1) for inner, count in uses.items()), default=0)

    def _place(self, key: Any, sums: list[_Sum], depth: int) -> None:
        self._nodes[depth][key] = sums
        for source in (node for total in sums for node in _sources(total)) if depth > 1 else ():
            if source not in self._nodes[depth - 1]:
                self._place(source, self._factors(source[0]), depth - 1)

    def model(self, outputs: list[Any], **options: Any) -> KAN:
        # Products come after sums in a layer, so among several outputs they would change the order.
        roots = [self._factors(output) if len(outputs) == 1 else [self._sum(output)] for output in outputs]
        last = max(self._sum_depth(total) for sums in roots for total in sums)
        for number, sums in enumerate(roots):
            self._place(number, sums, last)
        layers = [sorted(self._nodes[depth].items(), key=lambda node: len(node[1]) > 1) for depth in range(1, last + 1)]
        edges: list[dict[tuple[int, int], _Term]] = []
        for index, nodes in enumerate(layers):
            places = {key: place for place, (key, _) in enumerate(layers[index - 1])}
            edges.append({})
            for j, total in enumerate(total for _, sums in nodes for total in sums):
                for source, term in zip(_sources(total), total.terms, strict=True):
                    edges[-1][places[source] if index else self._inputs.index(source[0].name), j] = term
        return _assemble(len(self._inputs), [[sums for _, sums in nodes] for nodes in layers], edges, options)


def _is_bare(product: Any) -> bool:
    return all(argument.free_symbols for argument in product.args)


def _sources(total: _Sum) -> list[tuple[Any, int]]:
    """The node that each term takes: an expression, and which copy of it."""
    inners = [term.inner for term in total.terms]
    return [(inner, inners[:index].count(inner)) for index, inner in enumerate(inners)]


@torch.no_grad()
def _assemble(inputs: int, layers: list[list[list[_Sum]]], edges: list[dict[Any, _Term]], options: Any) -> KAN:
    arities = [[len(node) for node in nodes if len(node) > 1] for nodes in layers]
    widths = [(len(nodes) - len(products), len(products)) for nodes, products in zip(layers, arities, strict=True)]
    edits = []
    for width, nodes, terms in zip([inputs, *map(len, layers)], layers, edges, strict=False):
        pairs = product(range(width), range(sum(map(len, nodes))))
        edits.append([(*pair, terms[pair].function if pair in terms else None) for pair in pairs])
    model = KAN([inputs, *widths], seed=0, product_arity=sum(arities, []), edits=edits, **options)  # noqa: RUF017
    for layer, nodes, terms in zip(model.layers, layers, edges, strict=True):
        for parameter in layer.coefficients, layer.base_weight:
            parameter.zero_()
        layer.bias.copy_(layer.bias.new_tensor([total.bias for node in nodes for total in node]))
        for pair, term in terms.items():
            layer.named.constants(pair).copy_(layer.bias.new_tensor(term.constants))
    model.is_fitted.fill_(True)
    return model
