"""Moving numbers about inside a kernel."""

from kanopy.kernels.cpu.language import inlined
from kanopy.kernels.cpu.simd import Pointer, interleave, load, registers, store


@inlined
def clear(pointer: Pointer, count: int) -> None:
    for index in range(count):
        pointer[index] = 0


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
