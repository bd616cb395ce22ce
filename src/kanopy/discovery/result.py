"""What a search for a formula gives back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray

from kanopy.network import KAN
from kanopy.symbolic import from_formula, to_latex, to_numpy, to_text

_ENDINGS = {"finished": "finished", "out of time": "ran out of time", "interrupted": "was interrupted"}


class Alternative(NamedTuple):
    expression: sympy.Expr
    size: int  # operations, by SymPy's count
    error: float


@dataclass(frozen=True, repr=False)
class Discovery:
    """A formula, and how it does on the fifth of the rows that had no part in finding it.

    Attributes:
        expression: in SymPy, of plain symbols called `names`.
        error: the RMSE on those rows, in the target's units.
        relative_error: that, as a share of the target's deviation.
        exact: whether the rounding of the data explains the error.
        alternatives: the runners-up, smallest first.
        outliers: the training rows, counted from 0, that were left out as far from the formula.
        status: "finished", "out of time" or "interrupted" (Ctrl-C). A finished search repeats for its seed.
    """

    expression: sympy.Expr
    size: int
    error: float
    relative_error: float
    exact: bool
    alternatives: list[Alternative]
    outliers: list[int]
    names: list[str]
    status: str
    seconds: float

    def predict(self, x: Any) -> NDArray[np.float64]:
        return to_numpy(self.expression, self.names)(x)

    def model(self, target: str | None = None) -> KAN:
        """The formula as a network of named edges. It takes those of `names` that the formula holds."""
        used = [name for name in self.names if name in map(str, self.expression.free_symbols)] or self.names
        model = from_formula(self.expression, used)
        model.input_names, model.output_names = used, None if target is None else [target]
        return model

    def latex(self, digits: int | None = None) -> str:
        return to_latex(self.expression, digits)

    def report(self, target: str = "y") -> str:
        verdict, ending = "Exact" if self.exact else "Not exact", _ENDINGS[self.status]
        lines = [
            f"{target} = {to_text(self.expression)}",
            f"{verdict}: held-out RMSE {self.error:.3g}, which is {self.relative_error:.2g} of the target's deviation",
            f"The search {ending} after {self.seconds:.1f} s",
        ]
        if self.outliers:
            lines.append(f"Training rows left out as outliers: {len(self.outliers)}")
        if self.alternatives:
            lines += ["", "size       RMSE  runner-up"]
            lines += [f"{size:4}  {error:9.3g}  {to_text(expression)}" for expression, size, error in self.alternatives]
        return "\n".join(lines)

    def as_dict(self) -> dict[str, Any]:
        """For JSON."""
        others = [
            alternative._asdict() | {"expression": to_text(alternative.expression)} for alternative in self.alternatives
        ]
        return vars(self) | {"expression": to_text(self.expression), "alternatives": others, "latex": self.latex()}

    def __repr__(self) -> str:
        verdict = "exact" if self.exact else "not exact"
        return f"Discovery({to_text(self.expression)}: {verdict}, held-out RMSE {self.error:.3g}, {self.status})"
