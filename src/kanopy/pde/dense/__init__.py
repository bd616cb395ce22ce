"""The solver for more variables, and for a model of the user's own: a dense network, by Levenberg-Marquardt."""
