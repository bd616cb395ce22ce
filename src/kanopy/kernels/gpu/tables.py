"""Reading a `Table` inside a kernel. Positions and values are float32, whatever is multiplied later."""

import triton
import triton.language as tl


@triton.jit
def locate(
    x: tl.tensor,
    i: tl.tensor,
    breaks: tl.tensor,
    frames: tl.tensor,
    cells: int,
    size: int,
    per_input: int,
    TAPS: tl.constexpr,
    STEPS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """For values x of the inputs i: the cell's entry in the table, its first live function, and the position in it."""
    cell = tl.zeros(x.shape, tl.int32)
    for step in tl.static_range(STEPS):
        higher = cell + (1 << (STEPS - 1 - step))
        bound = tl.load(breaks + i * per_input * (cells - 1) + tl.minimum(higher, cells - 1) - 1)
        cell = tl.where((x < bound) | (higher >= cells), cell, higher)  # NaN goes last, as it does in a sort
    entry, last = i * per_input * cells + cell, size - TAPS
    first = tl.minimum(tl.maximum(cell - (cells - last - 1) // 2, 0), last)
    return entry, first, (x - tl.load(frames + 2 * entry)) * tl.load(frames + 2 * entry + 1)


@triton.jit
def value(
    pieces: tl.tensor, entry: tl.tensor, position: tl.tensor, tap: tl.tensor, POWERS: tl.constexpr, TAPS: tl.constexpr
) -> tl.tensor:
    """Of the function `tap` places after the first live one; zero if that is not live."""
    is_live = (tap >= 0) & (tap < TAPS)
    near = tl.minimum(tl.maximum(position, -1.0), 2.0)  # far out, a power would overflow
    factors = pieces + entry * (POWERS * TAPS) + tap
    total = tl.zeros(factors.shape, tl.float32)
    for power in tl.static_range(POWERS - 1, 0, -1):
        total = total * near + tl.load(factors + power * TAPS, is_live, 0.0)
    return total * position + tl.load(factors, is_live, 0.0)


@triton.jit
def read(values: tl.tensor, places: tl.tensor, is_inside: tl.tensor) -> tl.tensor:
    """A factor for each of x's places: one if `values` is None, and zero outside x."""
    return tl.where(is_inside, 1.0, 0.0) if values is None else tl.load(values + places, is_inside, 0.0)


@triton.jit
def add_product(total: tl.tensor, left: tl.tensor, right: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    return tl.dot(left, right, total, input_precision=PRECISION)
