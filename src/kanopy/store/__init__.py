"""Tensors plus versioned JSON in one file."""

from kanopy.store.checkpoints import read_checkpoint, write_checkpoint
from kanopy.store.files import checksum_of, write_atomically
