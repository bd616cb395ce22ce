"""The invariant subspace of an operator's largest eigenvalues."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import orth
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from kanopy.arrays import Array

Operator = Callable[..., Array]  # of a vector, and optionally of a guess at its image
_ROUGH, _ITERATIONS = 1e-5, 40


def find_subspace(operator: Operator, size: int, count: int) -> Array:
    """By Arnoldi's method. One run may see only one of several equal eigenvalues, so more follow on what is left."""
    basis, least, generator = np.empty((size, 0)), 0.0, np.random.default_rng(0)

    def deflated(vector: Array) -> Array:
        image = operator(vector - basis @ (basis.T @ vector))
        return image - basis @ (basis.T @ image)

    for wanted in [min(count, size - 2), *[1] * count]:
        matrix, start = LinearOperator((size, size), deflated, dtype=float), deflated(generator.normal(size=size))
        try:
            values, vectors = eigs(matrix, wanted, v0=start, tol=_ROUGH, maxiter=300)
        except ArpackNoConvergence as error:
            values, vectors = error.eigenvalues, error.eigenvectors
        if np.abs(values).max(initial=0) <= least:
            break
        basis = orth(np.hstack([basis, vectors.real, vectors.imag]), 1e-8)
        least = least or 0.999 * np.abs(values).min()
    return basis


def refine_subspace(operator: Operator, vectors: Array, wanted: int, tolerance: float) -> tuple[Array, Array]:
    """Subspace iteration from these columns, until the `wanted` largest Ritz pairs hold. Returns all of the pairs."""
    basis, last = orth(vectors / np.linalg.norm(vectors, axis=0), 1e-10), np.inf
    guesses = np.zeros_like(basis)
    for _ in range(_ITERATIONS):
        images = np.transpose([*map(operator, basis.T, guesses.T)])
        values, mixes = np.linalg.eig(basis.T @ images)
        ritz = images @ mixes / values
        residual = np.linalg.norm(ritz - basis @ mixes, axis=0)[np.argsort(-np.abs(values))[:wanted]].max()
        if residual < tolerance or last < residual < _ROUGH:  # rounding allows no more
            break
        following = np.linalg.qr(images)[0]
        basis, guesses, last = following, images @ (basis.T @ following), residual
    return values, ritz
