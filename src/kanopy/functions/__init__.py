"""The named functions, and formulas as text."""

from kanopy.functions.function import Function
from kanopy.functions.library import LIBRARY, find_function, find_functions
from kanopy.functions.parsing import parse_formula, quoted_name
