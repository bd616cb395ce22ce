"""A problem, as both solvers take it."""
