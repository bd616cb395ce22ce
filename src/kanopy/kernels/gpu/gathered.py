"""Kernels for large grids, whose cost does not grow with the grid: only live coefficients are read or written."""

import triton
import triton.language as tl

from kanopy.kernels.gpu.tables import add_product, locate, read, value


@triton.jit
def output(
    x: tl.tensor,
    scale: tl.tensor,
    coefficients: tl.tensor,
    y: tl.tensor,
    breaks: tl.tensor,
    frames: tl.tensor,
    pieces: tl.tensor,
    rows: int,
    inputs: int,
    outputs: int,
    size: int,
    cells: int,
    per_input: int,
    POWERS: tl.constexpr,
    TAPS: tl.constexpr,
    STEPS: tl.constexpr,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
) -> None:
    """Adds to y. A program takes a tile of rows and outputs."""
    r = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    o = (tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS))[None, :]
    is_inside = (r[:, None] < rows) & (o < outputs)
    total = tl.load(y + r[:, None] * outputs + o, is_inside, 0.0)
    for i in range(inputs):
        values, factor = tl.load(x + r * inputs + i, r < rows, 0.0), read(scale, r * inputs + i, r < rows)
        entry, first, position = locate(values, i, breaks, frames, cells, size, per_input, TAPS, STEPS)
        live = coefficients + (i * size + first).to(tl.int64)[:, None] * outputs + o
        for tap in tl.static_range(TAPS):
            height = factor * value(pieces, entry, position, tl.full((ROWS,), tap, tl.int32), POWERS, TAPS)
            total += height[:, None] * tl.load(live + tap * outputs, is_inside, 0.0)
    tl.store(y + r[:, None] * outputs + o, total, is_inside)


@triton.jit
def input_gradient(
    x: tl.tensor,
    cotangent: tl.tensor,
    coefficients: tl.tensor,
    gradient: tl.tensor,
    breaks: tl.tensor,
    frames: tl.tensor,
    pieces: tl.tensor,
    rows: int,
    inputs: int,
    outputs: int,
    size: int,
    cells: int,
    per_input: int,
    POWERS: tl.constexpr,
    TAPS: tl.constexpr,
    STEPS: tl.constexpr,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
) -> None:
    """Adds to the gradient, given the table of the derivative. A program takes some rows of one input."""
    blocks = tl.cdiv(rows, ROWS)
    r, i = (tl.program_id(0) % blocks).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.program_id(0) // blocks
    entry, first, position = locate(
        tl.load(x + r * inputs + i, r < rows, 0.0), i, breaks, frames, cells, size, per_input, TAPS, STEPS
    )
    live = coefficients + (i * size + first).to(tl.int64)[:, None] * outputs
    total = tl.zeros((ROWS, OUTPUTS), tl.float32)
    for start in range(0, outputs, OUTPUTS):
        o = (start + tl.arange(0, OUTPUTS))[None, :]
        is_inside, slopes = (r[:, None] < rows) & (o < outputs), tl.zeros((ROWS, OUTPUTS), tl.float32)
        for tap in tl.static_range(TAPS):
            slope = value(pieces, entry, position, tl.full((ROWS,), tap, tl.int32), POWERS, TAPS)
            slopes += slope[:, None] * tl.load(live + tap * outputs + o, is_inside, 0.0)
        total += slopes * tl.load(cotangent + r[:, None] * outputs + o, is_inside, 0.0)
    places = gradient + r * inputs + i
    tl.store(places, tl.load(places, r < rows, 0.0) + tl.sum(total, 1), r < rows)


@triton.jit
def weight_gradient(
    ordered: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    scale: tl.tensor,
    cotangent: tl.tensor,
    partials: tl.tensor,
    breaks: tl.tensor,
    frames: tl.tensor,
    pieces: tl.tensor,
    rows: int,
    inputs: int,
    outputs: int,
    size: int,
    cells: int,
    per_input: int,
    POWERS: tl.constexpr,
    TAPS: tl.constexpr,
    STEPS: tl.constexpr,
    ROWS: tl.constexpr,
    FUNCTIONS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Each input's rows come sorted, so those that touch a window of functions are a run. A program owns one window.

    `ordered` and `order` are (inputs, rows). `starts[i, n]` counts the rows whose first live function is below n.
    """
    windows, shard = tl.cdiv(size, FUNCTIONS), tl.program_id(2).to(tl.int64)
    i, start = tl.program_id(0) // windows, tl.program_id(0) % windows * FUNCTIONS
    n = (start + tl.arange(0, FUNCTIONS))[:, None]
    o = (tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS))[None, :]
    counts = starts + i * (size - TAPS + 2)
    low = tl.load(counts + tl.maximum(start - TAPS + 1, 0))
    high = tl.load(counts + tl.minimum(start + FUNCTIONS, size - TAPS + 1))
    total = tl.zeros((FUNCTIONS, OUTPUTS), tl.float32)
    for rank in range(low + tl.program_id(2) * ROWS, high, tl.num_programs(2) * ROWS):
        ranks = rank + tl.arange(0, ROWS)
        is_inside, places = ranks < high, i.to(tl.int64) * rows + ranks
        r, values = tl.load(order + places, is_inside, 0), tl.load(ordered + places, is_inside, 0.0)
        entry, first, position = locate(values, i, breaks, frames, cells, size, per_input, TAPS, STEPS)
        features = value(pieces, entry[None, :], position[None, :], n - first[None, :], POWERS, TAPS)
        incoming = tl.load(cotangent + r[:, None] * outputs + o, is_inside[:, None] & (o < outputs), 0.0)
        total = add_product(total, features * read(scale, r * inputs + i, is_inside)[None, :], incoming, PRECISION)
    tl.store(partials + ((shard * inputs + i) * size + n) * outputs + o, total, (n < size) & (o < outputs))
