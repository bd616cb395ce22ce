"""Periodic problems by Fourier's method in space, and `solve_ivp` in time."""

from collections.abc import Callable

import numpy as np
from numpy.fft import irfft, rfft
from scipy.integrate import solve_ivp

# On [-1, 1]: the start, the symbol of the linear part, and the transform of the rest.
PERIODIC: dict[str, tuple[Callable[..., np.ndarray], ...]] = {
    "allen-cahn": (lambda x: x**2 * np.cos(np.pi * x), lambda k: 5 - 1e-4 * k**2, lambda u, k: rfft(-5 * u**3)),
    "kdv": (lambda x: np.cos(np.pi * x), lambda k: 0.022**2 * 1j * k**3, lambda u, k: -0.5j * k * rfft(u * u)),
    "burgers": (lambda x: -np.sin(np.pi * x), lambda k: -0.01 / np.pi * k**2, lambda u, k: -0.5j * k * rfft(u * u)),
}
TIMES = np.linspace(0.05, 1, 20)
POINTS = np.stack(np.meshgrid(np.linspace(-1, 1, 4096, endpoint=False), TIMES), -1).reshape(-1, 2)


@np.errstate(all="ignore")  # a trial step may overflow
def by_lines(name: str, count: int, tolerance: float, method: str = "DOP853") -> np.ndarray:
    """The values at `POINTS`, from `count` grid points."""
    (start, linear, rest), waves = PERIODIC[name], np.pi * np.arange(count // 2 + 1)
    symbol, first = linear(waves), rfft(start(np.linspace(-1, 1, count, endpoint=False)))
    spectra = solve_ivp(
        lambda _, spectrum: symbol * spectrum + rest(irfft(spectrum), waves),
        (0, 1),
        first,
        method,
        TIMES,
        rtol=tolerance,
        atol=tolerance * count / 100,
    ).y.T
    size = max(count, 4096)
    return (irfft(spectra, size) * size / count)[:, :: size // 4096].ravel()
