"""The problems that the field judges a solver by. Their reference solutions are files of `points` and `values`."""

from typing import Any

import kanopy as kp

_FLOW = ["u*u_x + v*u_y + p_x = nu*laplacian(u)", "u*v_x + v*v_y + p_y = nu*laplacian(v)", "u_x + v_y = 0"]
_WALL = ["u = 0", "v = 0"]
_HOLES = [f"(x - {x})^2 + (y - {y})^2 > 0.01" for x in (-0.3, 0.3) for y in (-0.3, 0.3)]
_PLATE = {"x": (-0.5, 0.5), "y": (-0.5, 0.5)}
_ON_HOLES = {hole.replace(">", "="): "u = 0" for hole in _HOLES}


def _periodic(equation: str, low: Any, high: Any, start: str, end: Any = 1) -> dict[str, Any]:
    conditions = {"x": "periodic", "t = 0": f"u = {start}"}
    return {"domain": {"x": (low, high), "t": (0, end)}, "equations": equation, "conditions": conditions}


def _flow(width: float, height: float, viscosity: float, conditions: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {
        "domain": {"x": (0, width), "y": (0, height)},
        "equations": _FLOW,
        "conditions": {"boundary": _WALL} | conditions,
        "unknowns": ["u", "v", "p"],
        "parameters": {"nu": viscosity},
    } | more


# The arguments of each problem, and its time limit.
HARD: dict[str, tuple[dict[str, Any], float]] = {
    "allen-cahn": (_periodic("u_t = 0.0001*u_xx + 5*u - 5*u^3", -1, 1, "x^2*cos(pi*x)"), 15),
    "kdv": (_periodic("u_t + u*u_x + 0.022^2*u_xxx = 0", -1, 1, "cos(pi*x)"), 15),
    "schroedinger": (_periodic("I*u_t + u_xx/2 + abs(u)^2*u = 0", -5, 5, "2/cosh(x)", "pi/2"), 15),
    "kuramoto-sivashinsky": (
        _periodic("u_t + 100/16*u*u_x + 100/16^2*u_xx + 100/16^4*u_xxxx = 0", 0, "2*pi", "cos(x)*(1 + sin(x))"),
        30,
    ),
    "cavity": (_flow(1, 1, 0.01, {"y = 1": ["u = 4*x*(1 - x)", "v = 0"], "x = 0, y = 0": "p = 0"}), 10),
    "four-holes": (
        {
            "domain": _PLATE,
            "equations": "laplacian(u) = 0",
            "conditions": {"boundary": "u = 1"} | _ON_HOLES,
            "where": _HOLES,
        },
        10,
    ),
    "step": (
        _flow(4, 2, 0.01, {"x = 0": ["u = 4*y*(1 - y)", "v = 0"], "x = 4": ["p = 0", "v = 0"]}, where="x > 2 or y < 1"),
        60,
    ),
    "cavity-1000": (_flow(1, 1, 0.001, {"y = 1": ["u = 1", "v = 0"]}), 60),
    "heated-plate": (
        {
            "domain": _PLATE | {"t": (0, 1)},
            "equations": "u_t = 0.1*laplacian(u)",
            "conditions": {"boundary": "u = 1 - exp(-25*t^2)", "t = 0": "u = 0"} | _ON_HOLES,
            "where": _HOLES,
        },
        60,
    ),
}


def hard_problem(name: str) -> "kp.pde.Problem":
    return kp.pde.Problem(**HARD[name][0])
