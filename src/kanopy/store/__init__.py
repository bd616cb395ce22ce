"""Tensors plus versioned JSON in one file."""

from kanopy.store.models import load, save

__all__ = ["load", "save"]
