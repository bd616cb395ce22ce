"""The names that a problem's equations may use."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

MAX_ORDER = 4
TIME = "t"
NORMAL = -1  # in a derivative, in place of a variable's number
_PARTS = "Re ", "Im "

Derivative = tuple[int, ...]  # the variables that it is taken in: (0, 0, 1) is twice in the first, once in the second


class Term(NamedTuple):
    """A derivative of an output, such as u_xy."""

    output: int
    derivative: Derivative


class Vocabulary:
    """The solvers know only real functions, the `outputs`: the unknowns, or the two parts of each complex one."""

    def __init__(
        self,
        variables: Sequence[str],
        unknowns: Sequence[str],
        constants: Iterable[str],
        parameters: Mapping[str, complex],
        is_complex: bool = False,
    ) -> None:
        self.variables, self.unknowns, self.constants = list(variables), list(unknowns), list(constants)
        self.parameters, self.is_complex = parameters, is_complex
        self.names = [*self.variables, *parameters, *self.unknowns, *self.constants]
        for name in self.names:
            if not isinstance(name, str) or not name.isidentifier():
                raise ValueError(f"a variable, unknown or constant needs a name such as x or D, but got {name!r}")
            if self.names.count(name) > 1:
                raise ValueError(f"{name!r} is the name of two things among the variables, unknowns and constants")
        self.outputs = [part for unknown in self.unknowns for part in self.parts(unknown)]
        self.space = [axis for axis, name in enumerate(self.variables) if name != TIME]
        self.normals = [f"normal {name}" for name in self.variables]  # the components, which only fluxes hold
        self._directions = {"n": NORMAL} | {name: axis for axis, name in enumerate(self.variables)}
        self._direction = "|".join(sorted(self._directions, key=len, reverse=True))

    def parts(self, name: str) -> list[str]:
        """The real quantities that make up an unknown or one of its derivatives."""
        return [part + name for part in _PARTS] if self.is_complex else [name]

    def is_known(self, name: str) -> bool:
        return name in self.variables or name in self.parameters or name in self.normals

    def term(self, name: str) -> Term | None:
        """None for a variable, a parameter or a constant. A complex unknown's own name gives its real part."""
        if self.is_known(name) or name in self.constants:
            return None
        for number, output in enumerate(self.outputs):
            pattern = output.replace(_PARTS[0], f"(?:{_PARTS[0]})?") + f"(?:_((?:{self._direction})+))?"
            if match := re.fullmatch(pattern, name):
                axes = sorted(self._directions[letter] for letter in re.findall(self._direction, match[1] or ""))
                if len(axes) > MAX_ORDER:
                    raise ValueError(f"{name} is a derivative of order {len(axes)}; the limit is {MAX_ORDER}")
                return Term(number, tuple(axes))
        guess = "".join(f" (perhaps {similar}?)" for similar in get_close_matches(name, self.names, 1, 0.7))
        raise ValueError(
            f"{name!r} is unknown{guess}. The variables are {', '.join(self.variables)} and the unknowns "
            f"{', '.join(self.unknowns)}, with derivatives such as {self.unknowns[0]}_{2 * self.variables[0]}; "
            "declare others in unknowns, parameters or constants"
        )

    def name(self, term: Term) -> str:
        directions = "".join("n" if axis == NORMAL else self.variables[axis] for axis in sorted(term.derivative))
        return self.outputs[term.output] + ("_" + directions if directions else "")
