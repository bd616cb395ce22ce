"""Tensors plus versioned JSON in one file."""

from kanopy.store.checkpoints import read_checkpoint, write_checkpoint
from kanopy.store.files import write_atomically
from kanopy.store.models import load, load_with, save

__all__ = ["load", "load_with", "read_checkpoint", "save", "write_atomically", "write_checkpoint"]
