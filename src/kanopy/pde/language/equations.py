"""An equation or a condition, from text, SymPy or a Python function."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import sympy
import torch

from kanopy.arrays import Array
from kanopy.pde.language.expressions import Values, expanded, names_in, numeric, read, slope
from kanopy.pde.language.vocabulary import Vocabulary

EQUALS = re.compile(r"(?<![<>!=])==?")


class Equation:
    """A real residual, which is zero where the equation holds. A complex equation is two, one for each `part`.

    Attributes:
        terms: the derivatives of the outputs that it holds, by name.
        free: their names, and those of its constants.
    """

    expression: Any = None  # in SymPy, unless it is a function
    written: Any = None  # the same, with each `Diff` as the user wrote it
    is_linear = False  # surely so, in its terms

    def __init__(self, text: str, names: Sequence[str], vocabulary: Vocabulary, part: str) -> None:
        self.text, self.names, self.part = text, list(names), part
        self.terms = {name: term for name in names if (term := vocabulary.term(name))}
        self.free = [name for name in names if not vocabulary.is_known(name)]

    def residual(self, values: Values) -> Array:
        raise NotImplementedError

    def slopes(self, values: Values) -> dict[str, Array]:
        """The residual's derivative in each of the `free` names."""
        raise NotImplementedError


class SymbolicEquation(Equation):
    def __init__(self, text: str, written: Any, vocabulary: Vocabulary, part: str = "") -> None:
        self.written, self.expression = written, expanded(written, vocabulary)
        super().__init__(text, names_in(self.expression), vocabulary, part)
        self._derivatives = [slope(self.expression, name) for name in self.free]
        inside = (self._derivatives[self.free.index(name)] for name in self.terms)
        switches = self.expression.atoms(sympy.Rel, sympy.sign, sympy.Heaviside, sympy.floor, sympy.ceiling)
        self.is_linear = not any(self.terms.keys() & names_in(each) for each in (*inside, *switches))
        self._residual = numeric([self.expression], self.names, part)

    @cached_property
    def _slopes(self) -> Callable[[Values], list[Array]]:
        return numeric(self._derivatives, self.names, self.part)

    def residual(self, values: Values) -> Array:
        return self._residual(values)[0]

    def slopes(self, values: Values) -> dict[str, Array]:
        return dict(zip(self.free, self._slopes(values), strict=True))


def _arguments(function: Callable[..., Any]) -> list[str]:
    return [name for name, each in inspect.signature(function).parameters.items() if each.default is each.empty]


class _TorchEquation(Equation):
    def __init__(self, text: str, function: Callable[..., torch.Tensor], vocabulary: Vocabulary, part: str) -> None:
        self._function, self._parameters = function, vocabulary.parameters
        self._parts = {
            name: vocabulary.parts(name) if vocabulary.term(name) else [name] for name in _arguments(function)
        }
        super().__init__(text, [name for names in self._parts.values() for name in names], vocabulary, part)

    def _call(self, values: Values, has_graph: bool) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        shape, values = next(iter(values.values())).shape, {**values, **self._parameters}
        tensors = {
            name: torch.tensor(np.broadcast_to(values[name], shape), requires_grad=has_graph and name in self.free)
            for name in self.names
        }
        arguments = {
            name: torch.complex(tensors[first], tensors[rest[0]]) if rest else tensors[first]
            for name, (first, *rest) in self._parts.items()
        }
        try:
            residual = self._function(**arguments)
        except RuntimeError as error:
            raise ValueError(f"{self.text} must use torch's functions on its tensors, but failed: {error}") from error
        if not isinstance(residual, torch.Tensor) or residual.shape != shape:
            got = tuple(residual.shape) if isinstance(residual, torch.Tensor) else type(residual).__name__
            raise ValueError(
                f"{self.text} must return one tensor of residuals, shaped {shape} like its arguments, but gave {got}"
            )
        return (getattr(residual + 0j, self.part) if self.part else residual).double(), tensors

    def residual(self, values: Values) -> Array:
        return self._call(values, False)[0].numpy(force=True)

    @torch.enable_grad()
    def slopes(self, values: Values) -> dict[str, Array]:
        residual, tensors = self._call(values, True)
        if not residual.requires_grad:
            raise ValueError(f"{self.text} must be differentiable by torch in {', '.join(self.free)}")
        slopes = torch.autograd.grad(residual.sum(), [tensors[name] for name in self.free], materialize_grads=True)
        return {name: each.numpy() for name, each in zip(self.free, slopes, strict=True)}


