"""Fast, readable Kolmogorov-Arnold networks.

This file lists the public names. Each loads on first use, so importing the package loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kanopy import nn, pde, text, vision
    from kanopy.bases import Basis, BSpline, Chebyshev, Legendre, Power, ReLUBasis
    from kanopy.discovery import Discovery, discover, tidy
    from kanopy.exchange import export, from_pykan
    from kanopy.functions import Function
    from kanopy.network import (
        KAN,
        attribute,
        deepen,
        edge,
        freeze_edge,
        prune,
        refine,
        remove_edge,
        remove_node,
        set_edge,
        summary,
        unfix_symbolic,
        unfreeze_edge,
        widen,
    )
    from kanopy.plots import plot
    from kanopy.serialization import load, save
    from kanopy.symbolic import (
        auto_symbolic,
        fix_symbolic,
        formula,
        from_formula,
        separability,
        suggest_symbolic,
        symmetry,
        to_latex,
        to_numpy,
        to_text,
    )
    from kanopy.tabular.estimators import KANClassifier, KANRegressor
    from kanopy.training import LBFGS, Adam, History, LevenbergMarquardt, TorchOptimizer, fit, predict

__all__ = [
    "KAN",
    "LBFGS",
    "Adam",
    "BSpline",
    "Basis",
    "Chebyshev",
    "Discovery",
    "Function",
    "History",
    "KANClassifier",
    "KANRegressor",
    "Legendre",
    "LevenbergMarquardt",
    "Power",
    "ReLUBasis",
    "TorchOptimizer",
    "attribute",
    "auto_symbolic",
    "deepen",
    "discover",
    "edge",
    "export",
    "fit",
    "fix_symbolic",
    "formula",
    "freeze_edge",
    "from_formula",
    "from_pykan",
    "load",
    "nn",
    "pde",
    "plot",
    "predict",
    "prune",
    "refine",
    "remove_edge",
    "remove_node",
    "save",
    "separability",
    "set_edge",
    "suggest_symbolic",
    "summary",
    "symmetry",
    "text",
    "tidy",
    "to_latex",
    "to_numpy",
    "to_text",
    "unfix_symbolic",
    "unfreeze_edge",
    "vision",
    "widen",
]

_HOMES = {
    "functions": "Function",
    "bases": "Basis BSpline Chebyshev Legendre Power ReLUBasis",
    "network": "KAN attribute deepen edge freeze_edge prune refine remove_edge remove_node "
    "set_edge summary unfix_symbolic unfreeze_edge widen",
    "serialization": "load save",
    "training": "Adam History LBFGS LevenbergMarquardt TorchOptimizer fit predict",
    "symbolic": "auto_symbolic fix_symbolic formula from_formula separability suggest_symbolic "
    "symmetry to_latex to_numpy to_text",
    "plots": "plot",
    "tabular.estimators": "KANClassifier KANRegressor",
    "discovery": "Discovery discover tidy",
    "exchange": "export from_pykan",
}


def __getattr__(name: str) -> Any:
    if name in ("nn", "pde", "text", "vision"):
        return import_module(f"kanopy.{name}")
    for package, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(import_module(f"kanopy.{package}"), name)
            return globals()[name]
    raise AttributeError(f"module 'kanopy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
