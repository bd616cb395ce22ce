"""An equation or a condition, from text, SymPy or a Python function."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
import torch
from numpy.typing import NDArray
from sympy.core.function import AppliedUndef

from kanopy.functions import Function, parse_formula
from kanopy.pde.vocabulary import Term, Vocabulary

Array = NDArray[np.float64]
Values = Mapping[str, Array]  # each (rows,)


class Equation:
    """A residual, which is zero where the equation holds.

    Attributes:
        terms: the derivatives of the unknowns that it holds, by name.
        free: their names, and those of its constants.
    """

    def __init__(self, text: str, names: Sequence[str], vocabulary: Vocabulary) -> None:
        self.text, self.names = text, list(names)
        self.terms = {name: term for name in names if (term := vocabulary.term(name))}
        self.free = [name for name in names if name not in vocabulary.known]
        if not self.terms:
            raise ValueError(
                f"it holds none of the unknowns, {', '.join(vocabulary.unknowns)}. It must be a whole equation, "
                "or a function such as lambda x, u: u - x"
            )

    def residual(self, values: Values) -> Array:
        raise NotImplementedError

    def slopes(self, values: Values) -> dict[str, Array]:
        """The residual's derivative in each of the `free` names."""
        raise NotImplementedError


def numeric(expressions: Sequence[Any], names: Sequence[str]) -> Callable[[Values], list[Array]]:
    """Of real symbols with these names."""
    stand_ins = {sympy.Symbol(name, real=True): sympy.Dummy(real=True) for name in names}  # no name becomes code
    exact = [
        expression.xreplace(stand_ins | {n: sympy.Float(n, 17) for n in expression.atoms(sympy.Float)})
        for expression in expressions
    ]
    function = sympy.lambdify(list(stand_ins.values()), exact, "scipy", cse=True)

    @np.errstate(all="ignore")
    def evaluate(values: Values) -> list[Array]:
        zeros = np.zeros(len(next(iter(values.values()))))
        results = (np.asarray(result) for result in function(*(values[name] for name in names)))
        return [
            zeros + (np.where(result.imag, np.nan, result.real) if np.iscomplexobj(result) else result)
            for result in results
        ]

    return evaluate


def real(expression: Any) -> Any:
    return expression.xreplace({symbol: sympy.Symbol(symbol.name, real=True) for symbol in expression.free_symbols})


class _Symbolic(Equation):
    def __init__(self, text: str, expression: Any, vocabulary: Vocabulary) -> None:
        self.expression = expression = real(expression)
        super().__init__(text, sorted(symbol.name for symbol in expression.free_symbols), vocabulary)
        if expression.has(sympy.I, sympy.zoo, sympy.nan):
            raise ValueError("it must be real and finite; write a complex equation as two, for two unknowns")
        slopes = [
            expression.diff(sympy.Symbol(name, real=True)).replace(sympy.DiracDelta, lambda *_: 0) for name in self.free
        ]
        self._residual, self._slopes = numeric([expression], self.names), numeric(slopes, self.names)

    def residual(self, values: Values) -> Array:
        return self._residual(values)[0]

    def slopes(self, values: Values) -> dict[str, Array]:
        return dict(zip(self.free, self._slopes(values), strict=True))


class _InTorch(Equation):
    def __init__(self, text: str, function: Callable[..., torch.Tensor], vocabulary: Vocabulary) -> None:
        parameters = inspect.signature(function).parameters
        names = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
        super().__init__(text, names, vocabulary)
        self._function = function

    def _call(self, values: Values, has_graph: bool) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        tensors = {
            name: torch.tensor(values[name], requires_grad=has_graph and name in self.free) for name in self.names
        }
        try:
            residual, shape = self._function(**tensors), values[self.names[0]].shape
        except RuntimeError as error:
            raise ValueError(f"{self.text} must use torch's functions on its tensors, but failed: {error}") from error
        if not isinstance(residual, torch.Tensor) or residual.shape != shape:
            got = tuple(residual.shape) if isinstance(residual, torch.Tensor) else type(residual).__name__
            raise ValueError(
                f"{self.text} must return one tensor of residuals, shaped {shape} like its arguments, but gave {got}"
            )
        return residual.double(), tensors

    def residual(self, values: Values) -> Array:
        return self._call(values, False)[0].numpy(force=True)

    @torch.enable_grad()
    def slopes(self, values: Values) -> dict[str, Array]:
        residual, tensors = self._call(values, True)
        if not residual.requires_grad:
            raise ValueError(f"{self.text} must be differentiable by torch in {', '.join(self.free)}")
        slopes = torch.autograd.grad(residual.sum(), [tensors[name] for name in self.free], materialize_grads=True)
        return {name: slope.numpy() for name, slope in zip(self.free, slopes, strict=True)}


def parse(text: str, vocabulary: Vocabulary) -> Any:
    """One side of an equation. With one variable, u'' is a second derivative."""
    if len(vocabulary.variables) == 1:
        text = re.sub(r"(\w)('+)", lambda match: f"{match[1]}_{vocabulary.variables[0] * len(match[2])}", text)
    return parse_formula(text, [Function("laplacian", vocabulary.laplacian)], vocabulary.names)


def _from_text(text: str, vocabulary: Vocabulary) -> Any:
    if call := re.search(rf"\b({'|'.join(vocabulary.unknowns)})(_\w+|'*)\s*\(", text):
        place = f"{vocabulary.variables[-1]} = 0"
        raise ValueError(f"{call[1]} takes no arguments; the place is the key, as in {{{place!r}: '{call[1]} = 1'}}")
    left, *right = re.split("==?", text)
    if len(right) > 1:
        raise ValueError("it has several = signs; give a list of equations")
    return parse(left, vocabulary) - sum(parse(side, vocabulary) for side in right)


def _from_sympy(given: Any, vocabulary: Vocabulary) -> Any:
    """u(x, t) and its `Derivative`s become the symbols u, u_x and so on."""
    expression = (given.lhs - given.rhs if isinstance(given, sympy.Eq) else given).doit()
    symbols = {}
    for atom in expression.atoms(sympy.Derivative, AppliedUndef):
        call, taken = (atom.expr, atom.variables) if isinstance(atom, sympy.Derivative) else (atom, ())
        if not isinstance(call, AppliedUndef) or not all(str(arg) in vocabulary.variables for arg in call.args):
            raise ValueError(f"{atom} is not an unknown of the plain variables, or a derivative of one")
        if not (term := vocabulary.term(call.name)):
            raise ValueError(f"{call.name} is called like a function, but is no unknown")
        derivative = tuple(sorted(vocabulary.variables.index(str(variable)) for variable in taken))
        symbols[atom] = sympy.Symbol(vocabulary.name(Term(term.unknown, derivative)))
    return expression.xreplace(symbols)


def read_equation(given: Any, vocabulary: Vocabulary, role: str) -> Equation:
    """`role` says where it stands, for errors."""
    is_sympy = isinstance(given, sympy.Expr | sympy.Eq)
    text = str(given) if is_sympy or not callable(given) else getattr(given, "__name__", "the function")
    try:
        if isinstance(given, str) or is_sympy:
            return _Symbolic(text, (_from_sympy if is_sympy else _from_text)(given, vocabulary), vocabulary)
        if callable(given):
            return _InTorch(text, given, vocabulary)
        raise ValueError(f"it must be text such as '{vocabulary.unknowns[0]} = 0', SymPy or a function")
    except ValueError as error:
        raise ValueError(f"in the {role} {text!r}: {error}") from error
