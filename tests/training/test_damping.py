import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from kanopy.training.optimizers.damping import Damping, damped_step, has_converged


def test_the_rules_find_a_minimum_with_a_sparse_solver():
    def residuals(point):
        """Rosenbrock's valley, raised by one."""
        return np.array([10 * (point[1] - point[0] ** 2), 1 - point[0], 1])

    def attempt(damping):
        jacobian = sparse.csc_array([[-20 * point[0], 10], [-1, 0], [0, 0]])
        gradient = jacobian.T @ residuals(point)
        moves.append(move := spsolve((jacobian.T @ jacobian + damping * sparse.eye_array(2)).tocsc(), -gradient))
        return loss - np.sum(residuals(point + move) ** 2), move @ (damping * move - gradient)

    point, damping, gains, moves = np.array([-1.2, 1]), 1e-3, [], []
    while not has_converged(gains, 1e-6):
        loss = np.sum(residuals(point) ** 2)
        gain, damping = damped_step(attempt, damping, loss)
        point, gains = point + moves[-1] * (gain > 0), [*gains, gain]
    assert point == pytest.approx([1, 1], abs=1e-7) and len(gains) < 40


def test_problems_side_by_side_each_keep_their_own_damping():
    damping = Damping(np.ones(4))
    for _ in range(2):
        assert damping.accepts(np.array([1, 0.5, -1, np.nan]), np.ones(4)).tolist() == [True, True, False, False]
    assert damping.value == pytest.approx([0.04, 1, 8, 8])