def is_complex(given: Any, vocabulary: Vocabulary) -> bool:
    """Whether an equation holds the imaginary unit. One that cannot be read is reported later."""
    if isinstance(given, str):
        return bool(re.search(r"\b[\d.]+(e-?\d+)?j\b" + r"|\bI\b" * ("I" not in vocabulary.names), given))
    if isinstance(given, sympy.Basic):
        return given.has(sympy.I)
    with suppress(Exception):
        return given(**{name: torch.ones(2, dtype=torch.float64) for name in _arguments(given)}).is_complex()
    return False


def _residual_of(given: Any, vocabulary: Vocabulary) -> Any:
    if not isinstance(given, str):
        return read(given.lhs - given.rhs if isinstance(given, sympy.Eq) else given, vocabulary)
    if call := re.search(rf"\b({'|'.join(vocabulary.unknowns)})(_\w+|'*)\s*\(", given):
        place = f"{vocabulary.variables[-1]} = 0"
        raise ValueError(f"{call[1]} takes no arguments; the place is the key, as in {{{place!r}: '{call[1]} = 1'}}")
    sides = [read(side, vocabulary) for side in EQUALS.split(given)]
    if len(sides) > 2:
        raise ValueError("it has several = signs; give a list of equations")
    if any(side.is_Matrix or not isinstance(side, sympy.Expr) for side in sides):
        raise ValueError("each side must be a scalar, and no vector or comparison")
    return sides[0] - sum(sides[1:])


def read_equations(givens: Sequence[Any], vocabulary: Vocabulary, role: str) -> list[Equation]:
    """`role` says where they stand, for errors."""
    equations, parts = list[Equation](), ("real", "imag") if vocabulary.is_complex else ("",)
    for given in givens:
        is_symbolic = isinstance(given, str | sympy.Expr | sympy.Eq)
        text = str(given) if is_symbolic or not callable(given) else getattr(given, "__name__", "the function")
        try:
            if is_symbolic:
                written = _residual_of(given, vocabulary)
                equations += [SymbolicEquation(text, written, vocabulary, part) for part in parts]
            elif callable(given):
                equations += [_TorchEquation(text, given, vocabulary, part) for part in parts]
            else:
                raise ValueError(f"it must be text such as '{vocabulary.unknowns[0]} = 0', SymPy or a function")
            if not equations[-1].terms:
                raise ValueError(
                    f"it holds none of the unknowns, {', '.join(vocabulary.unknowns)}. It must be a whole equation, "
                    "or a function such as lambda x, u: u - x"
                )
        except (ValueError, TypeError, RecursionError) as error:
            reason = "it is too deeply nested" if isinstance(error, RecursionError) else error
            raise ValueError(f"in the {role} {text[:200]!r}: {reason}") from error
    return equations


def read_expression(given: Any, vocabulary: Vocabulary) -> tuple[list[Equation], bool]:
    """Its components, each in its two parts if any is complex, and whether it is a vector."""
    try:
        if not isinstance(given, str | sympy.Expr):
            raise ValueError(f"it must be text such as '{vocabulary.unknowns[0]}^2', or SymPy")
        written = read(given, vocabulary)
        written = written if isinstance(written, sympy.Expr) else sympy.Piecewise((1, written), (0, True))
        components = list(written) if written.is_Matrix else [written]
        parts = (
            ("real", "imag") if any(each.has(sympy.I) and not each.is_extended_real for each in components) else ("",)
        )
        return [SymbolicEquation(str(given), each, vocabulary, part) for each in components for part in parts], bool(
            written.is_Matrix
        )
    except (ValueError, TypeError) as error:
        raise ValueError(f"in the expression {str(given)[:200]!r}: {error}") from error


def highest_order(equations: Sequence[Equation], output: int, axis: int) -> int:
    terms = (term for equation in equations for term in equation.terms.values() if term.output == output)
    return max((term.derivative.count(axis) for term in terms), default=0)
