"""The true solutions of examples/equations, for scoring only. Each gives (unknowns, rows) or (rows,)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import cos, exp, pi, sin
from scipy.integrate import solve_ivp


def integrated(slope: Callable[..., Any], start: list[float], end: float) -> Any:
    return solve_ivp(lambda _, y: slope(*y), (0, end), start, "DOP853", dense_output=True, rtol=1e-13, atol=1e-13).sol


def cole_hopf(x: np.ndarray, t: np.ndarray, viscosity: float = 0.01 / pi) -> np.ndarray:
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    y = x[:, None] - np.sqrt(4 * viscosity * t)[:, None] * nodes
    exponents = -cos(pi * y) / (2 * pi * viscosity)
    masses = weights * exp(exponents - exponents.max(1, keepdims=True))
    return -(sin(pi * y) * masses).sum(1) / masses.sum(1)


EXACT: dict[str, Callable[..., np.ndarray]] = {
    "poisson": lambda x, y: -sin(pi * x) * sin(pi * y),
    "poisson-chirp": lambda x, y: sin(pi * x) * sin(pi * y**2),
    "heat": lambda x, t: sin(pi * x) * exp(-0.1 * pi**2 * t) + sin(3 * pi * x) / 2 * exp(-0.9 * pi**2 * t),
    "wave": lambda x, t: sin(pi * x) * cos(2 * pi * t) + sin(2 * pi * x) / 2 * cos(4 * pi * t),
    "neumann": lambda x, y: cos(pi * x) * cos(pi * y),
    "disc": lambda x, y: (1 - x**2 - y**2) * exp(x),
    "oscillator": lambda t: integrated(lambda u, v: [v, -0.4 * v - 16 * u], [1, 0], 10)(t)[0],
    "lotka-volterra": integrated(lambda u, v: [1.5 * u - u * v, u * v - 3 * v], [10, 5], 15),
    "helmholtz": lambda x, y: sin(pi * x) * sin(4 * pi * y),
    "poisson-5d": lambda *x: sin(pi * np.array(x)).sum(0),
    "burgers": cole_hopf,
    "diffusion-constant": lambda x, t: sin(pi * x) * exp(-0.1 * pi**2 * t),
}
