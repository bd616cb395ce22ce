"""The fixed function that each edge adds to its learned curve.

Every base term, and every derivative of one, is x p(s) + q(s) for polynomials p and q in s = sigmoid(x). So the
kernels take a base term as data.
"""

from functools import cache

import numpy as np
import torch
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from torch import Tensor

BASE_TERMS = {"silu": (0.0, 1.0), "identity": (1.0,)}  # p, lowest power first; q is zero


@cache
def base_polynomials(name: str, order: int) -> NDArray[np.float64]:
    """The factors of p and q in a derivative of the base term, as (powers, 2) with the highest power first."""
    p, q, sigmoid_slope = Polynomial(BASE_TERMS[name]), Polynomial([0.0]), Polynomial([0.0, 1.0, -1.0])
    for _ in range(order):
        p, q = p.deriv() * sigmoid_slope, p + q.deriv() * sigmoid_slope
    powers = max(len(p), len(q))
    return np.stack([np.pad(polynomial.coef, (0, powers - len(polynomial)))[::-1] for polynomial in (p, q)], axis=1)


def base_term(name: str, x: Tensor, order: int = 0) -> Tensor:
    if order == 0:
        return torch.nn.functional.silu(x) if name == "silu" else x
    sigmoid, p, q = x.sigmoid(), torch.zeros_like(x), torch.zeros_like(x)
    for p_factor, q_factor in base_polynomials(name, order).tolist():
        p, q = p * sigmoid + p_factor, q * sigmoid + q_factor
    return x * p + q
