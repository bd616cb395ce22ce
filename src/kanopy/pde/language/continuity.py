"""What an equation keeps continuous across a surface: whatever it differentiates across that surface."""

from collections.abc import Sequence
from typing import Any

import sympy

from kanopy.pde.language.equations import Equation, SymbolicEquation, highest_order
from kanopy.pde.language.expressions import Diff, expanded, names_in, slope, symbol
from kanopy.pde.language.vocabulary import NORMAL, Term, Vocabulary

_JUMPS = sympy.Rel, sympy.sign, sympy.Heaviside, sympy.floor, sympy.ceiling
_KINKS = sympy.Abs, sympy.Max, sympy.Min


def continuous_quantities(equations: Sequence[Equation], axis: int, vocabulary: Vocabulary) -> list[Equation]:
    """Across a plane on which one variable is fixed or, with `NORMAL`, across any surface in space.

    They are each output's derivatives below the highest. Where a material jumps, fluxes replace the last of those.
    """
    axes = vocabulary.space if axis == NORMAL else [axis]
    outputs = range(len(vocabulary.outputs))
    orders = [max(highest_order(equations, output, each) for each in axes) for output in outputs]
    normal = {each: symbol(vocabulary.normals[each]) if axis == NORMAL else 1 for each in axes}
    quantities: list[Equation] = []
    counts = list(orders)
    for equation in (equation for equation in equations if equation.written is not None):
        fluxes = _fluxes(equation.written, normal, orders, vocabulary)
        quantities += [SymbolicEquation("the flux", flux, vocabulary, equation.part) for flux in fluxes]
        for output in outputs:
            if max(highest_order([equation], output, each) for each in axes) == orders[output]:
                counts[output] = min(counts[output], orders[output] - len(fluxes))
    names = [vocabulary.name(Term(output, (axis,) * order)) for output in outputs for order in range(counts[output])]
    return [*(SymbolicEquation(name, symbol(name), vocabulary) for name in names), *quantities]


def check_jumps(equation: Equation, vocabulary: Vocabulary) -> None:
    for name in vocabulary.constants if equation.expression is not None else ():
        if name in equation.names and slope(equation.expression, name) == 0:
            raise ValueError(
                f"in {equation.text!r}, {name} only moves a jump, so it has no slope to be fitted by; use tanh"
            )
    for node in () if equation.written is None else equation.written.atoms(Diff):
        for name in (name for jump in node.atoms(*_JUMPS) for name in names_in(jump) if not vocabulary.is_known(name)):
            raise ValueError(
                f"{equation.text!r} differentiates a jump whose place depends on {name}, and so is not known "
                "beforehand; smooth it with tanh, or write a kink with min or max"
            )


def _is_piecewise(expression: Any, vocabulary: Vocabulary) -> bool:
    return any(all(map(vocabulary.is_known, names_in(switch))) for switch in expression.atoms(*_JUMPS, *_KINKS))


def _outermost(expression: Any) -> list[Any]:
    if expression.func == Diff:
        return [expression]
    return [node for argument in expression.args for node in _outermost(argument)]


def _fluxes(expression: Any, normal: dict[int, Any], orders: list[int], vocabulary: Vocabulary) -> list[Any]:
    """The integral of the expression across the surface, if it differentiates a jump, and then that of the result."""
    nodes = {node: sympy.Dummy(real=True) for node in _outermost(expression)}
    jumping = [node for node in nodes if node.args[1] in normal and _is_piecewise(node, vocabulary)]
    if not jumping:
        return []
    flat = expression.xreplace(nodes)
    parts = [(flat.diff(stand_in), *node.args) for node, stand_in in nodes.items()]
    for name in names_in(flat.xreplace(dict.fromkeys(nodes.values(), sympy.S.One))):
        term = vocabulary.term(name)  # such as the p_x beside a jumping viscosity
        if (
            term
            and (across := [axis for axis in term.derivative if axis in normal])
            and len(across) >= orders[term.output]
        ):
            lower = list(term.derivative)
            lower.remove(across[0])
            parts.append((flat.diff(symbol(name)), symbol(vocabulary.name(Term(term.output, tuple(lower)))), across[0]))
    lead = flat.diff(nodes[jumping[0]])  # a factor outside, such as 1 / density, is no part of the flux
    flux = sympy.Add(*(factor / lead * normal[axis] * inner for factor, inner, axis in parts if axis in normal))
    flux = flux.xreplace({stand_in: node for node, stand_in in nodes.items()})
    return [expanded(flux, vocabulary), *_fluxes(jumping[0].args[0], normal, orders, vocabulary)]


def switches(expression: Any, has_abs: bool = True) -> list[Any]:
    """Expressions that change their sign where this one jumps or has a kink."""
    if isinstance(expression, sympy.Rel):
        return [expression.lhs - expression.rhs]
    first = expression.args[0] if expression.args else None
    if isinstance(expression, sympy.sign | sympy.Heaviside):
        return [first]
    found = [switch for argument in expression.args for switch in switches(argument, has_abs)]
    if isinstance(expression, sympy.Abs) and has_abs:
        found.append(first)
    elif isinstance(expression, sympy.Max | sympy.Min):
        found += [left - right for left, right in sympy.subsets(expression.args, 2)]
    elif isinstance(expression, sympy.floor | sympy.ceiling):
        found.append(sympy.sin(sympy.pi * first))
    elif isinstance(expression, sympy.Mod):
        found.append(sympy.sin(sympy.pi * first / expression.args[1]))
    return found
