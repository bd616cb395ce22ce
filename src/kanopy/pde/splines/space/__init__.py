"""Tensor-product splines: their meshes, their values and their collocation points."""
