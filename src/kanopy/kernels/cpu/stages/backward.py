"""The backward kernel: the gradients of x and of the weights, from one pass of the locator."""

from typing import NamedTuple

from kanopy.kernels.cpu.job import GROUP, Job, Variant
from kanopy.kernels.cpu.primitives.copies import add_to, clear, transpose
from kanopy.kernels.cpu.primitives.language import inlined, locate, read_job, reals, zeros
from kanopy.kernels.cpu.primitives.simd import Pointer, claim, load, store
from kanopy.kernels.cpu.stages import single_output, tiles
from kanopy.kernels.cpu.stages.convolution import gather
from kanopy.kernels.cpu.stages.locators import block_in, column_at

_FINISHED = Job._fields.index("finished")


class Gradients(NamedTuple):
    coefficients: Pointer
    base_weight: Pointer
    bias: Pointer


@inlined
def _gradients(variant: Variant, job: Job, shard: int) -> Gradients:
    """The first shard of rows writes the results themselves. Each other shard has its own part of `partials`."""
    if shard == 0:
        return Gradients(
            reals(variant, job.grad_coefficients), reals(variant, job.grad_base_weight), reals(variant, job.grad_bias)
        )
    edges = job.inputs * job.outputs
    start = reals(variant, job.partials) + (shard - 1) * (edges * (job.size + 1) + job.outputs)
    return Gradients(start, start + edges * job.size, start + edges * (job.size + 1))


@inlined
def _add_up_shards(variant: Variant, job: Job, shards: int) -> None:
    results, edges = _gradients(variant, job, 0), job.inputs * job.outputs
    for shard in range(1, shards):
        part = _gradients(variant, job, shard)
        add_to(part.coefficients, results.coefficients, edges * job.size if job.grad_coefficients else 0)
        add_to(part.base_weight, results.base_weight, edges if job.grad_base_weight else 0)
        add_to(part.bias, results.bias, job.outputs if job.grad_bias else 0)


@inlined
def _pack_cotangent(
    variant: Variant, job: Job, row: int, rows: int, block: Pointer, of_bias: Pointer, biases: int
) -> None:
    """Copy some rows of the cotangent into a block, and add them to the first `biases` entries of `of_bias`."""
    lanes = variant.lanes
    for output in range(0, job.outputs, lanes):
        bias_sum = zeros(variant)
        for r in range(rows):
            cotangent = load(reals(variant, job.y) + ((row + r) * job.outputs + output), lanes, job.outputs - output)
            store(block + (r * job.pitch + output), cotangent, lanes)
            bias_sum += cotangent
        if biases:
            store(of_bias + output, load(of_bias + output, lanes, biases - output) + bias_sum, biases - output)


@inlined
def _add_gradients(
    variant: Variant, job: Job, workspace: int, sums: Gradients, rows: int, start: int, inputs: int
) -> None:
    """For one located group of inputs. The gradient of x is left in each column's `spare`."""
    block = block_in(variant, job, workspace)
    for i in range(inputs if job.grad_x and not variant.single else 0):
        clear(column_at(variant, workspace, i).spare, rows)
    for output in range(0, job.outputs, variant.lanes):
        for i in range(start, start + inputs):
            column, tile = column_at(variant, workspace, i - start), block + output
            of_coefficients = sums.coefficients + i * job.size * job.outputs
            of_base = sums.base_weight + i * job.outputs
            if variant.single:
                if job.grad_coefficients:
                    single_output.add_weight_gradient(variant, job, column, of_coefficients, of_base, rows, tile)
                if job.grad_x:
                    single_output.add_input_gradient(variant, job, column, i, rows, tile)
            else:
                if job.grad_coefficients:
                    tiles.add_weight_gradient(variant, job, column, of_coefficients, of_base, output, tile)
                if job.grad_x:
                    tiles.add_input_gradient(variant, job, column, i, output, tile)


@inlined
def backward(variant: Variant, address: Pointer, workspace: int, task: int) -> None:
    """The wanted gradients for one span of inputs and one shard of rows. No two tasks write to the same place."""
    job = read_job(address)
    spans, shards = (job.inputs + job.span - 1) // job.span, (job.rows + job.shard - 1) // job.shard
    shard, low = task // spans, task % spans * job.span
    high, end = min(low + job.span, job.inputs), min((shard + 1) * job.shard, job.rows)
    sums, biases = _gradients(variant, job, shard), job.outputs if job.grad_bias and low == 0 else 0
    block, per_group = block_in(variant, job, workspace), job.inputs // job.groups
    clear(sums.bias, biases)
    for row in range(shard * job.shard, end, job.block):
        rows = min(job.block, end - row)
        if not job.targets:
            _pack_cotangent(variant, job, row, rows, block, sums.bias, biases)
        start = low
        while start < high:
            inputs = min(GROUP, high - start, per_group - start % per_group)
            if job.targets and (start == low or start % per_group == 0):
                gather(variant, job, block, row, rows, start // per_group)
            locate(job.locator, address, workspace, row, rows, start, inputs)
            if job.grad_coefficients and row == shard * job.shard:  # cleared just before use, to be in the cache
                clear(sums.coefficients + start * job.outputs * job.size, inputs * job.outputs * job.size)
                clear(sums.base_weight + start * job.outputs, inputs * job.outputs * variant.base)
            _add_gradients(variant, job, workspace, sums, rows, start, inputs)
            if job.grad_x:
                grad_x = reals(variant, job.grad_x) + (row * job.inputs + start)
                transpose(
                    column_at(variant, workspace, 0).spare, variant.column_pitch, grad_x, job.inputs, inputs, rows
                )
            start += inputs
    if claim(address + _FINISHED) == spans * shards - 1:  # the last task to finish
        _add_up_shards(variant, job, shards)
