"""scikit-fem on some of the benchmarks' problems: as a peer, and as an independent reference."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import skfem as fem
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay
from skfem.helpers import ddot, div, dot, grad, mul
from skfem.models import laplace, mass

TRIANGLES = {2: fem.ElementTriP2, 3: fem.ElementTriP3, 4: fem.ElementTriP4}


class Samples(NamedTuple):
    """A solution at quadrature points."""

    points: np.ndarray
    weights: np.ndarray
    values: np.ndarray

    def distance(self, other: np.ndarray) -> float:
        """Relative, in the L2 norm. A curved element may reach just outside the true domain."""
        weights = self.weights * np.isfinite(other)
        return float(np.sqrt(weights @ np.nan_to_num(self.values - other) ** 2 / (weights @ self.values**2)))


def sampled(basis: Any, weights: np.ndarray) -> Samples:
    points = np.asarray(basis.global_coordinates()).reshape(2, -1).T
    return Samples(points, basis.dx.ravel(), np.asarray(basis.interpolate(weights)).ravel())


def helmholtz(
    mesh: Any, element: Any, shift: float, source: Callable[..., Any], edge: Callable[..., Any] | None = None
) -> Callable[[], Samples]:
    """-laplacian(u) + shift*u = source. The samples are taken on demand, so that they are not timed."""
    basis = fem.Basis(mesh, element)
    matrix = laplace.assemble(basis) + shift * mass.assemble(basis) if shift else laplace.assemble(basis)
    load, fixed = fem.LinearForm(lambda v, w: source(*w.x) * v).assemble(basis), basis.get_dofs().all()
    values = basis.zeros()
    values[fixed] = edge(*basis.doflocs[:, fixed]) if edge else 0
    weights = fem.solve(*fem.condense(matrix, load, x=values, D=fixed))
    return lambda: sampled(fem.Basis(mesh, element, intorder=min(2 * element.maxdeg + 2, 18)), weights)


def square(cells: int) -> Any:
    return fem.MeshQuad.init_tensor(*[np.linspace(-1, 1, cells + 1)] * 2)


def graded_l(levels: int) -> Any:
    """[-1, 1]^2 less its first quadrant, with ever smaller triangles at the inner corner."""
    mesh = fem.MeshTri.init_lshaped().refined(1 + levels // 12)
    for _ in range(levels):
        distances = np.linalg.norm(mesh.p[:, mesh.t].mean(1), axis=0)
        mesh = mesh.refined(np.flatnonzero(distances < 4 * distances.min()))
    return mesh


def holed_quarter(count: int) -> Any:
    """[0, 0.5]^2 less the disc of radius 0.1 at (0.3, 0.3), with about `count` curved triangles along a side."""
    centre, angles = np.array([[0.3], [0.3]]), np.linspace(0, 2 * np.pi, 2 * count, endpoint=False)
    grid = np.reshape(np.meshgrid(*[np.linspace(0, 0.5, count + 1)] * 2), (2, -1))
    points = np.hstack(
        [
            grid[:, np.linalg.norm(grid - centre, axis=0) > 0.1 + 0.3 / count],
            centre + 0.1 * np.array([np.cos(angles), np.sin(angles)]),
        ]
    )
    triangles = Delaunay(points.T).simplices.T
    is_kept = np.linalg.norm(points[:, triangles].mean(1) - centre, axis=0) > 0.1
    mesh = fem.MeshTri2.from_mesh(
        fem.MeshTri(np.ascontiguousarray(points), np.ascontiguousarray(triangles[:, is_kept]))
    )
    offsets = mesh.doflocs - centre
    return replace(mesh, doflocs=centre + offsets * np.maximum(0.1 / np.linalg.norm(offsets, axis=0), 1))


def heated_plate(count: int, steps: int, times: int = 20) -> Samples:
    """By Crank-Nicolson on a quarter of the plate, which is symmetric. Points are (x, y, t)."""
    basis = fem.Basis(holed_quarter(count), fem.ElementTriP2())
    outside = basis.get_dofs(lambda x: x.max(0) > 0.5 - 1e-9).all()
    hole = basis.get_dofs(lambda x: np.hypot(*(x - 0.3)) < 0.1 + 1e-9).all()
    free = basis.complement_dofs(np.concatenate([outside, hole]))
    stiffness, inertia = 0.05 / steps * laplace.assemble(basis), mass.assemble(basis)
    left, right = (inertia + stiffness).tocsr(), inertia - stiffness
    factor, weights, parts = splu(left[free][:, free].tocsc()), basis.zeros(), []
    for step in range(1, steps + 1):
        load, weights = right @ weights, basis.zeros()
        weights[outside] = 1 - np.exp(-25 * (step / steps) ** 2)
        weights[free] = factor.solve((load - left @ weights)[free])
        if step * times % steps == 0:
            points, shares, values = (each[::7] for each in sampled(basis, weights))
            parts.append((np.c_[points, np.full(len(points), step / steps)], shares, values))
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def flow(name: str, points: np.ndarray, cells: int = 48) -> np.ndarray:
    """The velocities of "step" or "cavity-1000", by Newton's method on Taylor-Hood elements."""

    def graded(*ends: float) -> np.ndarray:
        shares = np.sin(np.linspace(0, np.pi / 2, cells // (len(ends) - 1) + 1)) ** 2
        return np.unique(np.array(ends[:-1])[:, None] + np.outer(np.diff(ends), shares))

    is_step = name == "step"
    mesh = fem.MeshQuad.init_tensor(*([graded(0, 2, 4), graded(0, 1, 2)] if is_step else [graded(0, 1)] * 2))
    mesh = mesh.remove_elements(mesh.elements_satisfying(lambda x: (x[0] < 2) & (x[1] > 1)))
    basis = fem.Basis(mesh, fem.ElementVector(fem.ElementQuad2()) * fem.ElementQuad1(), intorder=5)
    (velocities, pressures), (x, y), weights = basis.split_indices(), basis.doflocs, basis.zeros()
    u, fixed = velocities[::2], np.intersect1d(velocities, basis.get_dofs().all())
    if is_step:  # with v = 0, the outflow's natural condition is p = 0
        weights[u] = (x[u] == 0) * 4 * y[u] * (1 - y[u])
        fixed = np.setdiff1d(fixed, u[(x[u] > 4 - 1e-9) & (np.abs(y[u] - 1) < 1 - 1e-9)])
    else:
        weights[u], fixed = (y[u] > 1 - 1e-9) & (np.abs(x[u] - 0.5) < 0.5 - 1e-9), np.append(fixed, pressures[0])

    @fem.BilinearForm
    def jacobian(u: Any, p: Any, v: Any, q: Any, w: Any) -> Any:
        convection = mul(grad(u), w.old[0]) + mul(grad(w.old[0]), u)
        return w.viscosity * ddot(grad(u), grad(v)) + dot(convection, v) - p * div(v) - q * div(u)

    load = fem.LinearForm(lambda v, q, w: dot(mul(grad(w.old[0]), w.old[0]), v))
    for viscosity in (0.01 if is_step else 0.001) * np.array([10, 10, 4, 4, 2, 2, 1, 1, 1, 1, 1]):
        old = basis.interpolate(weights)
        system = jacobian.assemble(basis, old=old, viscosity=viscosity), load.assemble(basis, old=old)
        weights = fem.solve(*fem.condense(*system, x=weights, D=fixed))
    inner = np.array([3, 0.5] if is_step else [0.5, 0.5])  # the points on the boundary move toward it
    scalar, nudged = fem.Basis(mesh, fem.ElementQuad2()), points + 1e-7 * np.sign(inner - points)
    probes = sparse.vstack([scalar.probes(part.T) for part in np.array_split(nudged, 60)])
    return probes @ weights[velocities].reshape(-1, 2)
