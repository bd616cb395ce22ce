"""What a launcher tells a kernel: constants to compile in, and numbers to read at run time."""

from dataclasses import dataclass
from typing import NamedTuple

MAX_BLOCK = 256  # rows that a thread works on at once
PITCH = MAX_BLOCK + 16  # their distance in memory; not a power of two, which would crowd a few cache sets
GROUP = 16  # inputs located at once: a cache line of x
COLUMN_PARTS = 7  # arrays in a `Column` beside its values and slopes
GRAM_CHUNK = 6  # rows of J'J held in registers at once


@dataclass(frozen=True)
class Variant:
    """Constants of one compiled kernel. A kernel leaves those it doesn't read at zero, to compile less often."""

    itemsize: int  # 4 for float32, 8 for float64
    lanes: int  # numbers in each vector that the kernel works with
    taps: int = 0  # basis functions that are non-zero at once
    powers: int = 0  # terms of each polynomial in a table
    dense: bool = False  # whether every basis function is live, with values stored by tap rather than by row
    base: bool = False
    single: bool = False  # whether the vectors run over the taps, for a table with one output

    @property
    def padded_taps(self) -> int:
        return self.taps if self.dense else 1 << (self.taps - 1).bit_length()

    @property
    def row_step(self) -> int:
        return 1 if self.dense else self.padded_taps

    @property
    def tap_step(self) -> int:
        return PITCH if self.dense else 1

    @property
    def column_pitch(self) -> int:
        return (COLUMN_PARTS + 2 * self.padded_taps) * PITCH

    @property
    def column_bytes(self) -> int:
        return self.column_pitch * self.itemsize


class Job(NamedTuple):
    """Sizes and addresses for one launch. Tensors are contiguous, and the address of an absent one is zero."""

    rows: int
    inputs: int
    outputs: int
    block: int  # rows at once
    span: int = 0  # outputs (forward), inputs (backward) or pixels (convolve) in a task
    shard: int = 0  # rows in a task of the backward kernel
    pitch: int = 0  # distance between the rows of a block, or of a Jacobian
    finished: int = 0  # tasks, counted by the backward kernel
    # A convolution. `outputs` counts every tap's.
    targets: int = 0  # the address of `Stencil.targets`
    groups: int = 1
    taps: int = 1
    pixels: int = 0  # in one image
    out_pixels: int = 0
    line: int = 0  # pixels in one step along the first axis
    out_line: int = 0
    before: int = 0  # along that axis, an output line draws on the lines from `before` back to `after` on
    after: int = 0
    # The basis.
    is_chained: int = 1  # whether the locator sorts rows into runs
    locator: int = 0
    size: int = 0
    cells: int = 0
    per_input: int = 0  # 1 where each input has its own table, 0 where they share one
    base_polynomials: int = 0
    base_powers: int = 0
    by_parameter: int = 0  # k > 0 asks for each function's derivative in its k-th parameter, in place of its value
    # The tensors, which alone change from one launch to the next. The first six are the `Operands`.
    x: int = 0
    coefficients: int = 0
    base_weight: int = 0
    bias: int = 0
    scale: int = 0
    y: int = 0  # the output, or its cotangent
    basis_0: int = 0
    basis_1: int = 0
    basis_2: int = 0
    grad_x: int = 0
    grad_coefficients: int = 0
    grad_base_weight: int = 0
    grad_bias: int = 0
    partials: int = 0  # room for the weights' gradients of each shard but the first


class Schedule(NamedTuple):
    """Precedes the job in memory. Threads count up its first two fields to claim workspaces and tasks."""

    threads_started: int
    tasks_started: int
    tasks: int
    workspace: int
    workspace_bytes: int  # of each thread
