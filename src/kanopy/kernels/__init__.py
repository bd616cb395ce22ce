"""Sums a layer's edges, and gives the derivatives of that sum."""

from kanopy.kernels.base_terms import BASE_TERMS
from kanopy.kernels.dispatch import BACKENDS, add_gram, jacobian_buffer, sum_edges, write_jacobian
from kanopy.kernels.edges import Edges, Operands
from kanopy.kernels.expansions import EXPANSIONS, Bumps, Expansion, Features, Recurrence, Table
from kanopy.kernels.stencils import Stencil
