"""Moving numbers about inside a kernel."""

from kanopy.kernels.cpu.primitives.language import inlined
from kanopy.kernels.cpu.primitives.simd import Pointer, interleave, load, registers, store


@inlined
def clear(pointer: Pointer, count: int) -> None:
    for index in range(count):
        pointer[index] = 0


@inlined
def add_to(source: Pointer, target: Pointer, count: int) -> None:
    """In whole vectors of falling size: a load that overlaps a masked store next door would wait for it."""
    done = 0
    while done + 16 <= count:
        store(target + done, load(target + done, 16, 16) + load(source + done, 16, 16), 16)
        done += 16
    if count & 8:
        store(target + done, load(target + done, 8, 8) + load(source + done, 8, 8), 8)
    if count & 4:
        done = count & ~7
        store(target + done, load(target + done, 4, 4) + load(source + done, 4, 4), 4)
    if count & 2:
        done = count & ~3
        store(target + done, load(target + done, 2, 2) + load(source + done, 2, 2), 2)
    if count & 1:
        target[count - 1] += source[count - 1]


@inlined
def copy_to(source: Pointer, target: Pointer, count: int, is_present: bool) -> None:
    """Copy numbers or, if they are not present, write zeros. Up to 15 more zeros follow them."""
    for done in range(0, count, 16):
        store(target + done, load(source + done, 16, (count - done) * is_present), 16)


@inlined
def transpose(source: Pointer, source_pitch: int, target: Pointer, target_pitch: int, rows: int, columns: int) -> None:
    """target[c, r] = source[r, c], in squares of 8 by 8 that stay in registers."""
    blank = load(source, 8, 0)
    square, mixed = registers(blank, 8), registers(blank, 8)
    for row in range(0, rows, 8):
        for column in range(0, columns, 8):
            for k in range(8):
                square[k] = load(source + (min(row + k, rows - 1) * source_pitch + column), 8, columns - column)
            for _ in range(3):
                for k in range(4):
                    mixed[2 * k] = interleave(square[k], square[k + 4], 0)
                    mixed[2 * k + 1] = interleave(square[k], square[k + 4], 1)
                for k in range(8):
                    square[k] = mixed[k]
            for k in range(8):
                if column + k < columns:
                    store(target + ((column + k) * target_pitch + row), square[k], rows - row)
