"""The first stage of every kernel: the live basis functions of a block of rows, for a group of inputs.

There is one locator for each kind of expansion. It fills a `Column` for each input, and chains the rows that share
their live functions into runs, so that the second stage loads each set of coefficients once.
"""

import math
from typing import NamedTuple

from kanopy.kernels.cpu.job import COLUMN_PARTS, GROUP, PITCH, Job, Variant
from kanopy.kernels.cpu.primitives.copies import transpose
from kanopy.kernels.cpu.primitives.language import inlined, integers, reals, zeros
from kanopy.kernels.cpu.primitives.simd import Pointer, Vector, filled, load, power_of_two, rounded, store

END = -1  # of a chain of rows
_MAX_BREAKS_TO_COUNT = 96  # past this, a binary search beats comparing a vector of rows with every break
_LN2_HIGH = 0.693359375  # has few bits, so its multiples are exact
_LN2_LOW = -2.1219444005469058e-4


class Column(NamedTuple):
    """One input's part of the workspace, indexed by row of the block."""

    x: Pointer
    base: Pointer
    base_slope: Pointer
    spare: Pointer  # for either stage's own use
    first: Pointer  # index of the first live function
    next_row: Pointer
    run_count: Pointer
    runs: Pointer  # the row at the head of each chain
    values: Pointer  # [row * row_step + tap * tap_step]
    slopes: Pointer  # likewise; filled only when the job wants the gradient of x


@inlined
def column_at(variant: Variant, workspace: int, index: int) -> Column:
    start, part = workspace + index * variant.column_bytes, PITCH * variant.itemsize
    values = reals(variant, start + COLUMN_PARTS * part)
    return Column(
        reals(variant, start),
        reals(variant, start + part),
        reals(variant, start + 2 * part),
        reals(variant, start + 3 * part),
        integers(start + 4 * part),
        integers(start + 5 * part),
        integers(start + 6 * part),
        integers(start + 6 * part) + 1,
        values,
        values + variant.padded_taps * PITCH,
    )


