"""Fast, readable Kolmogorov-Arnold networks.

This file lists the public names. Each loads on first use, so importing the package loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kanopy import nn, vision
    from kanopy.bases import Basis, BSpline, Chebyshev, Legendre, Power, ReLUBasis
    from kanopy.network import KAN, refine
    from kanopy.store import load, save
    from kanopy.training import LBFGS, Adam, History, LevenbergMarquardt, fit, predict

__all__ = [
    "KAN",
    "LBFGS",
    "Adam",
    "BSpline",
    "Basis",
    "Chebyshev",
    "History",
    "Legendre",
    "LevenbergMarquardt",
    "Power",
    "ReLUBasis",
    "fit",
    "load",
    "nn",
    "predict",
    "refine",
    "save",
    "vision",
]

_HOMES = {
    "bases": ("Basis", "BSpline", "Chebyshev", "Legendre", "Power", "ReLUBasis"),
    "network": ("KAN", "refine"),
    "store": ("load", "save"),
    "training": ("Adam", "History", "LBFGS", "LevenbergMarquardt", "fit", "predict"),
}


def __getattr__(name: str) -> Any:
    if name in ("nn", "vision"):
        return import_module(f"kanopy.{name}")
    for package, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"kanopy.{package}"), name)
            return globals()[name]
    raise AttributeError(f"module 'kanopy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
