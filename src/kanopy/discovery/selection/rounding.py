"""How far a column of numbers has been rounded."""

import numpy as np

from kanopy.arrays import Array

_MIN_DIGITS = 5  # numbers with fewer are taken as they are, not as rounded


def rounding_errors(column: Array) -> Array:
    """Each value's likely error from having been kept in float32, or written with a fixed number of digits."""
    values = abs(column[column != 0][:200])
    written = [f"{value:.14e}".split("e") for value in values]
    digits = np.array([len(mantissa.rstrip("0")) - 1 for mantissa, _ in written], int)
    if digits.max(initial=0) < _MIN_DIGITS or (values % 1 == 0).all():
        return 1e-16 * abs(column)
    if digits.max() > 9:
        return (5e-8 if (values.astype(np.float32) == values).all() else 10.0 ** -(digits.max() + 0.5)) * abs(column)
    last_place = min(int(exponent) - count for (_, exponent), count in zip(written, digits, strict=True))
    return 0.3 * 10.0 ** (1 + np.maximum(last_place, np.floor(np.log10(abs(column) + 1e-300)) - digits.max()))
