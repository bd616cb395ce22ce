"""The invariant subspace of an operator's largest eigenvalues."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import orth
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from kanopy.arrays import Array

Operator = Callable[..., Array]  # of a vector, and optionally of a guess at its image
_ROUGH, _ITERATIONS = 1e-5, 40


def _arnoldi(operator: Operator, start: Array, wanted: int, tolerance: float) -> tuple[Array, Array]:
    try:
        return eigs(
            LinearOperator((len(start),) * 2, operator, dtype=float), wanted, v0=start, tol=tolerance, maxiter=300
        )
    except ArpackNoConvergence as error:
        return error.eigenvalues, error.eigenvectors


def largest_eigenvalue(operator: Operator, size: int) -> float:
    """To about two digits."""
    values = _arnoldi(operator, operator(np.random.default_rng(0).normal(size=size)), 1, 3e-3)[0]
    return float(values[0].real) if len(values) else np.nan


def find_subspace(operator: Operator, size: int, count: int, tolerance: float = _ROUGH) -> Array:
    """By Arnoldi's method. One run may see only one of several equal eigenvalues, so more follow on what is left."""
    basis, least, generator = np.empty((size, 0)), 0.0, np.random.default_rng(0)

    def deflated(vector: Array) -> Array:
        image = operator(vector - basis @ (basis.T @ vector))
        return image - basis @ (basis.T @ image)

    for wanted in [min(count, size - 2), *[1] * count]:
        values, vectors = _arnoldi(deflated, deflated(generator.normal(size=size)), wanted, tolerance)
        if np.abs(values).max(initial=0) <= least:
            break
        basis = orth(np.hstack([basis, vectors.real, vectors.imag]), 1e-8)
        least = least or 0.999 * np.abs(values).min()
    return basis


def refine_subspace(operator: Operator, vectors: Array, wanted: int, tolerance: float) -> tuple[Array, Array, float]:
    """Subspace iteration from these columns, until the `wanted` largest Ritz pairs hold.

    Returns all of the pairs, and the error that is left if they did not settle.
    """
    basis, last = orth(vectors / np.linalg.norm(vectors, axis=0), 1e-10), np.inf
    guesses = np.zeros_like(basis)
    for _ in range(_ITERATIONS):
        images = np.transpose([*map(operator, basis.T, guesses.T)])
        values, mixes = np.linalg.eig(basis.T @ images)
        ritz = images @ mixes / values
        sizes, order = np.abs(values), np.argsort(-np.abs(values))[:wanted]
        gap = max(1 - sizes.min() / sizes[order[-1]], 1e-4)  # to the first eigenvalue that is left out, at least
        error = np.linalg.norm(ritz - basis @ mixes, axis=0)[order].max() / gap
        if error < tolerance or (last < error and error * gap < _ROUGH):  # rounding allows no more
            return values, ritz, 0
        following = np.linalg.qr(images)[0]
        basis, guesses, last = following, images @ (basis.T @ following), error
    return values, ritz, error
