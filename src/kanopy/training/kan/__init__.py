"""What `fit` can do for a `KAN` beyond any module: scalings, knots, a choice of starts, and a Jacobian."""
