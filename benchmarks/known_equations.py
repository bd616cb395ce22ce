"""Problems with known answers, on which the error estimate is scored. Each answer gives (unknowns, rows) or (rows,)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from exact_solutions import cole_hopf
from numpy import cos, cosh, exp, log, pi, sin, sinh, sqrt, tanh
from scipy import special
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from timing import print_header, print_row

import kanopy as kp

KNOWN: dict[str, tuple[Callable[[], Any], Callable[..., np.ndarray]]] = {}
LINE, WIDE = {"x": (0, 1)}, {"x": (-1, 1)}
UNIT, SQUARE, STRIP = LINE | {"y": (0, 1)}, WIDE | {"y": (-1, 1)}, LINE | {"t": (0, 1)}
ZERO = {"boundary": "u = 0"}
_ROUNDING = 1e-11  # of the answers themselves. Errors below it count as equal


def known(name: str, answer: Callable[..., np.ndarray], *arguments: Any, **options: Any) -> None:
    KNOWN[name] = lambda: kp.pde.Problem(*arguments, **options), answer


def relative_error(solution: Any, answer: Callable[..., np.ndarray]) -> float:
    """The largest of any unknown, over the part of the domain that the solution reached."""
    domain = solution.problem.domain
    # Points are denser near the faces, where thin layers can hold most of the error. Their weights undo that.
    shares = np.random.default_rng(1).random((100_000, len(domain.low)))
    weights = (shares * (1 - shares)).prod(1, keepdims=True) ** 1.5
    points = domain.low + domain.box.lengths * special.betainc(4, 4, shares)
    found = solution.predict(points)
    is_kept = np.isfinite(found).all(1) & ((domain.low < points) & (points < domain.high)).all(1)
    points, found, weights = points[is_kept], found[is_kept] * weights[is_kept], weights[is_kept]
    truth = np.reshape(answer(*points.T), (-1, len(points))).T * weights
    norms = np.linalg.norm(truth, axis=0)
    return float((np.linalg.norm(found - truth, axis=0) / np.where(norms, norms, norms.max())).max())


def integrated(
    rates: Callable[..., Any], start: list[float], end: float, method: str = "DOP853"
) -> Callable[..., np.ndarray]:
    return lambda t: solve_ivp(
        lambda _, y: rates(*y), (0, end), start, method, dense_output=True, rtol=3e-14, atol=1e-16
    ).sol(t)


def ends(left: float, right: float, low: float = 0) -> dict[str, str]:
    return {f"x = {low}": f"u = {left}", "x = 1": f"u = {right}"}


# Initial-value problems
known("growth", exp, {"t": (0, 40)}, "u' = u", {"t = 0": "u = 1"})
known("many periods", lambda t: cos(20 * t), {"t": (0, 30)}, "u'' = -400*u", {"t = 0": ["u = 1", "u' = 0"]})
known("stiff", lambda t: cos(t) - exp(-1e6 * t), {"t": (0, 10)}, "u' = -1e6*(u - cos(t)) - sin(t)", {"t = 0": "u = 0"})
known("singular start", sqrt, {"t": (0, 1)}, "u' = 0.5/sqrt(t)", {"t = 0": "u = 0"})
known("near a blow-up", lambda t: 1 / (1 - t), {"t": (0, 0.999)}, "u' = u^2", {"t = 0": "u = 1"})
known(
    "pulse",
    lambda t: exp(-0.05 * t) * (1 + sqrt(pi) / 2 * exp(1.85 + 0.00025**2) * special.erfc((37 - t) / 0.01 + 0.00025)),
    {"t": (0, 100)},
    "u' = -0.05*u + 100*exp(-((t - 37)/0.01)^2)",
    {"t = 0": "u = 1"},
)
known(
    "switched on",
    lambda t: np.where(t > 1, 1 - cos(t - 1), 0),
    {"t": (0, 10)},
    "u'' + u = (1 if t > 1 else 0)",
    {"t = 0": ["u = 0", "u' = 0"]},
)
known(
    "epidemic",
    integrated(lambda s, i, r: [-0.5 * s * i / 7.9e6, 0.5 * s * i / 7.9e6 - i / 3, i / 3], [7.9e6, 10, 0], 200),
    {"t": (0, 200)},
    ["S' = -0.5*S*I/N", "I' = 0.5*S*I/N - I/3", "R' = I/3"],
    {"t = 0": ["S = 7.9e6", "I = 10", "R = 0"]},
    unknowns=["S", "I", "R"],
    parameters={"N": 7.9e6},
)
known(
    "van der pol",
    lambda t: integrated(lambda u, v: [v, 20 * (1 - u * u) * v - u], [2, 0], 60)(t)[0],
    {"t": (0, 60)},
    "u'' = 20*(1 - u^2)*u' - u",
    {"t = 0": ["u = 2", "u' = 0"]},
)
known(
    "lorenz",
    integrated(lambda x, y, z: [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], [1, 1, 1], 10),
    {"t": (0, 10)},
    ["x' = 10*(y - x)", "y' = x*(28 - z) - y", "z' = x*y - 8/3*z"],
    {"t = 0": ["x = 1", "y = 1", "z = 1"]},
    unknowns=["x", "y", "z"],
)
known(
    "robertson",
    integrated(
        lambda a, b, c: [-0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b * b, 3e7 * b * b],
        [1, 0, 0],
        100,
        "LSODA",
    ),
    {"t": (0, 100)},
    ["a' = -0.04*a + 1e4*b*c", "b' = 0.04*a - 1e4*b*c - 3e7*b^2", "a + b + c = 1"],
    {"t = 0": ["a = 1", "b = 0"]},
    unknowns=["a", "b", "c"],
)
known("bessel", special.j0, {"x": (0, 20)}, "x*u'' + u' + x*u = 0", {"x = 0": ["u = 1", "u' = 0"]})
known("decay and regrowth", lambda t: exp(t**2 / 2 - 9 * t), {"t": (0, 18)}, "u' = (t - 9)*u", {"t = 0": "u = 1"})
known("threshold", lambda t: np.maximum(t, 3 * t - 2), {"t": (0, 3)}, "u' = (1 if u < 1 else 3)", {"t = 0": "u = 0"})
known(
    "narrow window",
    lambda t: [t, 1 + (t - 36.9).clip(0, 0.2)],
    {"t": (0, 100)},
    ["s' = 1", "u' = (1 if abs(s - 37) < 0.1 else 0)"],
    {"t = 0": ["s = 0", "u = 1"]},
    unknowns=["s", "u"],
)

# Boundary-value problems of one variable
known("boundary layer", lambda x: exp((x - 1) / 1e-4), LINE, "1e-4*u'' = u'", ends(0, 1))
known("inner layer", lambda x: special.erf(x / sqrt(2e-6)), WIDE, "1e-6*u'' + x*u' = 0", ends(-1, 1, -1))
known(
    "ill-conditioned",
    lambda x: 2 + special.erfi(x * sqrt(50)) / special.erfi(sqrt(50)),
    WIDE,
    "0.01*u'' = x*u'",
    ends(1, 3, -1),
)
known(
    "ill-conditioned, off centre",
    lambda x: (
        1
        + 2
        * (special.erfi(x * sqrt(50)) + special.erfi(0.9 * sqrt(50)))
        / special.erfi(sqrt(50) * np.array([1, 0.9])).sum()
    ),
    {"x": (-0.9, 1)},
    "0.01*u'' = x*u'",
    ends(1, 3, -0.9),
)
known("logarithm", lambda x: x**2 * (log(x) / 2 - 0.75) + 0.75 * x, LINE, "u'' = log(x)", ZERO)
known("square root", sqrt, LINE, "u'' = -0.25*x^(-1.5)", ends(0, 1))
known(
    "airy",
    lambda x: special.airy(x)[0],
    {"x": (-40, 1)},
    "u'' = x*u",
    ends(special.airy(-40)[0], special.airy(1)[0], -40),
)
known("near resonance", lambda x: sin(3.1415 * x) / sin(3.1415), LINE, "u'' = -3.1415^2*u", ends(0, 1))
_BRATU = brentq(lambda theta: theta - sqrt(7) * cosh(theta / 4), 0, 4.79)
known("bratu", lambda x: -2 * log(cosh((x - 0.5) * _BRATU / 2) / cosh(_BRATU / 4)), LINE, "u'' + 3.5*exp(u) = 0", ZERO)
known("nonlinear diffusion", lambda x: (1 + 9999 * x) ** 0.25, LINE, "div(u^3*grad(u)) = 0", ends(1, 10))
known("nonlinear layer", lambda x: -tanh(x / 0.01), {"x": (0, 1)}, "0.005*u'' = u*u'", ends(0, -1))
known(
    "narrow source",
    lambda x: (
        x * 0.3e-4 * sqrt(pi)
        - 0.5e-4 * ((x - 0.7) * sqrt(pi) * special.erfc((0.7 - x) / 1e-4) + 1e-4 * exp(-(((x - 0.7) / 1e-4) ** 2)))
    ),
    LINE,
    "-u'' = exp(-((x - 0.7)/1e-4)^2)",
    ZERO,
)
known(
    "micro-cantilever",
    lambda x: [
        1e9 * x**2 * (x**2 - 4e-4 * x + 6e-8) / 24,
        1e9 * ((x - 1e-4) ** 3 + 1e-12) / 6,
        1e-3 * (x - 1e-4) ** 2 / 2,
        1e-3 * (x - 1e-4),
    ],
    {"x": (0, 1e-4)},
    ["u' = a", "EI*a' = M", "M' = V", "V' = q"],
    {"x = 0": ["u = 0", "a = 0"], "x = 1e-4": ["M = 0", "V = 0"]},
    unknowns=["u", "a", "M", "V"],
    parameters={"EI": 1e-12, "q": 1e-3},
)
known(
    "beam on springs",
    lambda x: exp(-10 * x) * cos(10 * x),
    {"x": (0, 4)},
    "u_xxxx + 40000*u = 0",
    {"x = 0": ["u = 1", "u_xx = 0"], "x = 4": ["u = 0", "u_x = 0"]},
)

# Materials
_X = sympy.Symbol("x")
_U = sympy.Function("u")(_X)


def two_layers(x: np.ndarray, *_: np.ndarray) -> np.ndarray:
    return np.where(x < 0.5, 20 * x, 9 + 2 * x) / 11


known(
    "piecewise",
    two_layers,
    LINE,
    sympy.Derivative(sympy.Piecewise((1, _X < 0.5), (10, True)) * _U.diff(_X), _X),
    ends(0, 1),
)
known(
    "heaviside", two_layers, LINE, sympy.Derivative((1 + 9 * sympy.Heaviside(_X - 0.5)) * _U.diff(_X), _X), ends(0, 1)
)
known("two layers", two_layers, UNIT, "div((1 if x < 0.5 else 10)*grad(u)) = 0", ends(0, 1) | {"boundary": "u_n = 0"})
known(
    "thin insulator",
    lambda x: (x + (1e6 - 1) * (x - 0.3).clip(0, 1e-5)) / (1 + (1e6 - 1) * 1e-5),
    LINE,
    "div((1e-6 if 0.3 < x < 0.30001 else 1)*grad(u)) = 0",
    ends(0, 1),
)
known(
    "stepped beam",
    lambda x: (x**2 / 2 - x**3 / 6) / 4 + 0.75 * (x > 0.5) * ((x - 0.5) ** 2 / 4 - (x - 0.5) ** 3 / 6),
    LINE,
    "diff(diff((4 if x < 0.5 else 1)*u_xx, x), x) = 0",
    {"x = 0": ["u = 0", "u_x = 0"], "x = 1": ["u_xx = 0", "u_xxx = -1"]},
)
known(
    "round inclusion",
    lambda x, y: np.where(x**2 + y**2 < 0.16, 2 / 11 * x, x * (1 - 9 / 11 * 0.16 / (x**2 + y**2))),
    SQUARE,
    "div((10 if x^2 + y^2 < 0.16 else 1)*grad(u)) = 0",
    {"boundary": "u = x*(1 - 9/11*0.16/(x^2 + y^2))"},
)
known(
    "slanted layers",
    lambda x, y: sin(x + 2 * y - 1.2) / np.where(x + 2 * y < 1.2, 1, 50),
    UNIT,
    "-div((1 if x + 2*y < 1.2 else 50)*grad(u)) = 5*sin(x + 2*y - 1.2)",
    {"boundary": "u = sin(x + 2*y - 1.2)/(1 if x + 2*y < 1.2 else 50)"},
)

# Two variables in space
known("poisson", lambda x, y: sin(pi * x) * sin(pi * y), UNIT, "-laplacian(u) = 2*pi^2*sin(pi*x)*sin(pi*y)", ZERO)
known(
    "helmholtz",
    lambda x, y: sin(18 * x + 24 * y),
    UNIT,
    "laplacian(u) + 900*u = 0",
    {"boundary": "u = sin(18*x + 24*y)"},
)
known(
    "spot",
    lambda x, y: exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / 1e-4),
    UNIT,
    "laplacian(u) = (4e8*((x - 0.3)^2 + (y - 0.6)^2) - 4e4)*exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-4)",
    ZERO,
)
known(
    "convection",
    lambda x, y: exp(200 * (x - 1)) * y,
    UNIT,
    "u_x = laplacian(u)/200",
    {"boundary": "u = exp(200*(x - 1))*y"},
)
known(
    "thin plate",
    lambda x, y: 1 + 3 * x - 4 * x**2,
    LINE | {"y": (0, 1e-3)},
    "laplacian(u) = -8",
    ends(1, 0) | {"boundary": "u_n = 0"},
)
known(
    "annulus",
    lambda x, y: log(x**2 + y**2) / log(0.04),
    SQUARE,
    "laplacian(u) = 0",
    {"x^2 + y^2 = 0.04": "u = 1"} | ZERO,
    where="0.04 < x^2 + y^2 < 1",
)
known(
    "wire",
    lambda x, y: log((x - 0.3) ** 2 + (y - 0.4) ** 2),
    UNIT,
    "laplacian(u) = 0",
    {"boundary": "u = log((x - 0.3)^2 + (y - 0.4)^2)"},
    where="(x - 0.3)^2 + (y - 0.4)^2 > 0.002^2",
)
known(
    "triangle",
    lambda x, y: y * (sqrt(3) * x - y) * (sqrt(3) * (1 - x) - y) / (2 * sqrt(3)),
    UNIT,
    "-laplacian(u) = 1",
    ZERO,
    polygon=[(0, 0), (1, 0), (0.5, sqrt(3) / 2)],
)
known(
    "two discs",
    lambda x, y: exp(x) * sin(y),
    {"x": (-2, 2), "y": (-1, 1)},
    "laplacian(u) = 0",
    {"boundary": "u = exp(x)*sin(y)"},
    where="(x - 0.7)^2 + y^2 < 1 or (x + 0.7)^2 + y^2 < 1",
)
known(
    "inner corner",
    lambda x, y: (x**2 + y**2) ** (1 / 3) * cos(2 / 3 * np.arctan2(y - x, -x - y)),
    SQUARE,
    "laplacian(u) = 0",
    {
        "x = 0": "u = 0",
        "y = 0": "u = 0",
        "boundary": "u = (x^2 + y^2)^(1/3)*cos(4/3*atan((y - x)/(sqrt(2*x^2 + 2*y^2) - x - y)))",
    },
    where="x < 0 or y < 0",
)
known(
    "half a face",
    lambda x, y: sqrt((np.hypot(x, y) + x) / 2),
    WIDE | {"y": (0, 1)},
    "laplacian(u) = 0",
    {"y = 0, x < 0": "u = 0", "y = 0, x > 0": "u_n = 0", "boundary": "u = sqrt((sqrt(x^2 + y^2) + x)/2)"},
)
known(
    "one hot side",
    lambda x, y: sum(
        2 / pi * sign * np.arctan2(sin(pi * x), sinh(pi * d))
        for k in range(8)
        for sign, d in ((1, 2 * k + y), (-1, 2 * k + 2 - y))
    ),
    UNIT,
    "laplacian(u) = 0",
    {"y = 0": "u = 1"} | ZERO,
)
known(
    "clamped plate",
    lambda x, y: (1 - x**2 - y**2) ** 2 / 64,
    SQUARE,
    "laplacian(laplacian(u)) = 1",
    {"boundary": ["u = 0", "u_n = 0"]},
    where="x^2 + y^2 < 1",
)
known(
    "minimal surface",
    lambda x, y: log(cos(1.3 * y) / cos(1.3 * x)) / 1.3,
    SQUARE,
    "div(grad(u)/sqrt(1 + dot(grad(u), grad(u)))) = 0",
    {"boundary": "u = log(cos(1.3*y)/cos(1.3*x))/1.3"},
)
FLOW = ["u*u_x + v*u_y + p_x = nu*laplacian(u)", "u*v_x + v*v_y + p_y = nu*laplacian(v)", "u_x + v_y = 0"]
_RATE = 20 - sqrt(400 + 4 * pi**2)
known(
    "kovasznay",
    lambda x, y: [
        1 - exp(_RATE * x) * cos(2 * pi * y),
        _RATE / (2 * pi) * exp(_RATE * x) * sin(2 * pi * y),
        (1 - exp(2 * _RATE * x)) / 2,
    ],
    {"x": (-0.5, 1), "y": (-0.5, 1.5)},
    FLOW,
    {"boundary": ["u = 1 - exp(k*x)*cos(2*pi*y)", "v = k/(2*pi)*exp(k*x)*sin(2*pi*y)"], "x = 0, y = 0": "p = 0"},
    unknowns=["u", "v", "p"],
    parameters={"nu": 1 / 40, "k": _RATE},
)
known(
    "microchannel",
    lambda x, y: [4e5 * y * (1e-4 - y), 0 * x, 800 * (1e-3 - x)],
    {"x": (0, 1e-3), "y": (0, 1e-4)},
    ["1000*(u*u_x + v*u_y) + p_x = 1e-3*laplacian(u)", "1000*(u*v_x + v*v_y) + p_y = 1e-3*laplacian(v)", FLOW[2]],
    {"x = 0": ["u = 4e5*y*(1e-4 - y)", "v = 0"], "x = 1e-3": ["p = 0", "v = 0"], "boundary": ["u = 0", "v = 0"]},
    unknowns=["u", "v", "p"],
)

# Space and time
known(
    "suddenly hot rod",
    lambda x, t: sum(
        special.erfc((2 * k + x) / sqrt(4 * t)) - special.erfc((2 * k + 2 - x) / sqrt(4 * t)) for k in range(8)
    ),
    LINE | {"t": (0, 0.5)},
    "u_t = u_xx",
    ends(1, 0) | {"t = 0": "u = 0"},
)
known(
    "hot half",
    lambda x, t: special.erfc(x / sqrt(0.02 * t)) / 2,
    WIDE | {"t": (0, 1)},
    "u_t = 0.005*u_xx",
    {"boundary": "u_n = 0", "t = 0": "u = (1 if x < 0 else 0)"},
)
known("burgers", cole_hopf, WIDE | {"t": (0, 1)}, "u_t + u*u_x = 0.01/pi*u_xx", ZERO | {"t = 0": "u = -sin(pi*x)"})
known(
    "advection",
    lambda x, t: exp(sin(2 * pi * (x - 10 * t))),
    STRIP,
    "u_t + 10*u_x = 0",
    {"x": "periodic", "t = 0": "u = exp(sin(2*pi*x))"},
)
known(
    "inflow", lambda x, t: sin(9 * (x - t)), STRIP, "u_t + u_x = 0", {"x = 0": "u = -sin(9*t)", "t = 0": "u = sin(9*x)"}
)
known(
    "plucked string",
    lambda x, t: sum(np.abs((x + sign * t - 0.5) % 2 - 1) - 0.5 for sign in (-1, 1)) / 2,
    STRIP,
    "u_tt = u_xx",
    ZERO | {"t = 0": ["u = min(x, 1 - x)", "u_t = 0"]},
)
known(
    "fisher",
    lambda x, t: (1 + exp(x - 5 * t)) ** -2.0,
    {"x": (-30, 50), "t": (0, 3)},
    "u_t = u_xx + 6*u*(1 - u)",
    {"boundary": "u = (1 + exp(x - 5*t))^-2", "t = 0": "u = (1 + exp(x))^-2"},
)
known(
    "soliton",
    lambda x, t: 2 / cosh(x - 4 * t) ** 2,
    {"x": (-15, 19), "t": (0, 1)},
    "u_t + 6*u*u_x + u_xxx = 0",
    {"x": "periodic", "t = 0": "u = 2/cosh(x)^2"},
)
known(
    "wave packet",
    lambda x, t: exp((-(x**2) + 2j * x - 4j * t) / (1 + 4j * t)) / sqrt(1 + 4j * t),
    {"x": (-12, 16), "t": (0, 0.5)},
    "I*u_t = -u_xx",
    ZERO | {"t = 0": "u = exp(-x^2 + 2*I*x)"},
)
known(
    "moving wall",
    lambda x, t: exp(-t) * sin(x),
    {"x": (0, 2), "t": (0, 1)},
    "u_t = u_xx",
    {"boundary": "u = exp(-t)*sin(x)", "t = 0": "u = sin(x)"},
    where="x < 1 + t/2",
)
known(
    "a year in the ground",
    lambda x, t: 283 + 10 * exp(-x / 2) * cos(2.5e-7 * t - x / 2),
    {"x": (0, 10), "t": (0, 3.15e7)},
    "T_t = 5e-7*T_xx",
    {"boundary": "T = 283 + 10*exp(-x/2)*cos(2.5e-7*t - x/2)", "t = 0": "T = 283 + 10*exp(-x/2)*cos(x/2)"},
    unknowns="T",
)
known(
    "mode that regrows",
    lambda x, t: sin(x) * exp(t**2 / 2 - 7 * t),
    {"x": (0, "pi"), "t": (0, 14)},
    "u_t = u_xx + (t - 6)*u",
    ZERO | {"t = 0": "u = sin(x)"},
)

# Three variables
known(
    "cube",
    lambda x, y, z: exp(x) * sin(2 * y) * cos(z),
    UNIT | {"z": (0, 1)},
    "laplacian(u) = -4*u",
    {"boundary": "u = exp(x)*sin(2*y)*cos(z)"},
)
known(
    "ball",
    lambda x, y, z: (1 - x**2 - y**2 - z**2) / 6,
    SQUARE | {"z": (-1, 1)},
    "-laplacian(u) = 1",
    ZERO,
    where="x^2 + y^2 + z^2 < 1",
)
known(
    "membrane",
    lambda x, y, t: sin(pi * x) * sin(pi * y) * cos(sqrt(2) * pi * t),
    UNIT | {"t": (0, 1)},
    "u_tt = laplacian(u)",
    ZERO | {"t = 0": ["u = sin(pi*x)*sin(pi*y)", "u_t = 0"]},
)


if __name__ == "__main__":
    print_header("The error estimate", ["Problem", "Status", "Seconds", "Estimate", "True error"])
    ratios, excesses = [], []
    for name, (make, answer) in KNOWN.items():
        solution = kp.pde.solve(make(), time_limit=30)
        error, tolerance = relative_error(solution, answer), 1e-9 if len(solution.problem.variables) == 1 else 1e-7
        print_row([name, solution.status, solution.seconds, f"{solution.error_estimate:.1e}", f"{error:.1e}"])
        ratios.append(max(solution.error_estimate, _ROUNDING) / max(error, _ROUNDING))
        excesses += [error / tolerance] * solution.converged
    print(f"\nWithin a factor of ten: {np.sum(np.abs(np.log10(ratios)) <= 1)} of {len(ratios)}.")
    print(f"Converged: {len(excesses)}, whose largest error is {max(excesses):.2g} times the tolerance.")
