# The public names. `__init__.py` loads each on first use.

from . import nn as nn, pde as pde, text as text, vision as vision
from .bases import (
    Basis as Basis,
    BSpline as BSpline,
    Chebyshev as Chebyshev,
    Legendre as Legendre,
    Power as Power,
    ReLUBasis as ReLUBasis,
)
from .discovery import Discovery as Discovery, discover as discover, tidy as tidy
from .exchange import export as export, from_pykan as from_pykan
from .functions import Function as Function
from .network import (
    KAN as KAN,
    attribute as attribute,
    deepen as deepen,
    edge as edge,
    freeze_edge as freeze_edge,
    prune as prune,
    refine as refine,
    remove_edge as remove_edge,
    remove_node as remove_node,
    set_edge as set_edge,
    summary as summary,
    unfix_symbolic as unfix_symbolic,
    unfreeze_edge as unfreeze_edge,
    widen as widen,
)
from .plots import plot as plot
from .serialization import load as load, save as save
from .symbolic import (
    auto_symbolic as auto_symbolic,
    fix_symbolic as fix_symbolic,
    formula as formula,
    from_formula as from_formula,
    separability as separability,
    suggest_symbolic as suggest_symbolic,
    symmetry as symmetry,
    to_latex as to_latex,
    to_numpy as to_numpy,
    to_text as to_text,
)
from .tabular.estimators import KANClassifier as KANClassifier, KANRegressor as KANRegressor
from .training import (
    LBFGS as LBFGS,
    Adam as Adam,
    History as History,
    LevenbergMarquardt as LevenbergMarquardt,
    TorchOptimizer as TorchOptimizer,
    fit as fit,
    predict as predict,
)
