"""The second stage: sum the located basis values against coefficients, or against the output's cotangent.

Outputs are cut into tiles of one vector. For each run of rows, the tile of every live coefficient stays in
registers, while a block of rows of the output stays in the first-level cache. So the cost is that of a matrix product
over the live functions only.
"""

from typing import Any

from kanopy.kernels.cpu.job import Job, Variant
from kanopy.kernels.cpu.primitives.language import inlined, reals, zeros
from kanopy.kernels.cpu.primitives.simd import Pointer, load, prefetch, registers, store, total
from kanopy.kernels.cpu.stages.locators import END, Column

_CACHED_BYTES = 16 << 20  # prefetching costs 15% on a layer of 9 MB, and saves 45% on one of 34 MB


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
def _weights_of(variant: Variant, job: Job, i: int, output: int) -> tuple[Pointer, Any]:
    """Where input i's coefficients for this tile start, and its tile of base weights."""
    base_weight = zeros(variant)
    if variant.base:
        first = reals(variant, job.base_weight) + (i * job.outputs + output)
        base_weight = load(first, variant.lanes, job.outputs - output)
    return reals(variant, job.coefficients) + (i * job.size * job.outputs + output), base_weight


@inlined
def add_output(variant: Variant, job: Job, column: Column, i: int, output: int, tile: Pointer) -> None:
    lanes, width = variant.lanes, job.outputs - output
    coefficients, base_weight = _weights_of(variant, job, i, output)
    live = registers(base_weight, variant.taps)
    for run in range(column.run_count[0]):
        r = column.runs[run]
        _load_live(variant, job, coefficients + column.first[r] * job.outputs, width, live)
        while r != END:
            y = load(tile + r * job.pitch, lanes, lanes)
            if variant.base:
                y += base_weight * column.base[r]
            for tap in range(variant.taps):
                y += live[tap] * column.values[r * variant.row_step + tap * variant.tap_step]
            store(tile + r * job.pitch, y, lanes)
            r = r - 1 if variant.dense else column.next_row[r]


@inlined
def add_input_gradient(variant: Variant, job: Job, column: Column, i: int, output: int, tile: Pointer) -> None:
    lanes, width = variant.lanes, job.outputs - output
    coefficients, base_weight = _weights_of(variant, job, i, output)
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
            column.spare[r] += total(slope * load(tile + r * job.pitch, lanes, lanes))
            r = r - 1 if variant.dense else column.next_row[r]


@inlined
def add_weight_gradient(
    variant: Variant, job: Job, column: Column, of_coefficients: Pointer, of_base: Pointer, output: int, tile: Pointer
) -> None:
    lanes, width = variant.lanes, job.outputs - output
    base_sum = zeros(variant)
    sums, held = registers(base_sum, variant.taps), registers(base_sum, variant.taps)
    for run in range(column.run_count[0]):
        r = column.runs[run]
        first = of_coefficients + (column.first[r] * job.outputs + output)
        for tap in range(variant.taps):  # summing each run from zero keeps rounding small over many rows
            sums[tap] = zeros(variant)
        while r != END:
            cotangent = load(tile + r * job.pitch, lanes, lanes)
            if variant.base:
                base_sum += cotangent * column.base[r]
            for tap in range(variant.taps):
                sums[tap] += cotangent * column.values[r * variant.row_step + tap * variant.tap_step]
            r = r - 1 if variant.dense else column.next_row[r]
        _load_live(variant, job, first, width, held)
        for tap in range(variant.taps):
            store(first + tap * job.outputs, held[tap] + sums[tap], width)
    if variant.base:
        store(of_base + output, load(of_base + output, lanes, width) + base_sum, width)
