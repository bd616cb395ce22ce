"""Triton kernels for tables. Nothing imports this package until a layer asks for it."""
