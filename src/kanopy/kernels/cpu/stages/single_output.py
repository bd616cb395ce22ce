"""Tiles for a table with one output, as at the end of most networks.

A vector over outputs would be almost empty. But the live coefficients now lie side by side, so a vector runs over
them instead, and rows need no chains. A row of the output's tile holds partial sums, to be added up at the end.
"""

from kanopy.kernels.cpu.job import MAX_BLOCK, Job, Variant
from kanopy.kernels.cpu.primitives.copies import clear
from kanopy.kernels.cpu.primitives.language import inlined, reals, zeros
from kanopy.kernels.cpu.primitives.simd import Pointer, load, store, total
from kanopy.kernels.cpu.stages.locators import Column


@inlined
def add_output(variant: Variant, job: Job, column: Column, i: int, rows: int, tile: Pointer) -> None:
    lanes, coefficients = variant.lanes, reals(variant, job.coefficients) + i * job.size
    base_weight = load(reals(variant, job.base_weight) + i, lanes, variant.base)
    for r in range(rows):
        y = load(tile + r * lanes, lanes, lanes)
        if variant.base:
            y += base_weight * column.base[r]
        y += load(column.values + r * lanes, lanes, lanes) * load(coefficients + column.first[r], lanes, variant.taps)
        store(tile + r * lanes, y, lanes)


@inlined
def add_input_gradient(variant: Variant, job: Job, column: Column, i: int, rows: int, tile: Pointer) -> None:
    lanes, coefficients = variant.lanes, reals(variant, job.coefficients) + i * job.size
    base_weight = load(reals(variant, job.base_weight) + i, lanes, variant.base)
    for r in range(rows):
        slope = load(column.slopes + r * lanes, lanes, lanes) * load(
            coefficients + column.first[r], lanes, variant.taps
        )
        if variant.base:
            slope += base_weight * column.base_slope[r]
        column.spare[r] = total(slope) * tile[r * lanes]


@inlined
def add_weight_gradient(
    variant: Variant, job: Job, column: Column, of_coefficients: Pointer, of_base: Pointer, rows: int, tile: Pointer
) -> None:
    # Each first function has its own vector of sums: a load that partly overlaps a recent store would stall.
    lanes, windows = variant.lanes, job.size - variant.taps + 1
    sums, base_sum = tile + MAX_BLOCK * lanes, zeros(variant)
    clear(sums, windows * lanes)
    for r in range(rows):
        window, cotangent = sums + column.first[r] * lanes, tile[r * lanes]
        store(window, load(window, lanes, lanes) + load(column.values + r * lanes, lanes, lanes) * cotangent, lanes)
    for first in range(windows):
        for tap in range(variant.taps):
            of_coefficients[first + tap] += sums[first * lanes + tap]
    if variant.base:
        for r in range(rows):
            base_sum += load(tile + r * lanes, lanes, lanes) * column.base[r]
        of_base[0] += total(base_sum)
