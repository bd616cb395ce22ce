"""What an edge is made of: one family of functions a file."""

from kanopy.bases.basis import Basis
from kanopy.bases.bspline import BSpline
from kanopy.bases.grid import MAX_GRID, GridBasis
from kanopy.bases.kernel_basis import KernelBasis
from kanopy.bases.polynomials import Chebyshev, Legendre, Power
from kanopy.bases.relu import ReLUBasis
