"""Names for edges, formulas out of models and into them, and tests of a model's structure."""

from kanopy.symbolic.auto_naming import auto_symbolic
from kanopy.symbolic.formulas import checked_expression, formula, to_latex, to_numpy, to_text
from kanopy.symbolic.laws import from_formula
from kanopy.symbolic.naming import fix_symbolic, suggest_symbolic
from kanopy.symbolic.structure import separability, symmetry
