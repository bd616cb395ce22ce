"""Kernels for second-order training: a layer's rows of the Jacobian, and J'J."""

from kanopy.kernels.cpu.job import GRAM_CHUNK, GROUP, Variant
from kanopy.kernels.cpu.primitives.language import inlined, integers, locate, read_job, reals, zeros
from kanopy.kernels.cpu.primitives.simd import Pointer, any_nonzero, load, registers, store
from kanopy.kernels.cpu.stages.locators import column_at


@inlined
def jacobian(variant: Variant, address: Pointer, workspace: int, task: int) -> None:
    """Each row's own gradient of the weights, for one block of rows. With a scale, it is added to what is there."""
    job, lanes = read_job(address), variant.lanes
    row = task * job.block
    rows, columns = min(job.block, job.rows - row), job.inputs * job.size * job.outputs
    for r in range(row, row if job.scale else row + rows):
        for index in range(0, columns, lanes):
            store(reals(variant, job.grad_coefficients) + (r * job.pitch + index), zeros(variant), columns - index)
    for start in range(0, job.inputs, GROUP):
        inputs = min(GROUP, job.inputs - start)
        locate(job.locator, address, workspace, row, rows, start, inputs)
        for i in range(inputs):
            column = column_at(variant, workspace, i)
            for r in range(rows):
                first = 0 if variant.dense else column.first[r]
                for output in range(0, job.outputs, lanes):
                    width, place = job.outputs - output, (row + r) * job.pitch + output
                    cotangent = load(reals(variant, job.y) + ((row + r) * job.outputs + output), lanes, width)
                    live = reals(variant, job.grad_coefficients) + (
                        place + ((start + i) * job.size + first) * job.outputs
                    )
                    for tap in range(variant.taps):
                        value = column.values[r * variant.row_step + tap * variant.tap_step]
                        target = live + tap * job.outputs
                        store(target, load(target, lanes, width if job.scale else 0) + cotangent * value, width)
                    if job.grad_base_weight:
                        base = reals(variant, job.grad_base_weight) + (place + (start + i) * job.outputs)
                        store(base, load(base, lanes, width if job.scale else 0) + cotangent * column.base[r], width)


@inlined
def gram(variant: Variant, address: Pointer, workspace: int, task: int) -> None:
    """Add x'x to y, on and above the diagonal at least, for every `span`-th chunk of y's rows.

    For each chunk of columns, only the rows of x that are non-zero there take part. That finds the sparsity of a
    spline's Jacobian without being told of it, and costs a dense matrix almost nothing.
    """
    job, lanes = read_job(address), variant.lanes
    columns, stride = job.inputs, job.span * GRAM_CHUNK
    tile = reals(variant, workspace)
    lists = integers(workspace + job.block * lanes * variant.itemsize)  # for each chunk, a count and that many rows
    sums = registers(zeros(variant), GRAM_CHUNK)
    for row in range(0, job.rows, job.block):
        rows, x = min(job.block, job.rows - row), reals(variant, job.x) + row * job.pitch
        for chunk in range(task * GRAM_CHUNK, columns, stride):
            live, count = lists + chunk // stride * (job.block + 1), 0
            for r in range(rows):
                live[1 + count] = r
                count += any_nonzero(load(x + (r * job.pitch + chunk), 8, min(GRAM_CHUNK, columns - chunk)))
            live[0] = count
        for low in range(0, columns, lanes):
            width = columns - low
            for r in range(rows):
                store(tile + r * lanes, load(x + (r * job.pitch + low), lanes, width), lanes)
            for chunk in range(task * GRAM_CHUNK, min(low + lanes, columns), stride):
                live = lists + chunk // stride * (job.block + 1)
                for k in range(GRAM_CHUNK):
                    sums[k] = zeros(variant)
                for index in range(live[0]):
                    r = live[1 + index]
                    right = load(tile + r * lanes, lanes, lanes)
                    for k in range(GRAM_CHUNK):  # may read into the row's padding; those sums are dropped
                        sums[k] += right * x[r * job.pitch + chunk + k]
                for k in range(GRAM_CHUNK):
                    if chunk + k < columns:
                        target = reals(variant, job.y) + ((chunk + k) * columns + low)
                        store(target, load(target, lanes, width) + sums[k], width)
