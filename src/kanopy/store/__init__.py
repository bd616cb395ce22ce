"""Tensors plus versioned JSON in one file."""

from kanopy.store.checkpoints import read_checkpoint, write_checkpoint
from kanopy.store.files import checksum_of, write_atomically

__all__ = ["checksum_of", "read_checkpoint", "write_atomically", "write_checkpoint"]
