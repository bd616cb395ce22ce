"""The solver for one to three variables: tensor-product splines, by banded least squares."""
