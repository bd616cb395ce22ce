"""Arrays in, arrays out."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import Module
from torch.utils.data import DataLoader

from kanopy.training.dispatch import interface_of
from kanopy.training.objective.feeder import Feeder
from kanopy.training.runtime.modes import in_mode


@torch.no_grad()
def predict(model: Module, x: Any) -> NDArray[Any]:
    """The model's outputs in evaluation mode, as a NumPy array with a row for each row of `x`.

    Rows pass through in chunks, so memory stays flat. A classifier gives logits. `x` may be a tuple of inputs,
    or a DataLoader of inputs or of (input, ..., target).

    >>> from kanopy import KAN
    >>> predict(KAN([2, 3, 1]), torch.zeros(5, 2)).shape
    (5, 1)
    """
    feeder = interface_of(model).feeder(model)
    with in_mode(model, training=False) if feeder.has_modes else nullcontext():
        if isinstance(x, DataLoader):
            batches = (
                tuple(batch[: max(len(batch) - 1, 1)]) if isinstance(batch, list | tuple) else batch for batch in x
            )
            return np.concatenate([_in_chunks(feeder, batch) for batch in batches])
        return _in_chunks(feeder, x)


def _in_chunks(feeder: Feeder, x: Any) -> NDArray[Any]:
    inputs = feeder.checked("x", x)
    if feeder.takes_graph:
        return _as_array(feeder.model(*feeder.moved(inputs)))
    rows, step = len(inputs[0]), feeder.rows_at_once(inputs)
    for start in range(0, max(rows, 1), step):
        chunk = _as_array(feeder.model(*feeder.moved(tuple(tensor[start : start + step] for tensor in inputs))))
        if start == 0:
            outputs = np.empty((rows, *chunk.shape[1:]), chunk.dtype)
        outputs[start : start + step] = chunk
    return outputs


def _as_array(outputs: torch.Tensor) -> NDArray[Any]:
    return (outputs.float() if outputs.dtype == torch.bfloat16 else outputs).numpy(force=True)  # NumPy has no bfloat16
