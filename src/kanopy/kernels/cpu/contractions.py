"""The second stage: sum the located basis values against coefficients, or against the output's cotangent.

Outputs are cut into tiles of one vector. For each run of rows, the tile of every live coefficient stays in
registers, while a block of rows of the output stays in the first-level cache. So the cost is that of a matrix product
over the live functions only.
"""

from kanopy.kernels.cpu.copies import clear, transpose
from kanopy.kernels.cpu.job import GROUP, Job, Variant
from kanopy.kernels.cpu.language import inlined, locate, read_job, reals, zeros
from kanopy.kernels.cpu.locators import END, Column, column_at
from kanopy.kernels.cpu.simd import Pointer, load, prefetch, registers, store, total

_CACHED_BYTES = 16 << 20  # prefetching costs 15% on a layer of 9 MB, and saves 45% on one of 34 MB


@inlined
def _tiles(variant: Variant, job: Job, workspace: int) -> Pointer:
    """A block of the output or its cotangent, as (tile, row, lane). It follows the locator's part of the workspace."""
    return reals(variant, workspace + GROUP * variant.column_bytes + (job.size // 16 + 1) * 64)


@inlined
def _load_live(variant: Variant, job: Job, first: Pointer, width: int, live: Pointer) -> None:
    """Load a tile of each live coefficient. In a large layer, also ask for the same tiles of the next input."""
    for tap in range(variant.taps):
        live[tap] = load(first + tap * job.outputs, variant.lanes, width)
    if job.inputs * job.size * job.outputs * variant.itemsize > _CACHED_BYTES:
        for tap in range(variant.taps):
            for lane in range(0, variant.lanes, 64 // variant.itemsize):
                prefetch(first + ((job.size + tap) * job.outputs + lane))


@inlined
def _evaluate_tile(variant: Variant, job: Job, column: Column, i: int, output: int, tile: Pointer) -> None:
    lanes, width = variant.lanes, job.outputs - output
    coefficients = reals(variant, job.coefficients) + (i * job.size * job.outputs + output)
    base_weight = zeros(variant)
    if variant.base:
        base_weight = load(reals(variant, job.base_weight) + (i * job.outputs + output), lanes, width)
    live = registers(base_weight, variant.taps)
    for run in range(column.run_count[0]):
        r = column.runs[run]
        _load_live(variant, job, coefficients + column.first[r] * job.outputs, width, live)
        while r != END:
            y = load(tile + r * lanes, lanes, lanes)
            if variant.base:
                y += base_weight * column.base[r]
            for tap in range(variant.taps):
                y += live[tap] * column.values[r * variant.row_step + tap * variant.tap_step]
            store(tile + r * lanes, y, lanes)
            r = column.next_row[r]


@inlined
def _add_input_gradient(variant: Variant, job: Job, column: Column, i: int, output: int, tile: Pointer) -> None:
    lanes, width = variant.lanes, job.outputs - output
    coefficients = reals(variant, job.coefficients) + (i * job.size * job.outputs + output)
    base_weight = zeros(variant)
    if variant.base:
        base_weight = load(reals(variant, job.base_weight) + (i * job.outputs + output), lanes, width)
    live = registers(base_weight, variant.taps)
    for run in range(column.run_count[0]):
        r = column.runs[run]
        _load_live(variant, job, coefficients + column.first[r] * job.outputs, width, live)
        while r != END:
            slope = live[0] * column.slopes[r * variant.row_step]
            if variant.base:
                slope += base_weight * column.base_slope[r]
            for tap in range(1, variant.taps):
                slope += live[tap] * column.slopes[r * variant.row_step + tap * variant.tap_step]
            column.spare[r] += total(slope * load(tile + r * lanes, lanes, lanes))
            r = column.next_row[r]


@inlined
def _add_weight_gradient(variant: Variant, job: Job, column: Column, i: int, output: int, tile: Pointer) -> None:
    """Here `i` counts on through the shards, each of which has its own gradient."""
    lanes, width = variant.lanes, job.outputs - output
    gradient = reals(variant, job.grad_coefficients) + (i * job.size * job.outputs + output)
    base_sum = zeros(variant)
    sums, held = registers(base_sum, variant.taps), registers(base_sum, variant.taps)
    for run in range(column.run_count[0]):
        r = column.runs[run]
        first = gradient + column.first[r] * job.outputs
        for tap in range(variant.taps):  # summing each run from zero keeps rounding small over many rows
            sums[tap] = zeros(variant)
        while r != END:
            cotangent = load(tile + r * lanes, lanes, lanes)
            if variant.base:
                base_sum += cotangent * column.base[r]
            for tap in range(variant.taps):
                sums[tap] += cotangent * column.values[r * variant.row_step + tap * variant.tap_step]
            r = column.next_row[r]
        _load_live(variant, job, first, width, held)
        for tap in range(variant.taps):
            store(first + tap * job.outputs, held[tap] + sums[tap], width)
    if variant.base:
        target = reals(variant, job.grad_base_weight) + (i * job.outputs + output)
        store(target, load(target, lanes, width) + base_sum, width)


@inlined
def forward(variant: Variant, address: Pointer, workspace: int, task: int) -> None:
    """One block of rows of the output, for one span of its columns."""
    job, lanes = read_job(address), variant.lanes
    spans = (job.outputs + job.span - 1) // job.span
    row, low = task // spans * job.block, task % spans * job.span
    rows, high = min(job.block, job.rows - row), min(low + job.span, job.outputs)
    tiles = _tiles(variant, job, workspace)
    for output in range(low, high, lanes):
        bias = load(reals(variant, job.bias) + output, lanes, high - output) if job.bias else zeros(variant)
        for r in range(rows):
            store(tiles + ((output - low) * rows + r * lanes), bias, lanes)
    for start in range(0, job.inputs, GROUP):
        inputs = min(GROUP, job.inputs - start)
        locate(job.locator, address, workspace, row, rows, start, inputs)
        for output in range(low, high, lanes):
            for i in range(inputs):
                column = column_at(variant, workspace, i)
                _evaluate_tile(variant, job, column, start + i, output, tiles + (output - low) * rows)
    for r in range(rows):
        for output in range(low, high, lanes):
            y = load(tiles + ((output - low) * rows + r * lanes), lanes, lanes)
            store(reals(variant, job.y) + ((row + r) * job.outputs + output), y, high - output)


@inlined
def _pack_cotangent(variant: Variant, job: Job, row: int, rows: int, tiles: Pointer, bias_shard: int) -> None:
    """Copy a block of the cotangent into tiles, and add it to the bias's gradient unless `bias_shard` is negative."""
    lanes = variant.lanes
    for output in range(0, job.outputs, lanes):
        width, bias_sum = job.outputs - output, zeros(variant)
        for r in range(rows):
            cotangent = load(reals(variant, job.y) + ((row + r) * job.outputs + output), lanes, width)
            store(tiles + (output * rows + r * lanes), cotangent, lanes)
            bias_sum += cotangent
        if bias_shard >= 0:
            target = reals(variant, job.grad_bias) + (bias_shard * job.outputs + output)
            store(target, load(target, lanes, width) + bias_sum, width)


@inlined
def backward(variant: Variant, address: Pointer, workspace: int, task: int) -> None:
    """The wanted gradients for one span of inputs and one shard of rows. No two tasks write to the same place."""
    job, lanes = read_job(address), variant.lanes
    spans = (job.inputs + job.span - 1) // job.span
    shard, low = task // spans, task % spans * job.span
    high, end = min(low + job.span, job.inputs), min((shard + 1) * job.shard, job.rows)
    tiles, skipped = _tiles(variant, job, workspace), shard * job.inputs
    bias_shard = shard if job.grad_bias and low == 0 else -1
    clear(reals(variant, job.grad_bias) + shard * job.outputs, job.outputs if bias_shard >= 0 else 0)
    for row in range(shard * job.shard, end, job.block):
        rows = min(job.block, end - row)
        _pack_cotangent(variant, job, row, rows, tiles, bias_shard)
        for start in range(low, high, GROUP):
            inputs = min(GROUP, high - start)
            locate(job.locator, address, workspace, row, rows, start, inputs)
            if job.grad_coefficients and row == shard * job.shard:  # cleared just before use, to be in the cache
                before, edges = (skipped + start) * job.outputs, inputs * job.outputs
                clear(reals(variant, job.grad_coefficients) + before * job.size, edges * job.size)
                clear(reals(variant, job.grad_base_weight) + before, edges * variant.base)
            for i in range(inputs if job.grad_x else 0):
                clear(column_at(variant, workspace, i).spare, rows)
            for output in range(0, job.outputs, lanes):
                for i in range(inputs):
                    column = column_at(variant, workspace, i)
                    if job.grad_coefficients:
                        _add_weight_gradient(variant, job, column, skipped + start + i, output, tiles + output * rows)
                    if job.grad_x:
                        _add_input_gradient(variant, job, column, start + i, output, tiles + output * rows)
            if job.grad_x:
                grad_x = reals(variant, job.grad_x) + (row * job.inputs + start)
                transpose(
                    column_at(variant, workspace, 0).spare, variant.column_pitch, grad_x, job.inputs, inputs, rows
                )
