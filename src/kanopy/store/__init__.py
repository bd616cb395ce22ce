"""Tensors plus versioned JSON in one file."""

from kanopy.store.checkpoints import read_checkpoint, write_checkpoint
from kanopy.store.files import write_atomically

__all__ = ["read_checkpoint", "write_atomically", "write_checkpoint"]
