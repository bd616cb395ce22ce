"""Pointers, vectors and copies, in which the kernels are written."""