@inlined
def block_in(variant: Variant, job: Job, workspace: int) -> Pointer:
    """The second stage's rows of the output or its cotangent. They follow the columns and the heads of the chains."""
    return reals(variant, workspace + GROUP * variant.column_bytes + (job.size // 16 + 1) * 64)


@inlined
def _sigmoid(variant: Variant, x: Vector) -> Vector:
    # The upper limit overflows on purpose: the result is then exactly zero, and so is its product with a huge x.
    limit, terms = (88.8, 7) if variant.itemsize == 4 else (710.0, 13)
    exponent = max(min(0 - x, limit), -50)
    doublings = rounded(exponent * (1 / math.log(2)))
    rest = exponent - doublings * _LN2_HIGH - doublings * _LN2_LOW
    series, factor = filled(x, 1), 1.0
    for term in range(terms, 0, -1):  # terms! times the Taylor series of exp
        factor *= term
        series = series * rest + factor
    return 1 / (1 + series * (1 / factor) * power_of_two(doublings))


@inlined
def _begin(variant: Variant, job: Job, workspace: int, row: int, rows: int, start: int, inputs: int) -> None:
    """Copy x into the columns, and evaluate the base term."""
    lanes = variant.lanes
    x = reals(variant, job.x) + (row * job.inputs + start)
    transpose(x, job.inputs, reals(variant, workspace), variant.column_pitch, rows, inputs)
    factors = reals(variant, job.base_polynomials)
    for i in range(inputs):
        column = column_at(variant, workspace, i)
        store(column.x + rows, zeros(variant), lanes)  # stale bits in the last vector could be slow subnormals
        for r in range(0, rows if job.base_powers else 0, lanes):
            value = load(column.x + r, lanes, lanes)
            sigmoid = _sigmoid(variant, value)
            p = q = p_slope = q_slope = zeros(variant)
            for power in range(job.base_powers):
                p_slope, q_slope = p_slope * sigmoid + p, q_slope * sigmoid + q
                p, q = p * sigmoid + factors[2 * power], q * sigmoid + factors[2 * power + 1]
            store(column.base + r, value * p + q, lanes)
            store(column.base_slope + r, p + sigmoid * (1 - sigmoid) * (value * p_slope + q_slope), lanes)


@inlined
def _find_cells(variant: Variant, column: Column, rows: int, breaks: Pointer, count: int) -> None:
    """Put the number of breaks at or below each x into `next_row`. A NaN gets cell zero."""
    lanes, cells = variant.lanes, column.next_row
    if count <= _MAX_BREAKS_TO_COUNT:
        for r in range(0, rows, 2 * lanes):  # two vectors at once hide the latency of the additions
            x_low, x_high = load(column.x + r, lanes, lanes), load(column.x + (r + lanes), lanes, lanes)
            low = high = zeros(variant)
            for b in range(count):
                low, high = low + (x_low >= breaks[b]), high + (x_high >= breaks[b])
            store(column.spare + r, low, lanes)
            store(column.spare + (r + lanes), high, lanes)
        for r in range(rows):
            cells[r] = column.spare[r]
        return
    for r in range(rows):
        cells[r] = 0
    candidates = count + 1
    while candidates > 1:  # all rows take each step together, so that their loads overlap
        half = candidates >> 1
        for r in range(rows):
            cells[r] += half * (column.x[r] >= breaks[cells[r] + half - 1])
        candidates -= half


@inlined
def _chain_by_first(column: Column, rows: int, heads: Pointer, size: int) -> None:
    """Chain rows with the same first function. `heads` is scratch space for each function, in any state."""
    if size <= rows:
        for first in range(size):
            heads[first] = END
    else:
        for r in range(rows):
            heads[column.first[r]] = END
    runs = 0
    for r in range(rows):
        first = column.first[r]
        previous = heads[first]
        column.next_row[r], heads[first], column.runs[runs] = previous, r, first
        runs += previous == END
    for run in range(runs):
        column.runs[run] = heads[column.runs[run]]
    column.run_count[0] = runs


@inlined
def _chain_all(column: Column, rows: int) -> None:
    """One run, from the last row down. The order is known, so `next_row` is not filled in."""
    column.first[rows - 1], column.runs[0], column.run_count[0] = 0, rows - 1, 1


@inlined
def _evaluate_pieces(
    variant: Variant, column: Column, rows: int, frames: Pointer, pieces: Pointer, slopes: bool
) -> None:
    """Horner's rule on a vector of the live functions, for rows whose cells are in `next_row`."""
    taps, padded, powers = variant.taps, variant.padded_taps, variant.powers
    for r in range(rows):
        cell = column.next_row[r]
        rate, piece = frames[2 * cell + 1], pieces + cell * powers * taps
        position = (column.x[r] - frames[2 * cell]) * rate
        value = load(piece + (powers - 1) * taps, padded, taps)
        slope = filled(value, 0)
        if powers == 1:
            value += slope * position  # passes on a NaN
        for power in range(powers - 2, -1, -1):
            slope = value if power == powers - 2 else slope * position + value
            value = value * position + load(piece + power * taps, padded, taps)
        store(column.values + r * padded, value, padded)
        if slopes:
            store(column.slopes + r * padded, slope * rate, padded)


@inlined
def locate_table(variant: Variant, job: Job, workspace: int, row: int, rows: int, start: int, inputs: int) -> None:
    _begin(variant, job, workspace, row, rows, start, inputs)
    taps, padded, powers = variant.taps, variant.padded_taps, variant.powers
    last = job.size - taps
    spare_cells = (job.cells - last - 1) >> 1
    for i in range(inputs):
        column, table = column_at(variant, workspace, i), (start + i) * job.per_input
        frames = reals(variant, job.basis_1) + table * job.cells * 2
        pieces = reals(variant, job.basis_2) + table * job.cells * powers * taps
        _find_cells(variant, column, rows, reals(variant, job.basis_0) + table * (job.cells - 1), job.cells - 1)
        for r in range(rows):
            column.first[r] = min(max(column.next_row[r] - spare_cells, 0), last)
        if job.grad_x:  # each call is compiled with its last argument as a constant
            _evaluate_pieces(variant, column, rows, frames, pieces, True)
        else:
            _evaluate_pieces(variant, column, rows, frames, pieces, False)
        for r in range(rows if job.scale else 0):
            scale = reals(variant, job.scale)[(row + r) * job.inputs + start + i]
            store(column.values + r * padded, load(column.values + r * padded, padded, padded) * scale, padded)
            column.base[r] *= scale
        if job.is_chained:
            _chain_by_first(column, rows, integers(workspace + GROUP * variant.column_bytes), job.size)


@inlined
def locate_recurrence(variant: Variant, job: Job, workspace: int, row: int, rows: int, start: int, inputs: int) -> None:
    _begin(variant, job, workspace, row, rows, start, inputs)
    lanes, steps, frame = variant.lanes, reals(variant, job.basis_0), reals(variant, job.basis_1)
    for i in range(inputs):
        column = column_at(variant, workspace, i)
        for r in range(0, rows, lanes):
            position = (load(column.x + r, lanes, lanes) - frame[0]) * frame[1]
            rate = filled(position, frame[1])
            if frame[2]:
                position = 2 * _sigmoid(variant, 2 * position) - 1
                rate = rate * (1 - position * position)
            value = filled(position, 1)
            before = slope = slope_before = zeros(variant)
            for n in range(variant.taps):
                store(column.values + (n * PITCH + r), value, lanes)
                if job.grad_x:
                    store(column.slopes + (n * PITCH + r), slope * rate, lanes)
                if n + 1 < variant.taps:
                    a, b = steps[2 * n], steps[2 * n + 1]
                    slope, slope_before = a * (value + position * slope) - b * slope_before, slope
                    value, before = a * position * value - b * before, value
        _chain_all(column, rows)


@inlined
def locate_bumps(variant: Variant, job: Job, workspace: int, row: int, rows: int, start: int, inputs: int) -> None:
    _begin(variant, job, workspace, row, rows, start, inputs)
    lanes = variant.lanes
    for i in range(inputs):
        column, offset = column_at(variant, workspace, i), (start + i) * job.per_input * variant.taps
        for n in range(variant.taps):
            low, high = reals(variant, job.basis_0)[offset + n], reals(variant, job.basis_1)[offset + n]
            centre, rate = (low + high) / 2, 2 / (high - low)
            for r in range(0, rows, lanes):
                position = max(min((load(column.x + r, lanes, lanes) - centre) * rate, 1), -1)
                root = 1 - position * position
                value, slope = root * root, root * position * (-4 * rate)
                if job.by_parameter:  # 1 is the start and 2 the end
                    value = slope * (position * (1.5 - job.by_parameter) - 0.5)
                store(column.values + (n * PITCH + r), value, lanes)
                if job.grad_x:
                    store(column.slopes + (n * PITCH + r), slope, lanes)
        _chain_all(column, rows)
