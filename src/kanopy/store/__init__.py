"""Tensors plus versioned JSON in one file."""

from kanopy.store.checkpoints import read_checkpoint, write_checkpoint
from kanopy.store.models import load, save

__all__ = ["load", "read_checkpoint", "save", "write_checkpoint"]
