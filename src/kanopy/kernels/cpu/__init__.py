"""Vectorised, threaded kernels for the CPU. Numba itself loads when the first kernel is needed."""
