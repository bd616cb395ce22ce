"""Kernels for small grids: the basis is expanded in registers and fed to `tl.dot`.

A tile of features has ROWS rows, and a column for each of INPUTS inputs times FUNCTIONS functions.
"""

import triton
import triton.language as tl

from kanopy.kernels.gpu.tables import add_product, locate, read, value


@triton.jit
def _features(
    pieces: tl.tensor,
    entry: tl.tensor,
    first: tl.tensor,
    position: tl.tensor,
    factor: tl.tensor,
    start: int,
    POWERS: tl.constexpr,
    TAPS: tl.constexpr,
    FUNCTIONS: tl.constexpr,
) -> tl.tensor:
    """(ROWS, INPUTS, FUNCTIONS), from the function `start` on."""
    tap = start + tl.arange(0, FUNCTIONS)[None, None, :] - first[:, :, None]
    return value(pieces, entry[:, :, None], position[:, :, None], tap, POWERS, TAPS) * factor[:, :, None]


@triton.jit
def _weight_rows(
    input_start: int, start: int, inputs: int, size: int, INPUTS: tl.constexpr, FUNCTIONS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """For each column of a tile, its row of the coefficients, and whether there is one."""
    column = tl.arange(0, INPUTS * FUNCTIONS)
    i, n = input_start + column // FUNCTIONS, start + column % FUNCTIONS
    return (i * size + n).to(tl.int64), (i < inputs) & (n < size)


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
    INPUTS: tl.constexpr,
    FUNCTIONS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Adds to y. A program takes a tile of rows and outputs."""
    r = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    o = (tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS))[None, :]
    total = tl.load(y + r * outputs + o, (r < rows) & (o < outputs), 0.0)
    for input_start in range(0, inputs, INPUTS):
        i = (input_start + tl.arange(0, INPUTS))[None, :]
        is_inside = (r < rows) & (i < inputs)
        values, factor = tl.load(x + r * inputs + i, is_inside, 0.0), read(scale, r * inputs + i, is_inside)
        entry, first, position = locate(
            values, tl.minimum(i, inputs - 1), breaks, frames, cells, size, per_input, TAPS, STEPS
        )
        for start in range(0, size, FUNCTIONS):
            features = _features(pieces, entry, first, position, factor, start, POWERS, TAPS, FUNCTIONS)
            k, exists = _weight_rows(input_start, start, inputs, size, INPUTS, FUNCTIONS)
            weights = tl.load(coefficients + k[:, None] * outputs + o, exists[:, None] & (o < outputs), 0.0)
            total = add_product(total, tl.reshape(features, (ROWS, INPUTS * FUNCTIONS)), weights, PRECISION)
    tl.store(y + r * outputs + o, total, (r < rows) & (o < outputs))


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
    INPUTS: tl.constexpr,
    FUNCTIONS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Adds to the gradient, given the table of the derivative. A program takes a tile of rows and inputs."""
    r = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    i = (tl.program_id(1) * INPUTS + tl.arange(0, INPUTS))[None, :]
    is_inside = (r < rows) & (i < inputs)
    values, total = tl.load(x + r * inputs + i, is_inside, 0.0), tl.load(gradient + r * inputs + i, is_inside, 0.0)
    entry, first, position = locate(
        values, tl.minimum(i, inputs - 1), breaks, frames, cells, size, per_input, TAPS, STEPS
    )
    for start in range(0, size, FUNCTIONS):
        k, exists = _weight_rows(tl.program_id(1) * INPUTS, start, inputs, size, INPUTS, FUNCTIONS)
        of_features = tl.zeros((ROWS, INPUTS * FUNCTIONS), tl.float32)
        for output_start in range(0, outputs, OUTPUTS):
            o = output_start + tl.arange(0, OUTPUTS)
            incoming = tl.load(cotangent + r * outputs + o[None, :], (r < rows) & (o[None, :] < outputs), 0.0)
            weights = tl.load(
                coefficients + k[None, :] * outputs + o[:, None], exists[None, :] & (o[:, None] < outputs), 0.0
            )
            of_features = add_product(of_features, incoming, weights, PRECISION)
        slopes = _features(pieces, entry, first, position, read(None, r, is_inside), start, POWERS, TAPS, FUNCTIONS)
        total += tl.sum(tl.reshape(of_features, (ROWS, INPUTS, FUNCTIONS)) * slopes, 2)
    tl.store(gradient + r * inputs + i, total, is_inside)


@triton.jit
def weight_gradient(
    x: tl.tensor,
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
    INPUTS: tl.constexpr,
    FUNCTIONS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program owns one tile of one shard's sum, (shards, inputs, size, outputs), so nothing is added atomically."""
    windows, shard = tl.cdiv(size, FUNCTIONS), tl.program_id(2).to(tl.int64)
    input_start, start = tl.program_id(0) // windows * INPUTS, tl.program_id(0) % windows * FUNCTIONS
    i = (input_start + tl.arange(0, INPUTS))[None, :]
    o = (tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS))[None, :]
    total = tl.zeros((INPUTS * FUNCTIONS, OUTPUTS), tl.float32)
    for row in range(tl.program_id(2) * ROWS, rows, tl.num_programs(2) * ROWS):
        r = (row + tl.arange(0, ROWS).to(tl.int64))[:, None]
        is_inside = (r < rows) & (i < inputs)
        values, factor = tl.load(x + r * inputs + i, is_inside, 0.0), read(scale, r * inputs + i, is_inside)
        entry, first, position = locate(
            values, tl.minimum(i, inputs - 1), breaks, frames, cells, size, per_input, TAPS, STEPS
        )
        features = _features(pieces, entry, first, position, factor, start, POWERS, TAPS, FUNCTIONS)
        incoming = tl.load(cotangent + r * outputs + o, (r < rows) & (o < outputs), 0.0)
        total = add_product(total, tl.trans(tl.reshape(features, (ROWS, INPUTS * FUNCTIONS))), incoming, PRECISION)
    k, exists = _weight_rows(input_start, start, inputs, size, INPUTS, FUNCTIONS)
    tl.store(partials + (shard * inputs * size + k[:, None]) * outputs + o, total, exists[:, None] & (o < outputs))


@triton.jit
def features(
    x: tl.tensor,
    written: tl.tensor,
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
) -> None:
    """Writes (rows, inputs, size) in one pass, for a convolution. A program takes ROWS numbers of x."""
    place = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    is_inside = place < tl.cast(rows, tl.int64) * inputs
    values, i = tl.load(x + place, is_inside, 0.0), (place % inputs).to(tl.int32)
    entry, first, position = locate(values, i, breaks, frames, cells, size, per_input, TAPS, STEPS)
    for start in range(0, size, FUNCTIONS):
        n = (start + tl.arange(0, FUNCTIONS))[None, :]
        tl.store(
            written + place * size + n, value(pieces, entry, position, n - first, POWERS, TAPS), is_inside & (n < size)
        )
