"""The names that a problem's equations may use."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from kanopy.pde.jets import Derivative

MAX_ORDER = 4
TIME = "t"
NORMAL = -1  # in a derivative, in place of a variable's number


class Term(NamedTuple):
    """A derivative of an unknown, such as u_xy."""

    unknown: int
    derivative: Derivative


class Vocabulary:
    def __init__(
        self, variables: Sequence[str], unknowns: Sequence[str], constants: Iterable[str], parameters: Iterable[str]
    ) -> None:
        self.variables, self.unknowns, self.constants = list(variables), list(unknowns), list(constants)
        self.known = [*self.variables, *parameters]
        self.names = [*self.known, *self.unknowns, *self.constants]
        for name in self.names:
            if not isinstance(name, str) or not name.isidentifier():
                raise ValueError(f"a variable, unknown or constant needs a name such as x or D, but got {name!r}")
            if self.names.count(name) > 1:
                raise ValueError(f"{name!r} is the name of two things among the variables, unknowns and constants")
        self.space = [place for place, name in enumerate(self.variables) if name != TIME]
        self._directions = {"n": NORMAL} | {name: place for place, name in enumerate(self.variables)}
        self._direction = "|".join(sorted(self._directions, key=len, reverse=True))

    def term(self, name: str) -> Term | None:
        """None for a variable or a constant."""
        if name in self.known or name in self.constants:
            return None
        for number, unknown in enumerate(self.unknowns):
            if match := re.fullmatch(f"{unknown}(?:_((?:{self._direction})+))?", name):
                derivative = tuple(
                    sorted(self._directions[letter] for letter in re.findall(self._direction, match[1] or ""))
                )
                if len(derivative) > MAX_ORDER:
                    raise ValueError(f"{name} is a derivative of order {len(derivative)}; the limit is {MAX_ORDER}")
                return Term(number, derivative)
        guess = "".join(f" (perhaps {similar}?)" for similar in get_close_matches(name, self.names, 1, 0.7))
        example = self.name(Term(0, (0, 0)))
        raise ValueError(
            f"{name!r} is unknown{guess}. The variables are {', '.join(self.variables)} and the unknowns "
            f"{', '.join(self.unknowns)}, with derivatives such as {example}; "
            "declare others in unknowns, parameters or constants"
        )

    def name(self, term: Term) -> str:
        directions = "".join("n" if axis == NORMAL else self.variables[axis] for axis in term.derivative)
        return self.unknowns[term.unknown] + ("_" + directions if directions else "")

    def laplacian(self, symbol: Any) -> Any:
        """Of an unknown or one of its derivatives, in every variable but time."""
        import sympy

        if not symbol.is_Symbol or not (term := self.term(symbol.name)) or not self.space:
            raise ValueError(f"laplacian takes an unknown of a problem in space, but got {symbol}")
        if curved := {"r", "rho", "theta", "phi"}.intersection(self.variables):
            raise ValueError(f"laplacian is Cartesian, which {min(curved)} does not seem to be; write its terms out")
        names = (self.name(term._replace(derivative=(*term.derivative, axis, axis))) for axis in self.space)
        return sympy.Add(*map(sympy.Symbol, names))
