"""The forward kernels: loops over blocks of rows, groups of inputs and tiles of outputs."""

from kanopy.kernels.cpu.job import GROUP, Job, Variant
from kanopy.kernels.cpu.primitives.copies import clear
from kanopy.kernels.cpu.primitives.language import inlined, locate, read_job, reals
from kanopy.kernels.cpu.primitives.simd import Pointer, load, store, total
from kanopy.kernels.cpu.stages import single_output, tiles
from kanopy.kernels.cpu.stages.convolution import scatter
from kanopy.kernels.cpu.stages.locators import block_in, column_at


@inlined
def _fill_block(
    variant: Variant, address: Pointer, workspace: int, row: int, rows: int, group: int, low: int, high: int
) -> None:
    """The outputs from `low` up to `high`, for some rows and one of a convolution's groups."""
    job, lanes = read_job(address), variant.lanes
    block, end = block_in(variant, job, workspace), (group + 1) * (job.inputs // job.groups)
    for output in range(low, high, lanes):
        bias = load(reals(variant, job.bias) + output, lanes, high - output if job.bias else 0)
        for r in range(rows):
            store(block + (r * job.pitch + output - low), bias, lanes)
    for start in range(end - job.inputs // job.groups, end, GROUP):
        inputs = min(GROUP, end - start)
        locate(job.locator, address, workspace, row, rows, start, inputs)
        for output in range(low, high, lanes):
            for i in range(inputs):
                column = column_at(variant, workspace, i)
                if variant.single:
                    single_output.add_output(variant, job, column, start + i, rows, block)
                else:
                    tiles.add_output(variant, job, column, start + i, output, block + (output - low))


@inlined
def forward(variant: Variant, address: Pointer, workspace: int, task: int) -> None:
    """One block of rows of the output, for one span of its columns."""
    job, lanes = read_job(address), variant.lanes
    spans = (job.outputs + job.span - 1) // job.span
    row, low = task // spans * job.block, task % spans * job.span
    rows, high = min(job.block, job.rows - row), min(low + job.span, job.outputs)
    _fill_block(variant, address, workspace, row, rows, 0, low, high)
    for r in range(rows):
        y = reals(variant, job.y) + (row + r) * job.outputs
        for output in range(low, high, lanes):
            sums = load(block_in(variant, job, workspace) + (r * job.pitch + output - low), lanes, lanes)
            if variant.single:
                y[0] = total(sums)
            else:
                store(y + output, sums, high - output)


@inlined
def _line_start(job: Job, out_row: int, shift: int) -> int:
    """The first row of x in the line that lies `shift` lines from an output row's, kept within that image."""
    image, pixel = divmod(out_row, job.out_pixels)
    return image * job.pixels + min(max((pixel // job.out_line + shift) * job.line, 0), job.pixels)


@inlined
def convolve(variant: Variant, address: Pointer, workspace: int, task: int) -> None:
    """One span of the output's pixels. Lines of x that also feed a neighbouring span are evaluated by both tasks."""
    job = read_job(address)
    low, channels = task * job.span, job.outputs // job.taps * job.groups
    high = min(low + job.span, job.rows // job.pixels * job.out_pixels)
    end, cleared = _line_start(job, high - 1, job.after + 1), low
    for row in range(_line_start(job, low, -job.before), end, job.block):
        rows = min(job.block, end - row)
        reached = min(((row + rows - 1) // job.pixels + 1) * job.out_pixels, high)  # cleared late, to be in the cache
        clear(reals(variant, job.y) + cleared * channels, (reached - cleared) * channels)
        cleared = reached
        for group in range(job.groups):
            _fill_block(variant, address, workspace, row, rows, group, 0, job.outputs)
            scatter(variant, job, block_in(variant, job, workspace), row, rows, group, low, high)
    clear(reals(variant, job.y) + cleared * channels, (high - cleared) * channels)
