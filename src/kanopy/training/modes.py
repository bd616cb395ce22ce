"""Training and evaluation mode."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch.nn import Module


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Switch to training or evaluation, and afterwards put each module back as it was."""
    modes = {module: module.training for module in model.modules()}
    model.train(training)
    try:
        yield
    finally:
        for module in model.modules():
            module.training = modes.get(module, modes[model])
