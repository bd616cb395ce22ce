"""A Kanopy `Problem` in DeepXDE: a tanh MLP in float64, trained by Adam and then L-BFGS, as in its own examples."""

import contextlib
import io
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
import torch

from kanopy.pde import Problem
from kanopy.pde.collocation.residuals import plain_derivatives
from kanopy.pde.geometry.sampling import sample

os.environ["DDE_BACKEND"] = "pytorch"
import deepxde as dde

ADAM_STEPS, LBFGS_STEPS = 2000, 3000


def solve(problem: Problem, seed: int) -> tuple[Callable[[np.ndarray], np.ndarray], dict[str, float]]:
    """The trained network and the constants. Each condition is a set of points with a residual."""
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(seed)
    dde.optimizers.set_LBFGS_options(maxiter=LBFGS_STEPS, gtol=0)
    domain, generator = problem.domain, np.random.default_rng(seed)
    constants = {name: dde.Variable(value) for name, value in problem.constants.items()}
    ends, is_ordinary = list(np.stack([domain.low, domain.high], 1)), len(domain.low) == 1

    def residual(equation: Any, normals: Any = None) -> Callable[..., torch.Tensor]:
        function = sympy.lambdify(
            [sympy.Symbol(name, real=True) for name in equation.names], equation.expression.evalf(17), "torch"
        )

        def derivative(x: torch.Tensor, y: torch.Tensor, unknown: int, taken: tuple[int, ...]) -> torch.Tensor:
            if len(taken) == 2:
                return dde.grad.hessian(y, x, unknown, *taken)
            return dde.grad.jacobian(y, x, unknown, *taken) if taken else y[:, [unknown]]

        def evaluate(x: torch.Tensor, y: torch.Tensor, rows: slice = slice(None)) -> torch.Tensor:
            values = {name: x[rows, [place]] for place, name in enumerate(problem.variables)} | constants
            for name, term in equation.terms.items():
                values[name] = sum(
                    torch.as_tensor(factor).reshape(-1, 1) * derivative(x, y, term.output, taken)[rows]
                    for taken, factor in plain_derivatives(term, normals)
                )
            return function(*(values[name] for name in equation.names))

        return evaluate

    class Condition(dde.icbc.PointSetBC):
        def __init__(self, points: Any, equation: Any) -> None:
            super().__init__(points.places, np.zeros((len(points.places), 1)))
            self._residual = residual(equation, points.normals)

        def error(self, _: Any, x: torch.Tensor, y: torch.Tensor, start: int, end: int, aux_var: Any = None) -> Any:
            return self._residual(x, y, slice(start, end))

    conditions = [
        Condition(sample(domain, region, 80, generator, ends), equation)
        for condition in problem.conditions
        for region in condition.regions
        for equation in condition.equations
    ]
    conditions += [dde.icbc.PointSetBC(*problem.data)] if problem.data else []
    inside = sample(domain, problem.constraints()[0].regions[0], 500 if is_ordinary else 2000, generator, ends)
    box = dde.geometry.Interval(*ends[0]) if is_ordinary else dde.geometry.Hypercube(domain.low, domain.high)
    equations = [residual(residual_of) for residual_of in problem.equations]
    data = dde.data.PDE(box, lambda x, y: [equation(x, y) for equation in equations], conditions, anchors=inside.places)
    network = dde.nn.FNN([len(ends), 32, 32, 32, len(problem.unknowns)], "tanh", "Glorot normal")
    middle, half = (torch.from_numpy(end / 2) for end in (domain.high + domain.low, domain.high - domain.low))
    network.apply_feature_transform(lambda x: (x - middle) / half)
    model, variables = dde.Model(data, network), list(constants.values())
    with contextlib.redirect_stdout(io.StringIO()):
        model.compile("adam", lr=3e-3, external_trainable_variables=variables)
        model.train(ADAM_STEPS)
        model.compile("L-BFGS", external_trainable_variables=variables)
        model.train()
    return model.predict, {name: constant.item() for name, constant in constants.items()}
